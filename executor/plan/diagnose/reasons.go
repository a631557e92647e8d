// Package diagnose says, from a view alone, why an object is not yet as it
// should be. It also says how long each reason for waiting may last.
// It is not a supported API.
package diagnose

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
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
	{record.ReasonControllerError, 30 * time.Second, false, Unrelated},
	{record.ReasonUpdateFailed, 0, false, Broken},
	{record.ReasonRefused, 30 * time.Second, false, Unwell},
	{record.ReasonUnschedulable, 2 * time.Minute, false, Unwell},
	{record.ReasonImagePull, time.Minute, false, Broken},
	{record.ReasonCrashLoop, time.Minute, false, Broken},
	{record.ReasonActionFailed, time.Minute, false, Unwell},
	{record.ReasonQuorumInDoubt, 2 * time.Minute, false, Unwell},
	{record.ReasonAwaitingApproval, 0, false, Unrelated},
	{record.ReasonPaused, Never, false, Unrelated},
	{record.ReasonOutsideWindow, Never, false, Unrelated},
	{record.ReasonSoaking, Never, false, Unrelated},
	{record.ReasonVolumePending, 5 * time.Minute, true, Unwell},
	{record.ReasonTerminating, 5 * time.Minute, true, Unwell},
	{record.ReasonNotReady, 10 * time.Minute, true, Unwell},
	{record.ReasonNoRole, 3 * time.Minute, true, Unwell},
	{record.ReasonResizePending, 10 * time.Minute, true, Unwell},
	{record.ReasonAddressPending, 5 * time.Minute, true, Unrelated},
	{record.ReasonPodMissing, 2 * time.Minute, true, Unwell},
	{record.ReasonControllerSilent, 2 * time.Minute, true, Unrelated},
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

// NeedsPerson reports whether a wait has outlasted its reason's timeout.
func NeedsPerson(w record.Wait, now time.Time) bool {
	timeout := RuleOf(w.Reason).Timeout
	if timeout == Never {
		return false
	}
	return timeout == 0 || now.Sub(w.Since) >= timeout
}

// maxWaits bounds what a decision records of a large component.
const maxWaits = 10

// Settle puts the root cause first, and keeps the time and evidence of each
// wait that goes on from before, so that a repeated wait is not a change.
func Settle(waits, before []record.Wait, now time.Time) []record.Wait {
	var settled []record.Wait
	waits = slices.Clone(waits)
	slices.SortStableFunc(waits, func(a, b record.Wait) int { return cmp.Compare(rank(a.Reason), rank(b.Reason)) })
	for _, w := range waits {
		same := func(other record.Wait) bool { return other.Reason == w.Reason && other.Object == w.Object }
		if len(settled) == maxWaits || slices.ContainsFunc(settled, same) {
			continue
		}
		if i := slices.IndexFunc(before, same); i >= 0 {
			// A silence begins anew with every sign of life.
			goesOn := before[i].Since.Before(w.Since) && w.Reason != record.ReasonControllerSilent
			if w.Since.IsZero() || goesOn {
				w.Since = before[i].Since
			}
			if w.Cause == before[i].Cause && maps.Equal(w.Facts, before[i].Facts) {
				w.Evidence = before[i].Evidence
			}
		}
		if w.Since.IsZero() {
			w.Since = now
		}
		settled = append(settled, w)
	}
	return settled
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// routineGrace is how long a routine wait stays out of a status. Every healthy
// op passes through several, and each would cost a write.
const routineGrace = 5 * time.Second

// provingGrace is the same for the wait that follows every new pod for minReadySeconds.
const provingGrace = time.Minute

// ForStatus returns the first wait that is worth a write, and whether it needs a person.
func ForStatus(d *draft.Draft, waits []record.Wait) (shown *record.Wait, needsPerson bool) {
	for i, w := range waits {
		rule, grace := RuleOf(w.Reason), routineGrace
		if wait.MinReadySeconds.Is(w) {
			grace = provingGrace
		}
		if !rule.Routine || d.Reached(w.Since.Add(grace)) {
			overdue := rule.Timeout > 0 && d.Reached(w.Since.Add(rule.Timeout))
			return &waits[i], rule.Timeout == 0 || overdue
		}
	}
	return nil, false
}

// Fault reports whether the reason is one that a healthy op never has.
func (r Rule) Fault() bool { return !r.Routine && r.Timeout != Never }
