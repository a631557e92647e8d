package workload

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// Beside KubeBlocks this planner does one thing: it rolls the components that are held, by the same
// rules as its own. It deletes a pod, and KubeBlocks makes the next. This file begins and ends the holds.

// HeldDemand is what the ops ask of a component whose pods KubeBlocks makes.
type HeldDemand struct {
	// Catch names the op, if any, whose roll is to be held although KubeBlocks has it. Since is when it started.
	Catch string
	Since time.Time
	// Editing says that an op has begun, and its edit or its rollback is not in the spec yet.
	Editing bool
	// Settling reports whether KubeBlocks has changed a pod in place, and its containers have yet to restart. It may be nil.
	Settling func(*layout.InstanceSet, *record.Object) bool
}

// NewHolder returns the planner of held rolls. It is nil unless the engine operates, or has yielded and must let go.
func NewHolder(d *draft.Draft, l *layout.Layout) *Planner {
	if l == nil || d.Mode() != record.ModeOperate && d.View.Epoch.Yielded == "" {
		return nil
	}
	p := &Planner{d: d, l: l, instanceSets: map[string]*instanceSet{}}
	for _, set := range l.InstanceSets() {
		its := &instanceSet{InstanceSet: set, p: p, d: d, held: &heldSet{marker: l.Held(set.Component)}}
		if p.instanceSets[its.Name] = its; its.held.marker != nil {
			its.recallHeld()
		}
	}
	return p
}

// Hold takes the next steps of the held rolls. It puts the user's strategy back once KubeBlocks would find nothing to roll.
func (p *Planner) Hold(demand func(*layout.Component) Demand) {
	if p.l.Deleting() {
		return
	}
	if p.d.Mode() != record.ModeOperate || p.l.LeavesRolls() {
		p.editHolds(layout.ReleaseAll(p.l.Object.Annotations, p.l.Components), "leave the rolls to KubeBlocks")
		return
	}
	holds := layout.NewHolds(p.l.Object.Annotations)
	holds.Sweep(p.l.Components)
	var why []string
	for _, c := range p.l.Components {
		asked, marker := demand(c), p.l.Held(c)
		for _, its := range p.of(c) {
			its.demand = asked
		}
		switch {
		case marker == nil && asked.Held.Catch != "" && slices.ContainsFunc(p.of(c), (*instanceSet).hasOutdatedPod):
			holds.Take(c, asked.Held.Catch, asked.Held.Since)
			why = append(why, "hold the roll of component "+c.Name)
		case marker == nil:
		case p.rollHeld(c, asked):
			holds.Release(c)
			why = append(why, "put back the update strategy of component "+c.Name)
		default:
			marker.Blocked = p.blockedBy(c)
			holds.Mark(c, marker)
		}
	}
	p.editHolds(holds.Changes, cmp.Or(strings.Join(why, ", "), "keep the markers of held rolls true"))
}

func (p *Planner) editHolds(changes []draft.Change, why string) {
	if len(changes) > 0 {
		p.try(draft.Edit(p.l.Object, changes, why))
	}
}

// rollHeld takes the next steps of a component's roll, and reports whether that is over.
func (p *Planner) rollHeld(c *layout.Component, asked Demand) (over bool) {
	for _, its := range p.of(c) {
		if problem := cmp.Or(p.l.Problem, c.Problem, its.Component.Problem); problem != nil {
			its.wait(p.mismatch(wait.SpecInvalid, wait.Facts{"component": c.Name, "error": problem.Error()}))
			return false
		}
		its.prepareHeld()
	}
	p.judgeTrials(c)
	// The op answers for the spec that it is about to make, and not for this one.
	if asked.Held.Editing {
		return false
	}
	over = true
	for _, its := range p.of(c) {
		switch {
		case its.Surplus:
		case c.Spec.Stop:
			over = over && len(its.Pods) == 0
		default:
			its.closeGate()
			rolled := its.rollBesideKubeBlocks()
			// An op ends only once its last member has proved itself. With no op, no member is left to protect.
			proving := asked.Gate.Served && len(its.memory.Trials) > 0
			over = over && rolled && !proving
		}
	}
	return over
}

// blockedBy returns the pause or the missing approval that binds a component's roll, or nil.
func (p *Planner) blockedBy(c *layout.Component) *record.Hold {
	for _, its := range p.of(c) {
		if !its.Surplus {
			return its.memory.Hold
		}
	}
	return nil
}

// HeldMemory returns what the next decision should remember of the held rolls. The planner may be nil.
func (p *Planner) HeldMemory() (memory map[string]record.HeldMemory) {
	if p == nil {
		return nil
	}
	for name, its := range p.instanceSets {
		if its.held.marker == nil {
			continue
		}
		if memory == nil {
			memory = map[string]record.HeldMemory{}
		}
		memory[name] = record.HeldMemory{ComponentMemory: its.memory, Read: its.held.read, Replaced: its.held.replaced}
	}
	return memory
}

// HeldWaits returns what the held rolls wait for, beyond what the pods show. The planner may be nil.
func (p *Planner) HeldWaits() []record.Wait {
	if p == nil {
		return nil
	}
	waits := slices.Clone(p.waits)
	for _, name := range slices.Sorted(maps.Keys(p.instanceSets)) {
		waits = append(waits, p.instanceSets[name].waits...)
	}
	return waits
}
