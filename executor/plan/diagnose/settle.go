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

// maxWaits bounds what a decision records of a large component.
const maxWaits = 10

// Settle puts the root cause first, and keeps the time and evidence of each
// wait that goes on from before, so that a repeated wait is not a change.
func Settle(d *draft.Draft, waits, before []record.Wait) []record.Wait {
	timeouts, _ := TimeoutsOf(d.View.Cluster()) // One that cannot be read is a wait of the Cluster.
	var settled []record.Wait
	waits = slices.Clone(waits)
	slices.SortStableFunc(waits, func(a, b record.Wait) int { return cmp.Compare(rank(a.Reason), rank(b.Reason)) })
	for _, w := range waits {
		// An outage comes after the waits of its pods, however many they are.
		full := len(settled) >= maxWaits && !Outage(w.Reason) || len(settled) == 2*maxWaits
		if full || slices.ContainsFunc(settled, w.Same) {
			continue
		}
		if i := slices.IndexFunc(before, w.Same); i >= 0 {
			// A silence begins anew with every sign of life.
			silence := w.Reason == record.ReasonControllerSilent || w.Reason == record.ReasonNoEvidence || wait.DataLoading.Is(w)
			goesOn := before[i].Since.Before(w.Since) && !silence
			if w.Since.IsZero() || goesOn {
				w.Since = before[i].Since
			}
			if w.Cause == before[i].Cause && maps.Equal(w.Facts, before[i].Facts) {
				w.Evidence = before[i].Evidence
			}
		}
		if w.Since.IsZero() {
			w.Since = d.Now
		}
		settled = append(settled, timeouts.apply(w))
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
			timeout := Timeout(w)
			overdue := timeout > 0 && d.Reached(w.Since.Add(timeout))
			return &waits[i], timeout == 0 || overdue
		}
	}
	return nil, false
}
