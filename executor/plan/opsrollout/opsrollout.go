// Package opsrollout plans an OpsRollout: one change over many Clusters, by an ordinary op for each.
// The rollout of a changed definition is another thing, in package rollout.
//
// Three things must stay true. A Cluster gets one op at most: the status says so before the op is made, and
// outlives both the log and the op. No op is made unless a review has just found that the author could make it.
// And a decision holds one batch, so that the log grows with the number of targets and not with its square.
//
// It is not a supported API.
package opsrollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

type planner struct {
	d   *draft.Draft
	v   *view.View
	ref record.Ref
	// object is nil once the OpsRollout is deleted, and rollout also if it cannot be read.
	object  *record.Object
	rollout *opslogv1.OpsRollout

	state   record.OpsRolloutState
	targets []record.FixedTarget
	// fixes says that this is the decision that lists the targets.
	fixes bool
	waits []record.Wait
}

// Plan takes the next steps of the OpsRollout whose view d holds, and returns the rest of the plan.
func Plan(d *draft.Draft) (plan record.Plan) {
	p, known := newPlanner(d)
	if !known {
		return plan
	}
	p.decide()
	waits := diagnose.Settle(d, p.waits, p.v.Memory.Waits)
	if p.midStep() && !p.state.Phase.Final() {
		waits = p.v.Memory.Waits
	}
	p.settlePhase(waits)
	waits = diagnose.Settle(d, append(waits, p.showStatus(waits)...), p.v.Memory.Waits)
	if p.fixes {
		plan.Targets = p.targets
	}
	plan.Memory = record.Memory{OpsRollout: &p.state, Waits: waits}
	return plan
}

func newPlanner(d *draft.Draft) (p *planner, known bool) {
	v := d.View
	p = &planner{d: d, v: v, targets: v.Targets}
	p.ref, _ = v.Key.OpsRollout()
	p.object = v.Get(p.ref.Kind, p.ref.Name)
	switch before := v.Memory.OpsRollout; {
	case before == nil && p.object == nil:
		return p, false
	case before == nil, p.object != nil && p.object.UID != before.UID && before.Phase.Final():
		p.state, p.targets = record.OpsRolloutState{UID: p.object.UID, Phase: opslogv1.RolloutPending, Since: d.Now}, nil
	default:
		p.state = *before
		p.state.Batch, p.state.StoppedAt = slices.Clone(before.Batch), nil
		p.noteStatusWrite()
		p.noteCreations()
	}
	// One that another has replaced ends first, in a decision of its own.
	if p.object != nil && p.object.UID != p.state.UID {
		p.object = nil
	}
	p.rollout = record.As[opslogv1.OpsRollout](p.object)
	return p, true
}

func (p *planner) decide() {
	if p.object == nil {
		p.end(opslogv1.RolloutAborted, "It was deleted.")
	}
	if p.d.Mode() == record.ModeObserve {
		p.observe()
		return
	}
	if !p.state.Phase.Final() && !p.readStatus() {
		return
	}
	if !p.state.Over() {
		p.track()
	}
	p.endIfAsked()
	if p.state.Phase.Final() {
		p.dropUnmade()
	} else if p.start() {
		p.advance()
	}
}

// observe says that nothing is done here. Another engine's progress shows in the status.
func (p *planner) observe() {
	if p.adopt(p.state.Epoch == 0); p.state.Phase.Final() {
		return
	}
	w := wait.OpsRolloutNotRun.On(p.object, time.Time{}, nil)
	if p.rollout != nil && p.rollout.Status.Phase != "" && p.state.Epoch == 0 {
		facts := wait.Facts{"phase": string(p.rollout.Status.Phase)}
		w = diagnose.WithTimeout(wait.OpsRolloutNotRun.On(p.object, time.Time{}, facts), diagnose.Never)
	}
	p.waits = append(p.waits, w)
}

func (p *planner) endIfAsked() {
	switch {
	case p.state.Phase.Final():
	case p.object.Terminating():
		p.end(opslogv1.RolloutAborted, "It was deleted.")
	case record.AbortReason(p.object.Annotations) != "":
		by := ""
		if user := p.object.Stamps[record.StampAborted]; user != "" {
			by = " by " + user
		}
		p.end(opslogv1.RolloutAborted, "Aborted"+by+": "+strings.TrimSuffix(p.annotation(apis.AnnotationAbort), ".")+".")
	case p.rollout == nil:
		p.end(opslogv1.RolloutFailed, "It cannot be read: "+p.object.Unreadable.Error()+".")
	}
}

