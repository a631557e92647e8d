package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// specHolds reports whether the spec can still yield the op's result. If
// another writer has undone the edit, it is never made again.
func (o *op) specHolds() bool {
	var lacking []draft.Change
	switch {
	case o.cancelling() && o.opType.undo != nil && o.opType.lacks == nil:
		lacking, _ = o.opType.undo(o)
	case o.opType.lacks != nil:
		lacking = o.opType.lacks(o)
	case o.opType.edit != nil:
		lacking = o.opType.edit(o)
	}
	cluster := o.l.Object
	for _, name := range o.componentNames() {
		if name != "" && o.l.Component(name) == nil {
			o.wait(diagnose.About(cluster, record.ReasonSpecMismatch, time.Time{}, "the spec no longer has component "+name, o.orGiveUp("continues if it comes back")))
			return false
		}
	}
	if len(lacking) == 0 {
		o.state.Held = true
		return o.podsWanted()
	}
	if other := o.undoneBy(); other != nil {
		o.end(opsv1.OpsAborted, "Aborted", "Aborted", fmt.Sprintf("Overridden by the %s op %s, which undid its edit: the spec lacks %s.", other.spec.Type, other.state.Name, draft.Describe(lacking)))
		return false
	}
	// A change with no field only makes room for the next.
	c := lacking[max(0, slices.IndexFunc(lacking, func(c draft.Change) bool { return c.Field != "" }))]
	o.undone = !o.state.Observed
	w := diagnose.About(cluster, record.ReasonSpecMismatch, o.state.Started, fmt.Sprintf("the spec has %s: %s and the op needs %s", c.Field, c.Was, c),
		o.orGiveUp(fmt.Sprintf("%s would end it: kubectl edit cluster -n %s %s", draft.Describe(lacking), cluster.Namespace, cluster.Name)))
	if o.state.Held {
		w.Reason, w.Since = record.ReasonSpecReverted, cluster.Seen
		w.Detail = fmt.Sprintf("%s undid the op's edit, which is not made again: %s", cmp.Or(cluster.Writer, "another writer"), w.Detail)
		// The writer that is named is the one seen at the revert, not whoever wrote since.
		for _, before := range o.state.Waits {
			if before.Reason == w.Reason && strings.HasSuffix(before.Detail, c.String()) {
				w.Detail = before.Detail
			}
		}
	} else {
		o.nameUnreachable(&w)
	}
	o.wait(w)
	return false
}

// undoneBy returns the op whose edit or rollback has taken o's edit out of the spec, or nil if another writer did.
func (o *op) undoneBy() (last *op) {
	if !o.state.Held || o.state.Observed || o.l.Object.Writer != view.Engine || slices.ContainsFunc(o.state.Waits, reverted) {
		return nil
	}
	for _, other := range o.p.ops {
		if other != o && other.spec.Type == o.spec.Type && other.marker() != nil && (last == nil || other.edited().After(last.edited())) {
			last = other
		}
	}
	return last
}

// edited returns when the op began its edit, or its rollback.
func (o *op) edited() time.Time {
	if cancelled := o.state.Status.CancelTimestamp; cancelled != nil {
		// The timestamp has whole seconds.
		return cancelled.Add(time.Second)
	}
	return o.state.Started
}

// nameUnreachable points a mismatch at the first pod that the op awaits and the spec does not yield.
func (o *op) nameUnreachable(w *record.Wait) {
	for _, t := range o.opType.expect(o) {
		name, isPod := strings.CutPrefix(t.object, "Pod/")
		if !isPod || t.of == nil || t.status == opsv1.ProgressSucceed || t.of.Wants(name) || t.of.Pod(name) != nil {
			continue
		}
		w.Object, w.Detail = t.object, "the spec never yields this pod: "+w.Detail
		for _, template := range t.of.Component.Spec.VolumeClaimTemplates {
			if gone := o.d.View.Deletion(record.KindClaim, apis.ClaimName(template.Name, name)); gone != nil {
				w.Detail += fmt.Sprintf("; its claim %s was deleted, so it would start empty", gone.Name)
				w.Evidence = append(w.Evidence, gone.Seq)
			}
		}
		return
	}
}

// podsWanted reports whether the components still have the pods on which the result is to be seen.
func (o *op) podsWanted() bool {
	for _, c := range o.components() {
		if o.opType.needsPods && c.Spec.Stop && !o.cancelling() {
			o.wait(diagnose.About(o.l.Object, record.ReasonSpecMismatch, time.Time{}, fmt.Sprintf("component %s has stop: true, so it has no pods", c.Name),
				o.orGiveUp("continues once stop is removed from the spec")))
			return false
		}
		if o.spec.Type != opsv1.TypeStop && o.emptiedByAnother(c) {
			o.wait(diagnose.About(o.l.Object, record.ReasonSpecMismatch, time.Time{}, fmt.Sprintf("sharding %s has shards: 0, so it yields no pods", c.Name),
				o.orGiveUp("continues once it has a shard")))
			return false
		}
	}
	return true
}

// emptiedByAnother reports whether a sharding has a count of 0 that the op did not ask for.
func (o *op) emptiedByAnother(c *layout.Component) bool {
	asks := func(s opsv1.HorizontalScaling) bool { return s.ComponentName == c.Name && s.Shards != nil }
	return c.Sharding != nil && c.Sharding.Shards == 0 && len(c.InstanceSets) > 0 && !slices.ContainsFunc(o.spec.HorizontalScaling, asks)
}

func (o *op) orGiveUp(next string) string {
	if o.opType.undo != nil && !o.cancelling() {
		return fmt.Sprintf("%s; or give up with opslog cluster cancel-ops -n %s %s", next, o.object.Namespace, o.state.Name)
	}
	if !o.state.Observed {
		return fmt.Sprintf("%s; or give up with kubectl delete opsrequest -n %s %s", next, o.object.Namespace, o.state.Name)
	}
	return next
}
