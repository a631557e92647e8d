package executor

import (
	"slices"
	"sync"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/store/view"
)

// Debounce is the engine's setting of Executor.Debounce. A starting pod changes
// several times within it, and each change would cost a synced record.
const Debounce = 250 * time.Millisecond

// debouncing holds the time by which each Cluster's decision must be recorded.
type debouncing struct{ due sync.Map }

// until returns when to plan again in place of recording result, or zero to record it now.
func (d *debouncing) until(v *view.View, result plan.Result, now time.Time, limit time.Duration) time.Time {
	if limit > 0 && onlyDescribes(v, result) {
		stored, _ := d.due.LoadOrStore(v.Key, now.Add(limit))
		// A clock that was set back must not put the decision off.
		if due := stored.(time.Time); now.Before(due) && due.Sub(now) <= limit {
			if now.Before(result.Wake) && result.Wake.Before(due) {
				return result.Wake
			}
			return due
		}
	}
	d.due.Delete(v.Key)
	return time.Time{}
}

// onlyDescribes reports whether a decision takes no step, follows no failure, and leaves its ops in their phases.
func onlyDescribes(v *view.View, result plan.Result) bool {
	failed := func(r view.Result) bool { return r.Outcome.Failure != nil }
	moves := func(state record.OpState) bool { return changesPhase(v, state) }
	// Beside KubeBlocks, a Cluster's own waits are all that its memory gains.
	onlyWaits := result.Changed && v.Epoch.Mode != record.ModeStandalone && len(v.Results) == 0
	onlyStates := len(result.Steps) == 0 && (len(result.Ops) > 0 || onlyWaits)
	return onlyStates && !slices.ContainsFunc(v.Results, failed) && !slices.ContainsFunc(result.Ops, moves)
}

func changesPhase(v *view.View, state record.OpState) bool {
	return !slices.ContainsFunc(v.Ops, func(op view.Op) bool {
		return op.Object.UID == state.UID && op.State != nil && op.State.Status.Phase == state.Status.Phase
	})
}
