// Package workload turns a Cluster's spec into pods, claims and Services.
//
// It runs in standalone mode only. It knows nothing of ops but their UIDs: an
// op edits the spec, and this planner's steps and waits then become that op's.
// It is not a supported API.
package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// Planner plans one decision's work on one Cluster.
type Planner struct {
	d *draft.Draft
	l *layout.Layout
	// components holds the layout's components, strays included, by name.
	components map[string]*component
	// waits are the Cluster's own. A component keeps its own.
	waits, serviceWaits []record.Wait
	propagation         metav1.DeletionPropagation
}

// Demand is what the running ops ask of one group.
type Demand struct {
	// Op is the UID of the op that the group's steps serve, if any.
	Op string
	// Scaling says that a horizontal scaling is under way.
	Scaling bool
	// Removes reports whether an op asks for the removal of a member or, with an empty name, of the shard.
	Removes func(c *layout.Component, member string) bool
	Gate    control.Gate
}

// component is a layout's component with what this planner knows of it.
type component struct {
	*layout.Component
	p      *Planner
	d      *draft.Draft
	demand Demand
	memory record.ComponentMemory
	// forgotten drops the memory of a component that has nothing left.
	forgotten bool
	// blueprints is keyed by instance template.
	blueprints map[string]*blueprint
	agent      *agent
	supplies   []supply
	// volumeWaits concern claims that should grow, and hold up nothing else.
	waits, volumeWaits []record.Wait
	// heldRemovals are the removals that lack approval. An op waits for them only if they are in its way.
	heldRemovals []record.Wait
	owed         []string
	// losingRole says that a pod has reported no role, and still has the label.
	losingRole bool
	// founding says that the component has yet to have a database.
	founding bool
}

// New takes stock, and sets the layout's phases and problems. It takes no step.
func New(d *draft.Draft, l *layout.Layout) *Planner {
	p := &Planner{d: d, l: l, components: map[string]*component{}}
	l.Problem = cmp.Or(l.Problem, unsupportedCluster(l.Cluster))
	for _, c := range slices.Concat(l.Components(), l.Strays) {
		p.components[c.Name] = &component{Component: c, p: p, d: d, blueprints: map[string]*blueprint{}}
		p.components[c.Name].recall()
	}
	for _, g := range l.Groups {
		if g.Problem = cmp.Or(l.Problem, g.Problem); g.Problem == nil {
			g.Problem = cmp.Or(Unsupported(g), p.prepare(g))
		}
	}
	p.notePropagation()
	p.setPhases()
	return p
}

func (p *Planner) prepare(g *layout.Group) error {
	for _, c := range p.of(g) {
		if err := c.drawBlueprints(); err != nil {
			return err
		}
		if err := c.takeAttendance(); err != nil {
			return err
		}
		c.noteFounding()
		c.recallRepairs()
	}
	return nil
}

func (p *Planner) of(g *layout.Group) []*component {
	components := make([]*component, len(g.Components))
	for i, c := range g.Components {
		components[i] = p.components[c.Name]
	}
	return components
}

// Act takes the steps that bring the Cluster closer to its spec.
func (p *Planner) Act(demand func(*layout.Group) Demand) {
	if p.l.Deleting() {
		p.terminate()
		return
	}
	if !p.writeBack() {
		return
	}
	p.adoptOrphans()
	for _, g := range p.l.Groups {
		for _, c := range p.of(g) {
			c.demand = demand(g)
			c.closeGate()
			c.releaseShard()
			c.act()
		}
	}
	if p.l.Problem != nil {
		p.waits = append(p.waits, p.mismatch(p.l.Problem.Error()))
		return
	}
	for _, stray := range p.l.Strays {
		if c := p.components[stray.Name]; c.mayDismantleStray() {
			c.dismantle("its component has left the spec")
		}
	}
	p.planServices(demand)
}

func (c *component) act() {
	switch {
	case c.Group.Problem != nil:
		c.wait(c.p.mismatch(fmt.Sprintf("component %s cannot be run as written: %v", c.Group.Name, c.Group.Problem)))
	case c.heldFromShutdown():
		c.labelRoles()
		c.repair()
	case c.memory.Shard == record.StandingLeft && !c.Group.Spec.Stop:
		c.dismantle("its shard was removed")
	case c.Group.Spec.Stop:
		c.stop()
		c.growClaims()
	default:
		relabelled := c.labelRoles()
		c.vetClaims()
		usable := c.supply()
		if usable {
			c.createPods()
		}
		c.growClaims()
		c.unmarkClaims()
		c.labelPods()
		c.endFounding()
		// What follows picks pods by role, and would pick by the old labels.
		if !relabelled {
			c.joinMembers()
			c.removeMembers()
			if c.supplied() {
				c.roll()
			}
			c.provisionAccounts()
			c.settleShard()
		}
		if usable {
			c.repair()
		}
		c.diagnosePods()
	}
}

