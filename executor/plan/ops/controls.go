package ops

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// noteApproval holds the approval that the op itself has asked for, so that it cannot take that back.
const noteApproval = "approval"

// disrupts reports whether a request may take a serving member away, or move its role. Any may, unless its type says otherwise.
func (k *opType) disrupts(spec *opsv1.OpsRequestSpec, l *layout.Layout) bool {
	return k == nil || k.harmless == nil || !k.harmless(spec, l)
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
	if own := control.Stricter(o.state.Notes[noteApproval], control.Stage(o.object.Annotations)); own != "" {
		o.note(noteApproval, own)
	}
	stage := control.Stricter(o.state.Notes[noteApproval], control.Stage(o.governors()[0].Annotations))
	if stage != "" && beginsWithLeader(o.spec) {
		return apis.ApprovalBeforeStart
	}
	return stage
}

// beginsWithLeader reports whether a request has no first half that leaves the leader serving.
func beginsWithLeader(spec *opsv1.OpsRequestSpec) bool {
	return spec.Type == opsv1.TypeStop || spec.Type == opsv1.TypeSwitchover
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
	when := map[string]string{apis.ApprovalBeforeStart: "before it takes a step", apis.ApprovalBeforeLeader: "before the leader is touched"}[stage]
	next := fmt.Sprintf("continues once a user other than %s runs opslog approve -n %s %s", o.object.Stamps[record.StampSubmitted], o.object.Namespace, o.state.Name)
	if errors.Is(err, control.ErrUnknownRequester) {
		next = fmt.Sprintf("kubectl delete opsrequest -n %s %s, and submit it again while the webhook runs", o.object.Namespace, o.state.Name)
	}
	return []record.Wait{diagnose.About(o.object, record.ReasonAwaitingApproval, time.Time{}, fmt.Sprintf("the op needs approval %s, and %v", when, err), next)}
}

// halts returns the waits that keep the op from any further step.
func (o *op) halts() []record.Wait {
	waits := o.unapproved(apis.ApprovalBeforeStart)
	if record.Paused(o.object.Annotations) {
		waits = append(waits, diagnose.About(o.object, record.ReasonPaused, time.Time{}, "the op is paused"+by(o.object.Stamps[record.StampPaused]),
			fmt.Sprintf("continues with opslog resume -n %s %s", o.object.Namespace, o.state.Name)))
	}
	return waits
}

