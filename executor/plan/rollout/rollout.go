// Package rollout brings a change to a definition to a few Clusters at a time.
//
// A Cluster keeps the definitions that it ran with until its turn, so that its repairs and its ops
// use those too. One Cluster goes first. Then a few go at a time, and none while one has failed.
// It is not a supported API.
package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// Planner plans one decision's part in a rollout.
type Planner struct {
	d *draft.Draft
	// Layout is resolved with the definitions that this decision uses.
	Layout *layout.Layout
	// Took holds the changes that this decision begins to apply, and Waits says why it does not.
	Took  []record.DefinitionChange
	Waits []record.Wait

	state *record.Rollout
}

// New chooses between the definitions that a Cluster ran with and the current ones.
func New(d *draft.Draft, current *layout.Layout) *Planner {
	p := &Planner{d: d, Layout: current}
	if d.View.Memory.ClusterUID != current.Object.UID || current.Deleting() {
		return p
	}
	before := d.View.Memory.Rollout
	if before != nil && !before.Is(record.RolloutWaiting, record.RolloutDeferred) {
		p.state = new(*before)
		p.state.Kept = nil
	}
	if len(d.View.Former) == 0 {
		return p
	}
	former := resolveFormer(current)
	if sameDefinitions(former, current) {
		return p
	}
	changes, line := changesBetween(former, current), d.View.Basis.Line
	if len(changes) == 0 {
		return p
	}
	// The line is that of the changes which the last decision knew of.
	if !before.Is(record.RolloutWaiting) || !slices.EqualFunc(before.Changes, changes, sameVersion) {
		line = nil
	}
	if before.Is(record.RolloutRolling, record.RolloutFailed) || !runsPods(former) || lacks(former, current) || p.outOfTurn(changes) {
		p.take(changes, true)
		return p
	}
	// Otherwise all the Clusters that share a window would roll together when it opens.
	if closed, _ := control.Pacing(d, current.Object, ""); len(closed) > 0 {
		p.keep(record.RolloutDeferred, former, changes)
		p.Waits = append(p.Waits, closed...)
	} else if hasTurn(line) {
		p.take(changes, !line.Proven)
		return p
	} else {
		p.keep(record.RolloutWaiting, former, changes)
	}
	if line != nil || p.state.Is(record.RolloutDeferred) {
		p.Waits = append(p.Waits, p.wait(changes[0], line))
	}
	return p
}

func hasTurn(line *record.Line) bool {
	if line == nil || line.Stopped {
		return false
	}
	hasRoom := line.Proven && line.Ahead < record.RolloutWidth
	return line.Ahead == 0 || hasRoom
}

func runsPods(l *layout.Layout) bool {
	return l.Problem == nil && slices.ContainsFunc(l.Components, func(c *layout.Component) bool {
		return c.Problem == nil && !c.Spec.Stop && c.Spec.Replicas > 0
	})
}

// outOfTurn reports whether a user has taken the Cluster out of the line for one of these changes.
func (p *Planner) outOfTurn(changes []record.DefinitionChange) bool {
	asked := strings.TrimSpace(p.Layout.Object.Annotations[apis.AnnotationOutOfTurn])
	return slices.ContainsFunc(changes, func(c record.DefinitionChange) bool { return token(c) == asked })
}

// token names one version of a definition, so that an annotation which is left behind lets no later change through.
func token(c record.DefinitionChange) string { return fmt.Sprintf("%s@%d", c.Ref, c.Generation) }

func (p *Planner) take(changes []record.DefinitionChange, first bool) {
	p.Took = changes
	// It keeps its place for a change that it has yet to finish.
	if p.state.Is(record.RolloutRolling, record.RolloutFailed) {
		for _, old := range p.state.Changes {
			if !slices.ContainsFunc(changes, func(c record.DefinitionChange) bool { return c.Ref == old.Ref }) {
				changes = append(slices.Clip(changes), old)
			}
		}
	}
	p.state = &record.Rollout{State: record.RolloutRolling, Changes: changes, First: first}
}

func (p *Planner) keep(state record.RolloutState, former *layout.Layout, changes []record.DefinitionChange) {
	former.Current = p.Layout
	p.Layout, p.d.View = former, former.View
	p.state = &record.Rollout{State: state, Changes: changes}
	for _, o := range former.View.Definitions() {
		p.state.Kept = append(p.state.Kept, o.Seq)
	}
}

func (p *Planner) wait(c record.DefinitionChange, line *record.Line) record.Wait {
	cluster := p.Layout.Object
	cause := wait.RolloutQueued
	facts := wait.Facts{"namespace": cluster.Namespace, "cluster": cluster.Name, "annotation": apis.AnnotationOutOfTurn + "=" + token(c)}
	if line != nil && line.Stopped {
		cause, facts["failed"], facts["cluster"] = wait.RolloutStopped, line.Failed, cmp.Or(line.Failed, cluster.Name)
	}
	return cause.OnName(c.Ref, time.Time{}, facts, max(c.To, c.From))
}

// Suspend returns what to remember in a decision that cannot choose, so that a later one still can.
func Suspend(v *view.View) *record.Rollout {
	before := v.Memory.Rollout
	if len(v.Former) == 0 {
		return before
	}
	state := record.Rollout{State: record.RolloutDeferred}
	if before.Is(record.RolloutRolling, record.RolloutFailed) {
		state = *before
	}
	state.Kept = v.Basis.Former
	return &state
}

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
	// What its own user blocks, perhaps for days, must not hold up the others.
	case state.Is(record.RolloutRolling) && slices.ContainsFunc(waits, blockedByUser) && !slices.ContainsFunc(waits, trouble):
		state.State = record.RolloutReleased
	}
	return state
}

// trouble reports whether a wait is for something that a change to a definition can break.
func trouble(w record.Wait) bool { return diagnose.RuleOf(w.Reason).Health != diagnose.Unrelated }

// failure reports whether a wait shows that the change has failed.
func (p *Planner) failure(w record.Wait) bool {
	rule := diagnose.RuleOf(w.Reason)
	if rule.Health == diagnose.Unwell {
		// A Cluster that asks never to be reported must not hold up the others for ever.
		return p.d.Reached(w.Since.Add(max(diagnose.Timeout(w), rule.Timeout)))
	}
	return rule.Health == diagnose.Broken
}

// blockedByUser reports whether a wait is for a control, or for an update strategy or policy that allows no roll.
func blockedByUser(w record.Wait) bool {
	return control.AwaitsUser(w) || w.Reason == record.ReasonOutsideWindow || w.Reason == record.ReasonSpecMismatch
}
