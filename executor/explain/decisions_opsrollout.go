package explain

import (
	"cmp"
	"fmt"
	"slices"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/opsrollout"
)

// opsRollout tells what a decision changed of an OpsRollout: its targets, its phase and its waits.
func (t *timelineBuilder) opsRollout(d *record.Decision) {
	previous, state := t.decisionAt(d.Basis.Previous), d.Memory.OpsRollout
	if s, waited := t.clusterSpan(previous, d.Now); waited {
		t.page.addSpan(s)
	}
	if state == nil {
		return
	}
	before := previous.Memory.OpsRollout
	if before == nil || before.UID != state.UID {
		before = &record.OpsRolloutState{Phase: opslogv1.RolloutPending}
	}
	if state.Fixed && !before.Fixed {
		text := "fixed " + Count(state.Total, "target")
		if state.Adopted {
			text = "took " + Count(state.Total, "target") + " and its progress from its status"
		}
		t.add(Entry{Kind: EntryChange, Object: d.Cluster.Name, Text: text})
	}
	t.targets(d, before)
	if state.Phase != before.Phase {
		text := string(state.Phase)
		if state.Fixed {
			text += " " + opsrollout.Progress(state.Counts())
		}
		if state.Phase.Final() {
			text += ": " + endingOfOpsRollout(state)
		}
		t.add(Entry{Kind: EntryPhase, Object: d.Cluster.Name, Text: text})
	}
	for _, w := range d.Memory.Waits {
		if !slices.ContainsFunc(previous.Memory.Waits, func(was record.Wait) bool { return was.Same(w) && was.Cause == w.Cause }) {
			// A Cluster's phase often lags its op by a moment.
			phaseLags := wait.TargetUnwell.Is(w) && w.Facts["object"] == w.Object
			t.add(Entry{Kind: EntryWait, Object: w.Object, Minor: phaseLags || diagnose.RuleOf(w.Reason).Routine,
				Text: fmt.Sprintf("waits, %s: %s", w.Reason, Readable(wait.Worded(w).Detail))})
		}
	}
}

// targets tells of each that a decision finds done.
func (t *timelineBuilder) targets(d *record.Decision, before *record.OpsRolloutState) {
	state, targets := d.Memory.OpsRollout, d.Targets
	if len(targets) == 0 {
		targets = t.decisionAt(d.Basis.Targets).Targets
	}
	for i := min(before.BatchStart(), state.BatchStart()); i < min(state.Next, len(targets)); i++ {
		if is := state.Target(i); is.Phase.Final() && !before.Target(i).Phase.Final() {
			text := fmt.Sprintf("%s: %s", targets[i].Key, cmp.Or(Readable(is.Message), "updated"))
			e := Entry{Kind: EntryChange, Object: "Cluster/" + targets[i].Name, Text: text}
			if is.Phase == opslogv1.TargetFailed {
				e.Kind = EntryFailure
			}
			t.add(e)
		}
	}
}