func by(user string) string {
	if user == "" {
		return ""
	}
	return " by " + user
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

// holds returns the waits that keep the op from its own next step: its start, its edit or its action.
func (o *op) holds() []record.Wait {
	waits := append(o.halts(), o.unapprovedAdoption()...)
	if o.typed.disrupts(o.spec, o.l) {
		closed, _ := o.pacing()
		waits = append(waits, closed...)
	}
	return waits
}

// unapprovedAdoption holds an adopted op under before-leader. It may never have
// passed checkControls, and once KubeBlocks has its edit nothing stops before the leader.
func (o *op) unapprovedAdoption() []record.Wait {
	if !o.adopted() || o.steersPods() {
		return nil
	}
	return o.unapproved(apis.ApprovalBeforeLeader)
}

// mayEditAgain is asked before an op that has begun edits the Cluster, and waits if it may not.
// Only its marker shows that it passed its approval: a status says what its last writer likes.
func (o *op) mayEditAgain() bool {
	if o.marker() != nil {
		return true
	}
	waits := append(o.unapproved(apis.ApprovalBeforeStart), o.unapprovedAdoption()...)
	if len(waits) == 0 {
		return true
	}
	o.wait(waits...)
	o.editBlocked = true
	o.abandoned()
	return false
}

// held reports whether the op has to wait for a control, and waits for it.
func (o *op) held() bool {
	waits := o.holds()
	o.wait(waits...)
	return len(waits) > 0
}

// steersPods reports whether we can hold the op back once it runs.
func (o *op) steersPods() bool { return o.p.workload != nil || o.spec.Type == opsv1.TypeSwitchover }

// paused reports whether a running op is paused, and we can make that so.
func (o *op) paused() bool { return o.steersPods() && record.Paused(o.object.Annotations) }

// checkControls refuses an op under a control that would be broken once KubeBlocks had its edit.
func (o *op) checkControls() error {
	if o.steersPods() || !o.typed.disrupts(o.spec, o.l) {
		return nil
	}
	if o.approvalNeeded() == apis.ApprovalBeforeLeader {
		return errCannotStopAtLeader
	}
	for _, object := range o.governors() {
		if p := control.Read(object.Annotations); !control.Overridden(o.object) && (p.Window != nil || p.Soak > 0 || p.Problem != nil) {
			return fmt.Errorf("%w of %s: remove it, or give the op a reason in %s", errCannotPace, object.Ref, apis.AnnotationIgnoreWindow)
		}
	}
	return nil
}

// gate returns what the controls of a Cluster, and of the ops under way on a group, hold back there.
// Any one op's hold stands, since a step cannot be told to be another's; and so does any one's override.
func (p *Planner) gate(c *layout.Component) (gate control.Gate) {
	overridden := false
	for _, o := range p.ops {
		if o.pending() || o.finished() || o.state.Observed || o.opType == nil || o.opType.ownQueue || !slices.Contains(o.componentNames(), c.Name) {
			continue
		}
		halts, leader := o.halts(), o.unapproved(apis.ApprovalBeforeLeader)
		closed, soak := o.pacing()
		gate.Any, gate.Leader, gate.Serving = append(gate.Any, halts...), append(gate.Leader, leader...), append(gate.Serving, closed...)
		gate.Served, gate.Soak, overridden = true, max(gate.Soak, soak), overridden || control.Overridden(o.object)
		if waits := slices.Concat(halts, leader); len(waits) > 0 && (gate.Hold == nil || gate.Hold.LeaderOnly) {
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

// overdue reports whether the op has run for so long, not counting the time for which a control held it.
func (o *op) overdue(limit time.Duration) bool {
	// While its clock is stopped, the deadline would move on with each turn.
	running := o.state.HaltedSince.IsZero() && !slices.ContainsFunc(o.waits, control.Holding)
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
	if !o.object.Terminating() || !slices.ContainsFunc(o.waits, func(w record.Wait) bool {
		return (w.Reason == record.ReasonPaused || w.Reason == record.ReasonAwaitingApproval) && w.Object == o.object.String()
	}) {
		return false
	}
	o.abort("The OpsRequest was deleted while it was held.")
	return true
}

// showControls keeps the clock of an op that is held, and answers each control in its conditions.
func (o *op) showControls() {
	conditions := &o.state.Status.Conditions
	if o.state.Observed {
		return
	}
	if held := !o.pending() && !o.finished() && slices.ContainsFunc(o.waits, control.Holding); !held {
		o.state.Halted, o.state.HaltedSince = o.halted(), time.Time{}
	} else if o.state.HaltedSince.IsZero() {
		o.state.HaltedSince = o.d.Now
	}
	if o.finished() || o.opType == nil {
		if meta.IsStatusConditionTrue(*conditions, opsv1.ConditionPaused) {
			meta.RemoveStatusCondition(conditions, opsv1.ConditionPaused)
		}
		return
	}
	beyondReach := !o.steersPods() && (o.phase() == opsv1.OpsRunning || o.cancelling())
	switch paused := record.Paused(o.object.Annotations); {
	case paused && beyondReach:
		o.setCondition(opsv1.ConditionPaused, false, "PauseNotSupported", "In operate mode KubeBlocks does the work of a running op, so it cannot be paused and goes on.")
	case paused:
		o.setCondition(opsv1.ConditionPaused, true, "Paused", fmt.Sprintf("The op is paused%s, and starts no further step.", by(o.object.Stamps[record.StampPaused])))
	case meta.FindStatusCondition(*conditions, opsv1.ConditionPaused) != nil:
		o.setCondition(opsv1.ConditionPaused, false, "Resumed", "The op is not paused.")
	}
	switch approver, err := control.Approver(o.object); {
	case err == nil:
		o.setCondition(opsv1.ConditionApproved, true, "Approved", fmt.Sprintf("%s approved what %s submitted.", approver, o.object.Stamps[record.StampSubmitted]))
	case o.object.Annotations[apis.AnnotationApprove] != "":
		o.setCondition(opsv1.ConditionApproved, false, "ApprovalRefused", fmt.Sprintf("The op is not approved: %v.", err))
	case o.approvalNeeded() != "":
		o.setCondition(opsv1.ConditionApproved, false, "ApprovalRequired", fmt.Sprintf("The op needs approval (%s).", o.approvalNeeded()))
	default:
		meta.RemoveStatusCondition(conditions, opsv1.ConditionApproved)
	}
	o.showLateControls(beyondReach)
}

// showLateControls says so if a control came after KubeBlocks had the op's edit.
func (o *op) showLateControls(beyondReach bool) {
	err := o.checkControls()
	if err == nil && len(o.unapproved(apis.ApprovalBeforeStart)) > 0 {
		err = errors.New("in operate mode KubeBlocks does the work of a running op, so opslog cannot hold it for approval")
	}
	if beyondReach && err != nil && !slices.ContainsFunc(o.waits, control.Holding) {
		o.setCondition(opsv1.ConditionControlRefused, true, "AlreadyRunning", fmt.Sprintf("The op goes on: %v.", err))
	} else {
		meta.RemoveStatusCondition(&o.state.Status.Conditions, opsv1.ConditionControlRefused)
	}
}
