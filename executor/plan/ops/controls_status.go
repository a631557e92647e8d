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
)

// showControls keeps the clock of an op that is blocked, and answers each control in its conditions.
func (o *op) showControls() {
	conditions := &o.state.Status.Conditions
	if o.observed() {
		return
	}
	if blocked := !o.pending() && !o.finished() && slices.ContainsFunc(o.waits, control.Blocking); !blocked {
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
	beyondReach := !o.steered() && (o.running() || o.cancelling())
	switch paused := record.Paused(o.object.Annotations); {
	case paused && beyondReach:
		o.setCondition(opsv1.ConditionPaused, false, "PauseNotSupported",
			"KubeBlocks does the work of this op, so it cannot be paused and goes on.")
	case paused:
		by := o.object.Stamps[record.StampPaused]
		if by != "" {
			by = " by " + by
		}
		o.setCondition(opsv1.ConditionPaused, true, "Paused", fmt.Sprintf("The op is paused%s, and starts no further step.", by))
	case meta.FindStatusCondition(*conditions, opsv1.ConditionPaused) != nil:
		o.setCondition(opsv1.ConditionPaused, false, "Resumed", "The op is not paused.")
	}
	switch approver, err := control.Approver(o.object); {
	case err == nil:
		o.setCondition(opsv1.ConditionApproved, true, "Approved",
			fmt.Sprintf("%s approved what %s submitted.", approver, o.object.Stamps[record.StampSubmitted]))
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
	if beyondReach && err != nil && !slices.ContainsFunc(o.waits, control.Blocking) {
		o.setCondition(opsv1.ConditionControlRefused, true, "AlreadyRunning", fmt.Sprintf("The op goes on: %v.", err))
	} else {
		meta.RemoveStatusCondition(&o.state.Status.Conditions, opsv1.ConditionControlRefused)
	}
}
