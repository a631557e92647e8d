package ops

import (
	"iter"
	"slices"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// op is one OpsRequest, with the state that this decision is giving it.
type op struct {
	p      *Planner
	d      *draft.Draft
	l      *layout.Layout
	mode   mode
	object *record.Object
	// spec is empty if the OpsRequest cannot be read, and opType is nil for an op that we do not run.
	spec   *opsv1.OpsRequestSpec
	opType *opType
	// typed is its type, even if this engine cannot run this op.
	typed *opType
	// before is nil the first time that the op is seen.
	before *record.OpState
	state  record.OpState
	// waits collects this decision's waits.
	waits []record.Wait
	// taken holds the steps that it has added to this decision itself.
	taken    []record.Step
	subPhase subPhase
	// editLost says that the spec no longer has the op's edit, so a pod that matches the spec is not the op's result.
	editLost bool
	// leftHold is what the op leaves on its components, in the decision that aborts it.
	leftHold *record.Hold
}

// subPhase is how far an op has got within one decision. At zero it has no edit in the spec to judge yet.
type subPhase int

const (
	// editBlocked has a further edit due, which lacks approval.
	editBlocked subPhase = iota + 1
	// trackable has its edit, or its rollback, in the spec, so its targets can be judged.
	trackable
	// tracked has had its targets judged.
	tracked
)

// inForce reports whether the op is under way with its edit, or its rollback, in the spec.
func (o *op) inForce() bool { return o.subPhase >= trackable && !o.finished() }

// observed reports whether another controller runs the op.
func (o *op) observed() bool { return o.state.Observed }

// editSeen reports whether the op's edit or, while it is cancelling, its rollback has been seen in the spec.
func (o *op) editSeen() bool { return o.state.Held }

func (o *op) setEditSeen(seen bool) { o.state.Held = seen }

// wasIn reports whether the last decision left the op in a phase.
func (o *op) wasIn(phase opsv1.OpsPhase) bool {
	return o.before != nil && o.before.Status.Phase == phase
}

func (o *op) running() bool { return o.phase() == opsv1.OpsRunning }

// arrivedAfter is false if either is scheduled for later, and so has no ticket.
func (o *op) arrivedAfter(other *op) bool {
	return other.state.Ticket != 0 && o.state.Ticket > other.state.Ticket
}

// overrides reports whether o's edit takes the place of an earlier op's.
func (o *op) overrides(earlier *op) bool {
	return o.opType != nil && earlier.opType != nil && o.opType.overrides != nil && o.opType.overrides(o, earlier)
}

func (o *op) phase() opsv1.OpsPhase { return o.state.Status.Phase }

func (o *op) finished() bool { return o.phase().Final() }

func (o *op) pending() bool { return o.phase() == "" || o.phase() == opsv1.OpsPending }

func (o *op) cancelling() bool { return o.phase() == opsv1.OpsCancelling }

func (o *op) wait(waits ...record.Wait) { o.waits = append(o.waits, waits...) }

// try takes a step on the op's behalf.
func (o *op) try(step record.Step) {
	step.Op = o.state.UID
	steps := len(o.d.Steps)
	o.wait(o.d.Try(step)...)
	o.taken = append(o.taken, o.d.Steps[steps:]...)
}

// componentNames returns the components that the op is about.
func (o *op) componentNames() []string {
	if o.opType == nil {
		return nil
	}
	all := o.opType.componentNames(o)
	if len(all) == 0 && o.opType.everyByDefault && o.l != nil {
		return names(o.l.Components, func(c *layout.Component) string { return c.Name })
	}
	return all
}

// components returns those of the op's components that the Cluster has.
func (o *op) components() (components []*layout.Component) {
	for _, name := range o.componentNames() {
		if c := o.l.Component(name); c != nil && !slices.Contains(components, c) {
			components = append(components, c)
		}
	}
	return components
}

func (o *op) sharesComponent(other *op) bool {
	theirs := other.componentNames()
	return slices.ContainsFunc(o.componentNames(), func(name string) bool { return slices.Contains(theirs, name) })
}

func sameTypeAndComponent(o, earlier *op) bool {
	return o.spec.Type == earlier.spec.Type && o.sharesComponent(earlier)
}

func (o *op) last(c *layout.Component) opsv1.LastComponentConfiguration {
	return o.state.Status.LastConfiguration.Components[c.Name]
}

func (o *op) saveLast(c *layout.Component, last opsv1.LastComponentConfiguration) {
	saved := &o.state.Status.LastConfiguration
	if saved.Components == nil {
		saved.Components = map[string]opsv1.LastComponentConfiguration{}
	}
	saved.Components[c.Name] = last
}

// each yields every entry of a request whose component the Cluster has, with that component.
func each[T any](o *op, entries []T, name func(T) string) iter.Seq2[*layout.Component, T] {
	return func(yield func(*layout.Component, T) bool) {
		for _, entry := range entries {
			if c := o.l.Component(name(entry)); c != nil && !yield(c, entry) {
				return
			}
		}
	}
}
