package ops

import (
	"cmp"
	"errors"
	"slices"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// These say what an op would do, for the CLI and for dry runs. None takes a step.

// A client sees part of a view, and does not know the engine's mode. What it asks here is judged
// as leniently as any mode would, and with no regard to the Cluster's phase, to stopped components or to other ops.

// Effect is what an op makes of the Cluster.
type Effect struct {
	Changes []draft.Change
	// Roles holds the new role of each pod that gets another.
	Roles map[string]string
	// Settles names the components in which it completes the removals that an earlier op left pending.
	Settles []string
}

// ForClient lines up the ops of a view that a client has read from Kubernetes.
func ForClient(v *view.View, l *layout.Layout, now time.Time) *Planner {
	d := draft.New(v, now)
	return newPlanner(d, l, kubeBlocks{d, l, traits{guardsData: true}})
}

// Queued returns, oldest first, the ops whose effect the Cluster does not show yet.
func (p *Planner) Queued() (queued []*record.Object) {
	for _, o := range p.ops {
		if o.opType == nil || o.finished() || o.spec.Cancel || o.abortAsked() || o.early() || o.marker() != nil {
			continue
		}
		// A role moves at the op's end, and an edit is made at its start.
		if o.opType.movesRoles != nil || stage(o.phase()) < stage(opsv1.OpsRunning) {
			queued = append(queued, o.object)
		}
	}
	return queued
}

// Effect returns what an op would do if its turn came now, or why it would fail.
func (p *Planner) Effect(uid string) (Effect, error) {
	o := p.op(uid)
	if o.opType == nil {
		return Effect{}, cmp.Or(o.object.Unreadable, o.declined())
	}
	if err := o.checkRequest(); err != nil {
		return Effect{}, err
	}
	// What it would create cannot be judged without the objects that it is made from.
	if d := o.opType.delegation; d != nil && slices.ContainsFunc(d.needs, func(kind record.Kind) bool { return !o.d.View.Knows(kind) }) {
		return Effect{}, nil
	}
	if err := o.validateByType(); err != nil {
		return Effect{}, err
	}
	o.save()
	var effect Effect
	if o.opType.movesMembers {
		effect.Settles = o.componentNames()
	}
	if o.opType.edit != nil {
		effect.Changes = o.opType.edit(o)
	}
	if o.opType.movesRoles != nil {
		effect.Roles = o.opType.movesRoles(o)
	}
	return effect, nil
}

// Rollback returns what the cancelling of an op would do. One that has saved nothing has nothing to roll back.
func (p *Planner) Rollback(uid string) (effect Effect) {
	o := p.op(uid)
	if o.opType != nil && o.opType.rollback != nil && len(o.state.Status.LastConfiguration.Components) > 0 {
		if changes, possible := o.opType.rollback(o); possible {
			effect.Changes = changes
		}
	}
	return effect
}

// Outlook is what can be said of an op from the view alone, before any op has moved.
type Outlook struct {
	// Behind lists the ops that it waits for in the queue.
	Behind []string
	// Declined says why this engine cannot run it at all, and Unhonoured why it cannot keep to a control or a field.
	Declined, Unhonoured error
	// Refusal says why it would fail whatever those ahead of it do.
	Refusal error
	// Creates is set for an op whose one step is to create that object, and Blockers is what that step would wait for.
	Creates  *record.Ref
	Blockers []record.Wait
	// Outline is set for an op that restores members from a backup. It holds its steps, of which Blockers hold the first.
	Outline []record.Step
	// Caveats say what a plan, or the op's success, does not show.
	Caveats []string
}

// Outlook judges one of the view's ops.
func (p *Planner) Outlook(uid string) (outlook Outlook) {
	o := p.op(uid)
	switch {
	case o.opType == nil:
		return Outlook{Declined: o.declined()}
	case o.l == nil && !o.awaitsItsCluster():
		return Outlook{Refusal: errors.New("its Cluster does not exist, or cannot be read")}
	case !o.pending():
		return outlook
	}
	if !o.unarrived() {
		outlook.Behind = names(o.ahead(), func(other *op) string { return other.state.Name })
	}
	outlook.Refusal, outlook.Unhonoured = o.checkRequest(), cmp.Or(o.checkFields(), o.checkControls())
	startsNow := len(outlook.Behind) == 0 && !o.unarrived()
	if outlook.Refusal == nil && startsNow && o.spec.PreConditionDeadlineSeconds <= 0 && !o.phaseAllowed() {
		outlook.Refusal = cmp.Or(o.validate(), o.wrongPhase())
	}
	if o.opType.outline != nil && outlook.Refusal == nil && RestoresMembers(o.spec) {
		if outlook.Refusal = o.validateByType(); outlook.Refusal == nil {
			o.save()
			outlook.Outline, outlook.Blockers = o.opType.outline(o), o.blockers()
		}
	}
	if o.opType.caveats != nil {
		outlook.Caveats = o.opType.caveats(o)
	}
	if delegation := o.opType.delegation; delegation != nil && outlook.Refusal == nil {
		o.state.Started = o.d.Now
		_, ref, err := delegation.build(o)
		outlook.Creates, outlook.Refusal, outlook.Blockers = &ref, err, append(o.untilItsTime(), o.blockers()...)
	}
	return outlook
}

// Profile is what a dry run needs to know of a request's type. See opType for the fields.
type Profile struct {
	MakesCluster, ChangesDefinition, StopsPods, MovesMembers, NeedsRoom, SurvivesSync bool
	Replaces                                                                          []string
}

// ProfileOf returns the zero Profile for a type that opslog does not run.
func ProfileOf(spec *opsv1.OpsRequestSpec) Profile {
	t := cmp.Or(opTypes[spec.Type], &opType{})
	p := Profile{
		MakesCluster: t.makesCluster, ChangesDefinition: t.changesDefinition, StopsPods: t.stopsPods,
		MovesMembers: t.movesMembers, NeedsRoom: t.needsRoom, SurvivesSync: t.survivesSync,
	}
	if t.replaces != nil {
		p.Replaces = t.replaces(spec)
	}
	return p
}
