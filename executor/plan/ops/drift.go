package ops

import (
	"fmt"
	"slices"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

// specYieldsResult reports whether the spec can still yield the op's result. If
// another writer has undone the edit, it is never made again.
func (o *op) specYieldsResult() bool {
	for _, name := range o.componentNames() {
		if name != "" && o.l.Component(name) == nil {
			o.waitOrGiveUp(wait.ComponentGone.On(o.l.Object, time.Time{}, wait.Facts{"component": name}))
			return false
		}
	}
	lacking := o.lacking()
	if len(lacking) == 0 {
		o.setEditSeen(true)
		return o.podsWanted()
	}
	if other := o.undoneBy(); other != nil {
		o.end(opsv1.OpsAborted, "Aborted", "Aborted", fmt.Sprintf("Overridden by the %s op %s, which undid its edit: the spec lacks %s.",
			other.spec.Type, other.state.Name, draft.Describe(lacking)))
		return false
	}
	o.editLost = !o.observed()
	// A change with no field only makes room for the next.
	c := lacking[max(0, slices.IndexFunc(lacking, func(c draft.Change) bool { return c.Field != "" }))]
	facts := wait.Facts{"field": c.Field, "has": c.Was, "needs": c.String(), "changes": draft.Describe(lacking)}
	if o.editSeen() {
		o.waitOrGiveUp(o.revertedWait(facts))
	} else {
		o.waitOrGiveUp(o.mismatchWait(facts))
	}
	return false
}

// lacking returns what the spec would need in order to yield the op's result.
func (o *op) lacking() (changes []draft.Change) {
	switch t := o.opType; {
	case t.lacks != nil:
		changes = t.lacks(o)
	case o.cancelling() && t.rollback != nil:
		changes, _ = t.rollback(o)
	case t.edit != nil:
		changes = t.edit(o)
	}
	return changes
}

// revertedWait names the writer that was seen at the revert, not whoever wrote since.
func (o *op) revertedWait(facts wait.Facts) record.Wait {
	// Of two that wrote in one second, it is not known which was later.
	if !o.l.Object.WriterTied {
		facts["writer"] = record.ManagerName(o.l.Object.Writer)
	}
	for _, before := range o.state.Waits {
		if wait.SpecReverted.Is(before) && before.Facts["needs"] == facts["needs"] {
			facts["writer"], facts["has"] = before.Facts["writer"], before.Facts["has"]
		}
	}
	return wait.SpecReverted.On(o.l.Object, o.l.Object.Seen, facts)
}

// mismatchWait is about the first pod that the op awaits and the spec does not yield, or else about the Cluster.
func (o *op) mismatchWait(facts wait.Facts) record.Wait {
	for _, t := range o.opType.expect(o) {
		if t.pod == "" || t.status == opsv1.ProgressSucceed || t.of.Wants(t.pod) || t.of.Pod(t.pod) != nil {
			continue
		}
		var deleted []string
		evidence := []uint64{o.l.Object.Seq}
		for _, claim := range t.of.ClaimNames(t.pod) {
			if gone := o.d.View.Deletion(record.KindClaim, claim); gone != nil {
				deleted, evidence = append(deleted, gone.Name), append(evidence, gone.Seq)
			}
		}
		facts["cluster"], facts["claims"] = o.l.Object.Name, strings.Join(deleted, " and ")
		return wait.SpecLacksEdit.OnName(o.d.Ref(record.KindPod, t.pod), o.state.Started, facts, evidence...)
	}
	return wait.SpecLacksEdit.On(o.l.Object, o.state.Started, facts)
}

// undoneBy returns the op whose edit or rollback has taken o's edit out of the spec, or nil if another writer did.
func (o *op) undoneBy() (last *op) {
	if !o.editSeen() || o.observed() || o.l.Object.Writer != view.Engine || slices.ContainsFunc(o.state.Waits, reverted) {
		return nil
	}
	for _, other := range o.p.ops {
		editedAlike := other != o && other.spec.Type == o.spec.Type && other.marker() != nil
		if latest := last == nil || other.edited().After(last.edited()); editedAlike && latest {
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

// podsWanted reports whether the components still have the pods on which the result is to be seen.
func (o *op) podsWanted() bool {
	for _, c := range o.components() {
		if o.opType.needsPods && c.Spec.Stop && !o.cancelling() {
			o.waitOrGiveUp(wait.ComponentStopped.On(o.l.Object, time.Time{}, wait.Facts{"component": c.Name}))
			return false
		}
		if !o.opType.stopsPods && emptiedByAnother(o, c) {
			o.waitOrGiveUp(wait.NoShards.On(o.l.Object, time.Time{}, wait.Facts{"component": c.Name}))
			return false
		}
	}
	return true
}

func (o *op) waitOrGiveUp(w record.Wait) { o.wait(o.orGiveUp(w)) }

// orGiveUp adds to a wait how its user can give the op up.
func (o *op) orGiveUp(w record.Wait) record.Wait {
	switch {
	case o.cancellable():
		w.Facts["giveUp"], w.Facts["op"] = "cancel", o.state.Name
	case !o.observed():
		w.Facts["giveUp"], w.Facts["op"] = "abort", o.state.Name
	}
	return w
}
