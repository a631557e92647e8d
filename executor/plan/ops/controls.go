package ops

import (
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/layout"
)

// noteApproval holds the approval that the op itself has asked for, so that it cannot take that back.
var noteApproval = textNote("approval")

// disrupts reports whether a request may take a serving member away, or move its role. Any may, unless its type says otherwise.
func (t *opType) disrupts(spec *opsv1.OpsRequestSpec, l *layout.Layout) bool {
	return t == nil || t.harmless == nil || !t.harmless(spec, l)
}

// governors returns the objects whose policies apply to the op.
func (o *op) governors() []*record.Object {
	if o.l == nil {
		return []*record.Object{o.object}
	}
	return []*record.Object{o.l.Object, o.object}
}

// approvalNeeded returns the stage that the op may not pass without approval, or "".
func (o *op) approvalNeeded() string {
	if own := control.Stricter(noteApproval.get(o), control.Stage(o.object.Annotations)); own != "" {
		noteApproval.set(o, own)
	}
	stage := control.Stricter(noteApproval.get(o), control.Stage(o.governors()[0].Annotations))
	if stage != "" && o.typed != nil && (o.typed.leaderFirst || o.approvedAsAWhole()) {
		return apis.ApprovalBeforeStart
	}
	return stage
}

// approvedAsAWhole reports whether a Cluster may have before-leader, and KubeBlocks would not stop there in this op.
func (o *op) approvedAsAWhole() bool {
	return o.mode.traits().holdsRolls && !o.steered() && o.typed.disrupts(o.spec, o.l)
}

// unapproved returns the wait of an op that needs approval at this stage, and has none.
func (o *op) unapproved(stage string) []record.Wait {
	if o.approvalNeeded() != stage {
		return nil
	}
	_, err := control.Approver(o.object)
	if err == nil {
		return nil
	}
	facts := wait.Facts{"stage": stage, "error": err.Error(), "requester": o.object.Stamps[record.StampSubmitted]}
	return []record.Wait{wait.Unapproved.On(o.object, time.Time{}, facts)}
}

// halts returns the waits that keep the op from any further step.
func (o *op) halts() []record.Wait {
	waits := append(o.unapproved(apis.ApprovalBeforeStart), o.begunEarly()...)
	if record.Paused(o.object.Annotations) {
		waits = append(waits, wait.Paused.On(o.object, time.Time{}, wait.Facts{"by": o.object.Stamps[record.StampPaused]}))
	}
	return waits
}

// pacing returns the windows that are closed to the op, and its soak.
func (o *op) pacing() (closed []record.Wait, soak time.Duration) {
	if control.Overridden(o.object) {
		return nil, 0
	}
	for _, object := range o.governors() {
		waits, own := control.Pacing(o.d, object, o.state.Name)
		closed, soak = append(closed, waits...), max(soak, own)
	}
	return closed, soak
}

// blockers returns the waits that keep the op from its own next step: its start, its edit or its action.
func (o *op) blockers() []record.Wait {
	waits := append(o.halts(), o.unapprovedAdoption()...)
	if o.typed.disrupts(o.spec, o.l) {
		closed, _ := o.pacing()
		waits = append(waits, closed...)
	}
	return waits
}

// unapprovedAdoption blocks an adopted op under before-leader. It may never have
// passed checkControls, and once KubeBlocks has its edit nothing stops before the leader.
func (o *op) unapprovedAdoption() []record.Wait {
	if !o.adopted() || o.steered() {
		return nil
	}
	return o.unapproved(apis.ApprovalBeforeLeader)
}

// mayEditAgain is asked before an op that has begun edits the Cluster, and waits if it may not.
// Only its marker shows that it passed its approval and its time: a status says what its last writer likes.
func (o *op) mayEditAgain() bool {
	if o.marker() != nil {
		return true
	}
	waits := slices.Concat(o.unapproved(apis.ApprovalBeforeStart), o.unapprovedAdoption(), o.begunEarly())
	if len(waits) == 0 {
		return true
	}
	o.wait(waits...)
	o.subPhase = editBlocked
	o.abandoned()
	return false
}

// blocked reports whether the op has to wait for a control, and waits for it.
func (o *op) blocked() bool {
	waits := o.blockers()
	o.wait(waits...)
	return len(waits) > 0
}

// steered reports whether we can block the op once it runs.
func (o *op) steered() bool {
	return o.typed.steered(o.spec, o.mode.traits()) || o.keepsKubeBlocksOff()
}

