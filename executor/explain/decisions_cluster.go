package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// clusterWaits tells of the Cluster's own waits that a decision begins or ends, unless an op tells of the same.
func (t *timelineBuilder) clusterWaits(d *record.Decision) {
	previous := t.decisionAt(d.Basis.Previous)
	if s, waited := t.clusterSpan(previous, d.Now); waited {
		t.page.addSpan(s)
	}
	over, begun := missingFrom(d.Memory.Waits, previous.Memory.Waits), missingFrom(previous.Memory.Waits, d.Memory.Waits)
	if len(over)+len(begun) == 0 {
		return
	}
	told := slices.Concat(t.opWaits(previous), t.opWaits(d))
	for _, w := range missingFrom(told, over) {
		routine, lasted := diagnose.RuleOf(w.Reason).Routine, d.Now.Sub(w.Since)
		if routine && lasted < notable {
			continue
		}
		e := Entry{Kind: EntryWaitOver, Object: w.Object, Minor: t.aside(w)}
		if e.Text = fmt.Sprintf("%s is over after %s", diagnose.Booked(w, d.Now), Duration(lasted)); routine {
			e.Text += " (" + Readable(wait.Worded(w).Detail) + ")"
		}
		t.add(e)
	}
	for _, w := range missingFrom(told, begun) {
		// A routine wait that the Cluster is still in is how the story ends.
		standing := len(missingFrom(t.tx.LastDecision(t.page.Cluster).Memory.Waits, []record.Wait{w})) == 0
		if diagnose.RuleOf(w.Reason).Routine && (!standing || t.page.Now.Sub(w.Since) < notable) {
			continue
		}
		t.add(Entry{Kind: EntryWait, Object: w.Object, Minor: t.aside(w),
			Text: fmt.Sprintf("the Cluster waits, %s: %s", w.Reason, Readable(wait.Worded(w).Detail))})
	}
}

// aside reports whether a wait of the Cluster is beside the point of the story. An outage never is.
func (t *timelineBuilder) aside(w record.Wait) bool { return t.op != nil && !diagnose.Outage(w.Reason) }

// clusterSpan returns the time from a decision for which the Cluster's root cause stood. An op's time is not counted twice.
func (t *timelineBuilder) clusterSpan(d *record.Decision, until time.Time) (s Span, waited bool) {
	if t.op != nil || len(d.Memory.Waits) == 0 || len(t.opWaits(d)) > 0 {
		return s, false
	}
	w := d.Memory.Waits[0]
	return Span{Reason: diagnose.Booked(w, until), Object: w.Object, From: d.Now, Until: until}, true
}

// opWaits returns the waits that the Cluster's ops had after a decision.
func (t *timelineBuilder) opWaits(d *record.Decision) (waits []record.Wait) {
	if d.Cluster.IsOpsRollout() {
		return nil
	}
	decisions := []*record.Decision{d}
	for _, seq := range slices.Backward(d.Basis.States) {
		decisions = append(decisions, t.decisionAt(seq))
	}
	seen := map[string]bool{}
	for _, earlier := range decisions {
		for _, state := range earlier.Ops {
			if !seen[state.UID] {
				seen[state.UID], waits = true, append(waits, state.Waits...)
			}
		}
	}
	return waits
}

// decisionAt returns an empty decision for one that a bundle does not hold.
func (t *timelineBuilder) decisionAt(seq uint64) *record.Decision {
	if r, err := t.tx.Record(seq); err == nil && r.Decision != nil {
		return r.Decision
	}
	return &record.Decision{}
}
