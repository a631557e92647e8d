package rollout

import (
	"cmp"
	"slices"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// firstWatch is how long the first Cluster must stay well. A pod with no probe is Ready until it crashes.
const firstWatch = 10 * time.Second

// Finish judges a Cluster that has taken a change by its phase and its waits, and returns what to remember.
func (p *Planner) Finish(waits []record.Wait) *record.Rollout {
	p.renewDigests()
	state, l := p.state, p.Layout
	if !state.Is(record.RolloutRolling, record.RolloutFailed) {
		return state
	}
	well := state.Well
	state.Well = time.Time{}
	unresolved := l.Problem != nil || slices.ContainsFunc(l.Components, func(c *layout.Component) bool { return c.Problem != nil })
	switch {
	case p.outOfTurn(state.Changes), !unresolved && !runsPods(l):
		state.State = record.RolloutReleased
	case unresolved, l.Phase == appsv1.ClusterFailed, l.Phase == appsv1.ClusterAbnormal, slices.ContainsFunc(waits, p.failure):
		state.State = record.RolloutFailed
	case l.Phase == appsv1.ClusterRunning && !slices.ContainsFunc(waits, trouble) && len(p.d.Steps) == 0:
		if state.Well = cmp.Or(well, p.d.Now); !state.First || p.d.Reached(state.Well.Add(firstWatch)) {
			state.State = record.RolloutDone
		}
	// What its own user holds back, perhaps for days, must not hold up the others.
	case state.Is(record.RolloutRolling) && slices.ContainsFunc(waits, blockedByUser) && !slices.ContainsFunc(waits, trouble):
		state.State = record.RolloutReleased
	}
	return state
}

// trouble reports whether a wait is for something that a change to a definition can break.
func trouble(w record.Wait) bool {
	return slices.Contains([]record.Reason{
		record.ReasonRefused, record.ReasonUnschedulable, record.ReasonImagePull, record.ReasonCrashLoop, record.ReasonActionFailed,
		record.ReasonTerminating, record.ReasonNotReady, record.ReasonNoRole, record.ReasonPodMissing,
		record.ReasonVolumePending, record.ReasonResizePending,
	}, w.Reason)
}

// failure reports whether a wait shows that the change has failed.
func (p *Planner) failure(w record.Wait) bool {
	if w.Reason == record.ReasonCrashLoop || w.Reason == record.ReasonImagePull {
		return true
	}
	return trouble(w) && p.d.Reached(w.Since.Add(diagnose.RuleOf(w.Reason).Timeout))
}

// blockedByUser reports whether a wait is for a control, or for an update strategy or policy that allows no roll.
func blockedByUser(w record.Wait) bool {
	return slices.Contains([]record.Reason{
		record.ReasonPaused, record.ReasonAwaitingApproval, record.ReasonOutsideWindow, record.ReasonSpecMismatch,
	}, w.Reason)
}