func (p *planner) annotation(key string) string { return strings.TrimSpace(p.object.Annotations[key]) }

// end gives the OpsRollout a final phase, unless it has one.
func (p *planner) end(phase opslogv1.RolloutPhase, why string) {
	if !p.state.Phase.Final() {
		p.state.Phase, p.state.Since, p.state.Ending = phase, p.d.Now, record.ClipMessage(why)
		p.waits, p.state.StoppedAt = nil, nil
	}
}

// settlePhase gives an OpsRollout that has not ended the phase that its waits call for.
func (p *planner) settlePhase(waits []record.Wait) {
	phase := opslogv1.RolloutRunning
	switch {
	case p.state.Phase.Final():
		return
	case p.d.Mode() == record.ModeObserve, p.midStep():
		p.state.StoppedAt = p.stoppedAtBefore()
		return
	case slices.ContainsFunc(waits, p.needsPerson):
		phase = opslogv1.RolloutStopped
	case record.Paused(p.object.Annotations):
		phase = opslogv1.RolloutPaused
	case p.state.Started.IsZero():
		phase = opslogv1.RolloutPending
	}
	if phase != p.state.Phase {
		p.state.Phase, p.state.Since = phase, p.d.Now
	}
}

// midStep reports whether the decision only reads or reviews, and so has nothing to say of the phase yet.
func (p *planner) midStep() bool { return len(p.d.Steps) > 0 && len(p.waits) == 0 }

func (p *planner) stoppedAtBefore() []string {
	if before := p.v.Memory.OpsRollout; before != nil && before.UID == p.state.UID {
		return before.StoppedAt
	}
	return nil
}

// needsPerson also asks to be woken when a wait will.
func (p *planner) needsPerson(w record.Wait) bool {
	timeout := diagnose.Timeout(w)
	return timeout == 0 || timeout != diagnose.Never && p.d.Reached(w.Since.Add(timeout))
}

// confirm is Draft.Confirm that believes nothing from before the engine started. It leaves the waits to the caller.
func (p *planner) confirm(steps []record.Step) (confirmed bool, waits []record.Wait) {
	if p.v.Basis.Previous > p.v.Basis.Epoch || len(steps) == 0 {
		return p.d.Confirm(steps)
	}
	for _, step := range steps {
		waits = append(waits, p.d.Try(step)...)
	}
	return false, waits
}

// read reports whether the view holds what a live read has just found.
func (p *planner) read(steps ...record.Step) bool {
	confirmed, waits := p.confirm(steps)
	p.waits = append(p.waits, waits...)
	return confirmed
}

// facts adds those that name the OpsRollout, for the commands in the advice.
func (p *planner) facts(facts wait.Facts) wait.Facts {
	facts["rollout"], facts["rolloutNamespace"] = p.ref.Name, p.ref.Namespace
	return facts
}

// onTarget returns a wait on the Cluster with an index. Evidence is a record, or 0 for the OpsRollout's own.
func (p *planner) onTarget(cause wait.Cause, index int, since time.Time, facts wait.Facts, evidence uint64) record.Wait {
	return cause.OnName(clusterRef(p.targets[index].Key), since, facts, cmp.Or(evidence, p.object.Seq))
}

func clusterRef(cluster record.Key) record.Ref {
	return record.Ref{Kind: record.KindCluster, Namespace: cluster.Namespace, Name: cluster.Name}
}

// cluster returns the target with an index, or nil if it is gone, is going, or another has its name.
func (p *planner) cluster(index int) *record.Object {
	target := p.targets[index]
	for _, o := range p.v.All(record.KindCluster) {
		if o.Key() == target.Key && o.UID == target.UID && !o.Terminating() {
			return o
		}
	}
	return nil
}

func (p *planner) opRef(index int) record.Ref {
	return view.OpOf(p.v.Key, p.state.UID, p.targets[index].Key)
}

// passed reports whether a person has let the OpsRollout go past a target.
func (p *planner) passed(index int) bool {
	return slices.Contains(opslogv1.ResumedPast(p.object.Annotations), p.targets[index].String())
}

func (p *planner) stopAt(index int, w record.Wait) {
	p.waits = append(p.waits, w)
	p.state.StoppedAt = append(p.state.StoppedAt, p.targets[index].String())
}
