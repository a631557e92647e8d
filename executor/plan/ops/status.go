package ops

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// NothingChanged ends the last message of an op that ended before it changed anything.
const NothingChanged = " Nothing was changed."

func timestamp(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second)} }

func (o *op) now() *metav1.Time { return timestamp(o.d.Now) }

func (o *op) setCondition(conditionType string, isTrue bool, reason, message string) {
	condition := metav1.Condition{
		Type: conditionType, Status: metav1.ConditionFalse, LastTransitionTime: *o.now(),
		Reason: reason, Message: record.ClipMessage(message),
	}
	if isTrue {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&o.state.Status.Conditions, condition)
}

// end gives the op a final phase. The cause is its last condition.
func (o *op) end(phase opsv1.OpsPhase, condition, reason, message string) {
	if phase == opsv1.OpsFailed {
		o.cancelFollowers()
	}
	status := &o.state.Status
	status.Phase, status.CompletionTimestamp = phase, o.now()
	status.Progress = cmp.Or(status.Progress, "-/-")
	o.showNoWait()
	meta.RemoveStatusCondition(&status.Conditions, condition)
	if o.typed.runsTasks() && !o.observed() {
		message += o.typed.tasks.stop(o)
	}
	o.setCondition(condition, phase != opsv1.OpsFailed, reason, message)
}

func (o *op) reject(reason string, cause error) {
	message := cause.Error() + "."
	if o.pending() {
		message += NothingChanged
	}
	o.end(opsv1.OpsFailed, "Validated", reason, message)
}

// fail leaves an op that another controller runs for that one to end.
func (o *op) fail(message string) {
	if !o.observed() {
		o.end(opsv1.OpsFailed, "Failed", "OpsRequestFailed", message)
	}
}

// abort ends an op where it stands, and says what it leaves behind.
func (o *op) abort(message string) {
	o.abortSaying(message, " Nothing is rolled back: %s remains in force."+o.heldNotice())
}

// noteOverriddenBy holds the UID of the op for which this one was aborted.
var noteOverriddenBy = textNote("overriddenBy")

// OverriddenBy returns the UID of the later op for which an op was aborted, or "".
func OverriddenBy(state record.OpState) string { return noteOverriddenBy.get(&op{state: state}) }

// overriddenBy aborts an op for a later one, whose edit may replace this one's.
func (o *op) overriddenBy(later *op) {
	o.abortSaying(fmt.Sprintf("Overridden by the %s op %s.", later.spec.Type, later.state.Name), " Its edit (%s) is not rolled back.")
	noteOverriddenBy.set(o, later.state.UID)
}

func (o *op) abortSaying(message, ofEdit string) {
	// Nothing would follow up on a step that is taken as the op ends.
	o.d.Withdraw(o.taken)
	waits := o.currentWaits()
	clusterStays := o.l != nil && !o.l.Deleting()
	editStays := o.editSeen() && !o.cancelling() && !slices.ContainsFunc(waits, reverted)
	if edit := noteEdit.get(o); edit != "" && clusterStays && editStays {
		message += fmt.Sprintf(ofEdit, edit)
	}
	if clusterStays {
		message += o.leftOver()
	}
	o.endAborted("Aborted", message)
}

// endAborted keeps the wait that the op was in, for its status to tell of.
func (o *op) endAborted(reason, message string) {
	waits := o.currentWaits()
	o.end(opsv1.OpsAborted, "Aborted", reason, message)
	if len(waits) > 0 && waits[0].Reason != record.ReasonQueued {
		o.state.Shown = &waits[0]
	}
}

// leftOver returns the sentences that say what an op has done beside its edit, each after a space.
func (o *op) leftOver() (text string) {
	if o.opType != nil && o.opType.leaves != nil && o.l != nil && !o.pending() {
		for _, sentence := range o.opType.leaves(o) {
			text += " " + sentence
		}
	}
	return text
}

func reverted(w record.Wait) bool { return w.Reason == record.ReasonSpecReverted }

func (o *op) currentWaits() []record.Wait {
	if len(o.waits) == 0 {
		return o.state.Waits
	}
	return diagnose.Settle(o.d, o.waits, o.state.Waits)
}

// settleWaits records this decision's waits, and shows the first in the status.
func (o *op) settleWaits() {
	if o.finished() {
		o.state.Waits, o.state.Alarm = nil, false
		return
	}
	o.state.Waits = diagnose.Settle(o.d, o.advise(o.mode.weigh(o)), o.state.Waits)
	if o.observed() {
		return
	}
	o.showNoWait()
	w, needsPerson := diagnose.ForStatus(o.d, o.state.Waits)
	if w == nil {
		return
	}
	o.state.Shown, o.state.NeedsPerson, o.state.Alarm = w, needsPerson, needsPerson || diagnose.RuleOf(w.Reason).Fault()
	o.state.Status.Conditions = append(o.state.Status.Conditions, metav1.Condition{
		Type: opsv1.ConditionWaiting, Status: metav1.ConditionTrue, Reason: string(w.Reason), LastTransitionTime: *timestamp(w.Since),
	})
}

// showNoWait also takes out what a status that we have adopted said of its wait.
func (o *op) showNoWait() {
	status := &o.state.Status
	meta.RemoveStatusCondition(&status.Conditions, opsv1.ConditionWaiting)
	status.Extras = slices.DeleteFunc(status.Extras, func(extra map[string]string) bool { return extra[wait.ExtraObject] != "" })
	o.state.Shown, o.state.NeedsPerson, o.state.Alarm = nil, false, false
}

// showProgress puts the targets in the op's status, keeping the times of those already there.
func (o *op) showProgress(targets []target) {
	type key struct{ component, object, group string }
	before := map[key]opsv1.ProgressDetail{}
	for name, c := range o.state.Status.Components {
		for _, detail := range c.ProgressDetails {
			before[key{name, detail.ObjectKey, detail.Group}] = detail
		}
	}
	components := map[string]opsv1.OpsComponentStatus{}
	for _, c := range o.components() {
		if o.opType.movesRoles == nil {
			components[c.Name] = opsv1.OpsComponentStatus{Phase: c.Phase}
		}
	}
	done := 0
	for _, t := range targets {
		detail := before[key{t.component, t.object, t.group}]
		detail.ObjectKey, detail.Group, detail.Status, detail.Message = t.object, t.group, t.status, t.message
		if detail.StartTime == nil && t.status != opsv1.ProgressPending {
			detail.StartTime = o.now()
		}
		if t.status != opsv1.ProgressSucceed {
			detail.EndTime = nil
		} else if done++; detail.EndTime == nil {
			detail.EndTime = o.now()
		}
		c := components[t.component]
		c.ProgressDetails = append(c.ProgressDetails, detail)
		components[t.component] = c
	}
	o.state.Status.Components, o.state.Status.Progress = components, fmt.Sprintf("%d/%d", done, len(targets))
}