func (t *opType) steered(spec *opsv1.OpsRequestSpec, may traits) bool {
	callsActions := t != nil && t.movesRoles != nil || t.runsTasks()
	return may.steersPods || callsActions || rebuildsOnlyInPlace(spec)
}

// paused reports whether a running op is paused, and we can make that so.
func (o *op) paused() bool { return o.steered() && record.Paused(o.object.Annotations) }

// checkControls refuses an op under a control that would be broken once KubeBlocks had its edit.
func (o *op) checkControls() error {
	if o.steered() || !o.typed.disrupts(o.spec, o.l) {
		return nil
	}
	if o.approvalNeeded() == apis.ApprovalBeforeLeader {
		return o.withWhyNotHeld(errCannotStopAtLeader)
	}
	if object := o.pacedBy(); object != nil && !o.typed.pacedAtStart(o.mode.traits()) {
		const format = "%w of %s: remove it, or give the op a reason in %s"
		return o.withWhyNotHeld(fmt.Errorf(format, errCannotPace, object.Ref, apis.AnnotationIgnoreWindow))
	}
	return nil
}

// pacedBy returns the object whose window or soak applies to the op, or nil.
func (o *op) pacedBy() *record.Object {
	return find(o.governors(), func(object *record.Object) bool {
		policy := control.Read(object.Annotations)
		paced := policy.Window != nil || policy.Soak > 0 || policy.Problem != nil
		return paced && !control.Overridden(o.object)
	})
}

// pacedAtStart reports whether a window and a soak ask no more of a type than to start in time. A stop that has begun is always finished.
func (t *opType) pacedAtStart(may traits) bool { return may.holdsRolls && t != nil && t.stopsPods }

// underWayOn reports whether the op has begun, and answers for a component's members.
func (o *op) underWayOn(c *layout.Component) bool {
	underWay := !o.pending() && !o.finished() && !o.observed() && o.opType != nil
	return underWay && !o.opType.ownQueue && slices.Contains(o.componentNames(), c.Name)
}

// gate returns what the controls of a Cluster, and of the ops under way on a component, block there.
// Any one op's control stands, since a step cannot be told to be another's; and so does any one's override.
func (p *Planner) gate(c *layout.Component) (gate control.Gate) {
	overridden := false
	for _, o := range p.ops {
		if !o.underWayOn(c) {
			continue
		}
		halts, leader := o.halts(), o.unapproved(apis.ApprovalBeforeLeader)
		closed, soak := o.pacing()
		gate.Any, gate.Leader, gate.Serving = append(gate.Any, halts...), append(gate.Leader, leader...), append(gate.Serving, closed...)
		gate.Served, gate.Soak, overridden = true, max(gate.Soak, soak), overridden || control.Overridden(o.object)
		mayTighten := gate.Hold == nil || gate.Hold.LeaderOnly
		if waits := slices.Concat(halts, leader); len(waits) > 0 && mayTighten {
			gate.Hold = &record.Hold{Op: o.state.Name, Reason: waits[0].Reason, LeaderOnly: len(halts) == 0}
		}
	}
	if overridden {
		gate.Serving, gate.Soak = nil, 0
	} else if !gate.Served {
		gate.Serving, gate.Soak = control.Pacing(p.d, p.l.Object, "")
	}
	return gate
}

// overdue reports whether the op has run for so long, not counting the time for which a control blocked it.
func (o *op) overdue(limit time.Duration) bool {
	// While its clock is stopped, the deadline would move on with each turn.
	running := o.state.HaltedSince.IsZero() && !slices.ContainsFunc(o.waits, control.Blocking)
	return running && o.d.Reached(o.state.Started.Add(limit+o.state.Halted))
}

func (o *op) halted() time.Duration {
	if o.state.HaltedSince.IsZero() {
		return o.state.Halted
	}
	return o.state.Halted + max(o.d.Now.Sub(o.state.HaltedSince), 0)
}

// abandoned aborts an op that was deleted while it waits for a user, which is how an approver turns one down.
func (o *op) abandoned() bool {
	forUser := func(w record.Wait) bool { return control.AwaitsUser(w) && w.Object == o.object.String() }
	if !o.object.Terminating() || !slices.ContainsFunc(o.waits, forUser) {
		return false
	}
	o.abort("The OpsRequest was deleted while it was held.")
	return true
}