// writeBack puts the finalizer and what was resolved on the Cluster, and
// reports whether the rest of the work can go ahead in this decision.
func (p *Planner) writeBack() bool {
	o, changes := p.l.Object, p.l.Defaults
	held := slices.Contains(o.Finalizers, apis.FinalizerCluster)
	if !held {
		if o.Terminating() {
			return false
		}
		changes = append(changes, draft.Change{Path: "/metadata/finalizers", Value: append(slices.Clone(o.Finalizers), apis.FinalizerCluster)})
	}
	if def := p.l.Cluster.Spec.ClusterDef; def != "" && o.Labels[apis.LabelClusterDefinition] != def {
		changes = append(changes, draft.MapEntries("/metadata/labels", o.Labels, apis.LabelClusterDefinition, def)...)
	}
	if len(changes) == 0 {
		return true
	}
	failing := p.d.Try(draft.Edit(o, changes, "hold the Cluster and record what its spec resolves to"))
	p.waits = append(p.waits, failing...)
	return held && failing != nil
}

func (p *Planner) mismatch(detail string) record.Wait {
	return diagnose.About(p.l.Object, record.ReasonSpecMismatch, p.d.Now, detail,
		fmt.Sprintf("continues once the spec or its definitions are corrected: kubectl edit cluster -n %s %s", p.l.Object.Namespace, p.l.Object.Name))
}

func (c *component) try(step record.Step) {
	step.Op = c.demand.Op
	c.wait(c.d.Try(step)...)
}

func (c *component) wait(waits ...record.Wait) { c.waits = append(c.waits, waits...) }

func (c *component) diagnosePods() {
	for _, pod := range c.Pods {
		if pod.Terminating() || c.Wants(pod.Name) || c.memory.Members[pod.Name] != record.StandingLeft {
			c.wait(diagnose.Pod(c.d, c.Component, pod)...)
		}
	}
	c.wait(c.leaderless()...)
}

// leaderless applies only where leadership can be handed over, and so is known to be one pod's.
func (c *component) leaderless() []record.Wait {
	if c.Group.Actions().Switchover == nil || len(c.Pods) < len(c.Instances) {
		return nil
	}
	return diagnose.Leaderless(c.d, c.Component)
}

// Waits returns what holds up a group's pods. With a nil group it returns the Cluster's own.
func (p *Planner) Waits(g *layout.Group) []record.Wait {
	waits := slices.Clone(p.waits)
	if g == nil {
		return waits
	}
	for _, c := range p.of(g) {
		waits = append(waits, c.waits...)
	}
	if slices.ContainsFunc(waits, func(w record.Wait) bool { return w.Reason == record.ReasonQueued }) {
		for _, earlier := range slices.Concat(p.l.Before(g, provisionOrder), p.l.Before(g, updateOrder)) {
			for _, c := range p.of(earlier) {
				waits = slices.Concat(waits, c.waits, c.heldRemovals)
			}
		}
	}
	return waits
}

// VolumeWaits returns what holds up the growth of a component's claims.
func (p *Planner) VolumeWaits(c *layout.Component) []record.Wait {
	return p.components[c.Name].volumeWaits
}

// Current reports whether a pod that the spec yields needs no replacement.
func (p *Planner) Current(c *layout.Component, pod *record.Object) bool {
	return c.Group.Problem == nil && p.components[c.Name].difference(pod) == same
}

// Standing returns whether the database counts a pod as a member, or with an
// empty name the shard. It is empty once nothing is left of it or owed to it.
func (p *Planner) Standing(c *layout.Component, pod string) record.Standing {
	if pod == "" {
		return p.components[c.Name].memory.Shard
	}
	return p.components[c.Name].memory.Members[pod]
}

// Finish writes the Cluster's status, and returns what the next decision should remember.
// Others are waits of the Cluster that hold up none of its ops.
func (p *Planner) Finish(acted bool, others []record.Wait) record.Memory {
	memory := record.Memory{ClusterUID: p.l.Object.UID, Components: map[string]record.ComponentMemory{}, Waits: p.d.View.Memory.Waits}
	memory.Propagation = p.propagation
	waits := slices.Concat(others, p.waits, p.serviceWaits, p.keptWaits())
	for _, name := range slices.Sorted(maps.Keys(p.components)) {
		c := p.components[name]
		waits = slices.Concat(waits, c.waits, c.heldRemovals, c.volumeWaits)
		if !c.forgotten && c.memory.Members != nil {
			memory.Components[name] = c.memory
		}
	}
	if acted {
		memory.Waits = diagnose.Settle(waits, memory.Waits, p.d.Now)
		if failing := p.writeStatus(memory.Waits); failing != nil {
			memory.Waits = diagnose.Settle(append(waits, failing...), p.d.View.Memory.Waits, p.d.Now)
		}
	}
	return memory
}

// Leaderless reports whether a component's pods all serve and none leads.
func (p *Planner) Leaderless(c *layout.Component) bool {
	return len(p.components[c.Name].leaderless()) > 0
}

// LosingRole reports whether a pod only seems to serve, since its role label is about to go.
func (p *Planner) LosingRole(c *layout.Component) bool { return p.components[c.Name].losingRole }

// HasResources reports whether a pod has, or was made with, the resources that the spec gives it.
func (p *Planner) HasResources(c *layout.Component, pod *record.Object) bool {
	return c.Group.Problem == nil && p.components[c.Name].hasResources(pod)
}
