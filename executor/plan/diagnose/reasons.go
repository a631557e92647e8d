// Package diagnose says, from a view alone, why an object is not yet as it
// should be. It also says how long each reason for waiting may last.
// It is not a supported API.
package diagnose

import (
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
)

// Never is the timeout of a wait that ends without anyone's help.
const Never = time.Duration(-1)

// Rule says how a wait reason is judged.
type Rule struct {
	Reason record.Reason
	// Timeout is how long it may last before it needs a person.
	Timeout time.Duration
	// Routine marks a wait that every healthy op passes through.
	Routine bool
	Health  Health
}

// Health is what a wait says about the pods. A component's phase and the rollout of a definition go by it.
type Health int

const (
	// Unrelated says nothing about them.
	Unrelated Health = iota
	// Unwell is something that a change to a definition can bring about. It stops a rollout once it needs a person.
	Unwell
	// Broken is a pod that will not run. It stops a rollout at once, and soon makes its component Failed.
	Broken
)

// Rules lists every wait reason, causes before their symptoms.
var Rules = []Rule{
	{record.ReasonSiteSilent, 2 * time.Minute, false, Unrelated},
	{record.ReasonEngineNotReady, time.Minute, false, Unrelated},
	{record.ReasonTurnFailing, 30 * time.Second, false, Unrelated},
	// Beside KubeBlocks, the edit of the next op can be seen a moment before the end of this one.
	{record.ReasonSpecReverted, 10 * time.Second, false, Unrelated},
	{record.ReasonSpecMismatch, 0, false, Unrelated},
	{record.ReasonOpsRolloutStopped, 0, false, Unrelated},
	{record.ReasonControllerError, 30 * time.Second, false, Unrelated},
	{record.ReasonTaskFailing, time.Minute, false, Unrelated},
	{record.ReasonNodeDown, 2 * time.Minute, false, Unrelated},
	{record.ReasonUpdateFailed, 0, false, Broken},
	{record.ReasonRefused, 30 * time.Second, false, Unwell},
	{record.ReasonUnschedulable, 2 * time.Minute, false, Unwell},
	{record.ReasonImagePull, time.Minute, false, Broken},
	{record.ReasonCrashLoop, time.Minute, false, Broken},
	{record.ReasonActionFailed, time.Minute, false, Unwell},
	{record.ReasonQuorumInDoubt, 2 * time.Minute, false, Unwell},
	{record.ReasonAwaitingApproval, 0, false, Unrelated},
	{record.ReasonPaused, Never, false, Unrelated},
	{record.ReasonScheduled, Never, false, Unrelated},
	{record.ReasonOutsideWindow, Never, false, Unrelated},
	{record.ReasonSoaking, Never, false, Unrelated},
	{record.ReasonVolumePending, 5 * time.Minute, true, Unwell},
	{record.ReasonTerminating, 5 * time.Minute, true, Unwell},
	{record.ReasonNotReady, 10 * time.Minute, true, Unwell},
	{record.ReasonNoRole, 3 * time.Minute, true, Unwell},
	{record.ReasonResizePending, 10 * time.Minute, true, Unwell},
	{record.ReasonActionDue, 5 * time.Minute, true, Unrelated},
	{record.ReasonAddressPending, 5 * time.Minute, true, Unrelated},
	{record.ReasonPodMissing, 2 * time.Minute, true, Unwell},
	{record.ReasonControllerSilent, 2 * time.Minute, true, Unrelated},
	{record.ReasonNoEvidence, 2 * time.Minute, true, Unrelated},
	{record.ReasonDown, 15 * time.Second, false, Unrelated},
	{record.ReasonNoQuorum, 15 * time.Second, false, Unrelated},
	{record.ReasonInProgress, time.Hour, true, Unrelated},
	{record.ReasonNotFollowed, time.Hour, true, Unrelated},
	{record.ReasonQueued, Never, false, Unrelated},
	{record.ReasonRolloutStopped, 0, false, Unrelated},
	{record.ReasonRolloutQueued, Never, false, Unrelated},
	{record.ReasonClaimKept, 0, false, Unrelated},
	{record.ReasonUnprotected, time.Minute, false, Unrelated},
}

func rank(reason record.Reason) int {
	return slices.IndexFunc(Rules, func(r Rule) bool { return r.Reason == reason })
}

// RuleOf returns the rule of a reason. One from a later release needs a person at once.
func RuleOf(reason record.Reason) Rule {
	if i := rank(reason); i >= 0 {
		return Rules[i]
	}
	return Rule{Reason: reason}
}

// Fault reports whether the reason is one that a healthy op never has.
func (r Rule) Fault() bool { return !r.Routine && r.Timeout != Never }
