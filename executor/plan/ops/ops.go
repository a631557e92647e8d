// Package ops runs OpsRequests. It never touches a pod: it edits the Cluster's
// spec, calls actions and watches, so it is the same in every mode.
// It is not a supported API.
package ops

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
	"github.com/opslog/opslog/store/view"
)

// Planner plans one decision's work on the ops of one Cluster.
type Planner struct {
	d *draft.Draft
	// l is nil if the view has no readable Cluster.
	l *layout.Layout
	// workload is nil where KubeBlocks makes the pods.
	workload *workload.Planner
	// ops is in order of arrival.
	ops []*op
}

// op is one OpsRequest, with the state that this decision is giving it.
type op struct {
	p      *Planner
	d      *draft.Draft
	l      *layout.Layout
	object *record.Object
	// spec is empty if the OpsRequest cannot be read, and kind is nil for a type that we do not run.
	spec   *opsv1.OpsRequestSpec
	opType *opType
	// typed is the kind of its type, even if this engine cannot run this op.
	typed *opType
	// before is nil the first time that the op is seen.
	before *record.OpState
	state  record.OpState
	// waits collects this decision's waits.
	waits []record.Wait
	// tracking says that the spec holds the op's edit, or its undoing, so its targets can be judged.
	tracking, tracked bool
	// undone says that the spec has since lost it, so a pod that matches the spec is not the op's result.
	undone bool
	// editBlocked says that an edit is due and lacks approval, so there is nothing to track yet.
	editBlocked bool
}

// New lines up the view's ops.
func New(d *draft.Draft, l *layout.Layout, w *workload.Planner) *Planner {
	p := &Planner{d: d, l: l, workload: w}
	var ticket uint64
	for _, entry := range d.View.Ops {
		// The view also holds other Clusters' ops that these depend on.
		if entry.Object.Cluster != d.View.Key.Name && entry.Object.Cluster != "" {
			continue
		}
		o := p.load(entry)
		ticket = max(ticket, o.state.Ticket)
		p.ops = append(p.ops, o)
	}
	slices.SortFunc(p.ops, byArrival)
	for _, o := range p.ops {
		if o.state.Ticket == 0 {
			ticket++
			o.state.Ticket = ticket
		}
	}
	return p
}

func byArrival(a, b *op) int {
	if a.state.Ticket != 0 || b.state.Ticket != 0 {
		// Subtracting 1 puts those without a ticket last.
		return cmp.Compare(a.state.Ticket-1, b.state.Ticket-1)
	}
	// After a restart ops are listed by name, and creation times have whole seconds.
	version, _ := resourceversion.CompareResourceVersion(a.object.ResourceVersion, b.object.ResourceVersion)
	return cmp.Or(byKubeBlocksQueue(a, b), a.object.Created.Compare(b.object.Created), version, cmp.Compare(a.object.Seq, b.object.Seq))
}

func (p *Planner) load(entry view.Op) *op {
	o := &op{p: p, d: p.d, l: p.l, object: entry.Object, before: entry.State, spec: &opsv1.OpsRequestSpec{}}
	if entry.State != nil {
		o.state = *entry.State
		o.state.Status, o.state.Notes = *entry.State.Status.DeepCopy(), maps.Clone(entry.State.Notes)
	}
	o.state.UID, o.state.Name = o.object.UID, o.object.Name
	request := record.As[opsv1.OpsRequest](o.object)
	if request == nil {
		return o
	}
	if o.spec, o.typed = &request.Spec, opTypes[request.Spec.Type]; o.declined() == nil {
		o.opType = o.typed
	}
	observing := p.d.Mode() == record.ModeObserve
	// Another controller's word counts for an op that we never ran, and for one that it has moved on.
	if !o.finished() && (observing || o.before == nil || o.state.Observed || overtaken(&o.state.Status, &request.Status, p.d.Mode())) {
		o.adopt(&request.Status)
		o.state.Observed = observing
	}
	return o
}

// Admit moves ops through the queue and makes their edits. It runs before the workload planner.
func (p *Planner) Admit() {
	for _, o := range p.ops {
		// An op that KubeBlocks finished is ours to delete at its TTL.
		if o.state.Observed && !o.finished() {
			o.follow()
		} else if p.d.Mode() != record.ModeObserve {
			o.advance()
		}
	}
}

// Demand returns what the running ops ask of a group.
func (p *Planner) Demand(c *layout.Component) (demand workload.Demand) {
	demand.Gate = p.gate(c)
	demand.Removes = func(its *layout.InstanceSet, member string) bool {
		return slices.ContainsFunc(p.ops, func(o *op) bool {
			return o.tracking && !o.finished() && o.opType.removes != nil && o.opType.removes(o, its, member)
		})
	}
	for _, o := range p.ops {
		if !o.tracking || o.finished() || !slices.Contains(o.componentNames(), c.Name) {
			continue
		}
		if demand.Op == "" || !o.opType.ownQueue {
			demand.Op = o.state.UID
		}
		demand.Scaling = demand.Scaling || o.opType.movesMembers
	}
	return demand
}

// Track judges the running ops by what is seen.
func (p *Planner) Track() {
	for _, o := range p.ops {
		if o.tracking && !o.finished() {
			o.tracked = true
			o.track()
		}
	}
}

// Finish returns the states that this decision changed.
func (p *Planner) Finish() []record.OpState {
	var changed []record.OpState
	for _, o := range p.ops {
		if o.finished() && o.before != nil && o.before.Status.Phase.Final() {
			continue
		}
		if o.tracking && !o.tracked {
			o.wait(o.state.Waits...)
		}
		o.showControls()
		o.settleWaits()
		if o.before == nil || !draft.Same(o.before, &o.state) {
			changed = append(changed, o.state)
		}
	}
	return changed
}

// Edits returns what the Cluster's spec lacks of the edit that we would make for an op.
func (p *Planner) Edits(uid string) []draft.Change {
	for _, o := range p.ops {
		if o.state.UID == uid && o.opType != nil && o.opType.edit != nil && p.l != nil {
			return o.opType.edit(o)
		}
	}
	return nil
}

func (o *op) phase() opsv1.OpsPhase { return o.state.Status.Phase }

func (o *op) finished() bool { return o.phase().Final() }

func (o *op) pending() bool { return o.phase() == "" || o.phase() == opsv1.OpsPending }

func (o *op) cancelling() bool { return o.phase() == opsv1.OpsCancelling }

func (o *op) wait(waits ...record.Wait) { o.waits = append(o.waits, waits...) }

// try takes a step on the op's behalf.
func (o *op) try(step record.Step) {
	step.Op = o.state.UID
	o.wait(o.d.Try(step)...)
}

func (o *op) note(key, value string) {
	if o.state.Notes == nil {
		o.state.Notes = map[string]string{}
	}
	o.state.Notes[key] = value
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

// each calls fn for every entry of a request whose component the Cluster has.
func each[T any](o *op, entries []T, name func(T) string, fn func(*layout.Component, T)) {
	for _, entry := range entries {
		if c := o.l.Component(name(entry)); c != nil {
			fn(c, entry)
		}
	}
}
