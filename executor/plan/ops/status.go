package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

func timestamp(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second)} }

func (o *op) now() *metav1.Time { return timestamp(o.d.Now) }

// maxMessage keeps a condition under the API server's limit whatever a request holds.
const maxMessage = 4096

func (o *op) setCondition(kind string, holds bool, reason, message string) {
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "..."
	}
	condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: *o.now()}
	if holds {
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
	meta.RemoveStatusCondition(&status.Conditions, opsv1.ConditionWaiting)
	meta.RemoveStatusCondition(&status.Conditions, condition)
	o.setCondition(condition, phase != opsv1.OpsFailed, reason, message)
}

func (o *op) reject(reason string, cause error) {
	message := cause.Error() + "."
	if o.pending() {
		message += " Nothing was changed."
	}
	o.end(opsv1.OpsFailed, "Validated", reason, message)
}

func (o *op) fail(message string) { o.end(opsv1.OpsFailed, "Failed", "OpsRequestFailed", message) }

// abort ends an op where it stands, and says what it leaves behind.
func (o *op) abort(message string) {
	o.abortSaying(message, " Nothing is rolled back: %s remains in force.")
}

// overriddenBy aborts an op for a later one, whose edit may replace this one's.
func (o *op) overriddenBy(later *op) {
	o.abortSaying(fmt.Sprintf("Overridden by the %s op %s.", later.spec.Type, later.state.Name), " Its edit (%s) is not rolled back.")
}

func (o *op) abortSaying(message, ofEdit string) {
	if waits := o.currentWaits(); len(waits) > 0 && waits[0].Reason != record.ReasonQueued {
		message += " It was waiting for " + strings.TrimSuffix(diagnose.Sentence(waits[0]), ".") + "."
	}
	if edit := o.state.Notes[noteEdit]; edit != "" && o.state.Held && !o.cancelling() && o.l != nil && !o.l.Deleting() && !slices.ContainsFunc(o.currentWaits(), reverted) {
		message += fmt.Sprintf(ofEdit, edit)
	}
	o.end(opsv1.OpsAborted, "Aborted", "Aborted", message)
}

func reverted(w record.Wait) bool { return w.Reason == record.ReasonSpecReverted }

func (o *op) currentWaits() []record.Wait {
	if len(o.waits) == 0 {
		return o.state.Waits
	}
	return diagnose.Settle(o.waits, o.state.Waits, o.d.Now)
}

// settleWaits records this decision's waits, and shows the first in the status.
func (o *op) settleWaits() {
	if o.finished() {
		o.state.Waits, o.state.Alarm = nil, false
		return
	}
	if o.p.workload == nil {
		o.weighWaits()
	}
	o.state.Waits = diagnose.Settle(o.waits, o.state.Waits, o.d.Now)
	if o.state.Observed {
		return
	}
	conditions := &o.state.Status.Conditions
	w, needsPerson := diagnose.ForStatus(o.d, o.state.Waits)
	meta.RemoveStatusCondition(conditions, opsv1.ConditionWaiting)
	if o.state.Alarm = w != nil && (needsPerson || diagnose.RuleOf(w.Reason).Fault()); w == nil {
		return
	}
	message := diagnose.Sentence(*w) + "; " + w.Next
	if needsPerson {
		message = "Needs a person. " + message
	}
	o.setCondition(opsv1.ConditionWaiting, true, string(w.Reason), message)
	(*conditions)[len(*conditions)-1].LastTransitionTime = *timestamp(w.Since)
}
