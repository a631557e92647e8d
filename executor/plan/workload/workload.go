// Package workload turns a Cluster's spec into pods, claims and Services.
//
// That is in standalone mode. In operate mode it only rolls the pods: see held.go.
// It knows nothing of ops but their UIDs: an op edits the spec, and this
// planner's steps and waits then become that op's.
//
// Start at instanceSet.act, which takes one component through each job in turn. By job, the files are:
//
//   - what a pod should be: pod_template, manifests, affinity, agent, agent_actions, settings, limits
//   - what it mounts: resources, vars, files, files_managed, files_tools, parameters
//   - access to it, and its own: accounts, account_changes, sources, tls, rights, services, headless
//   - who is a member: members, founders, create, load, scale_in, claims, shards, roles
//   - lifecycle actions: calls, post_provision, pre_terminate, switchover, finished
//   - replacing pods: roll, quorum, trial, brakes, gate, resize, repair, held, held_pods
//   - the Cluster as a whole: phases, available, status, owners, disruption, deletion
//
// It is not a supported API.
package workload

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload/support"
	"github.com/opslog/opslog/executor/plan/workload/vars"
)

// Planner plans one decision's work on one Cluster.
type Planner struct {
	d *draft.Draft
	l *layout.Layout
	// instanceSets holds those of the layout, orphans included, by name.
	instanceSets map[string]*instanceSet
	// waits are the Cluster's own. A component keeps its own.
	waits, serviceWaits []record.Wait
	// guardWaits concern the budgets and the anchor, and hold up no op.
	guardWaits  []record.Wait
	propagation metav1.DeletionPropagation
}

// Demand is what the running ops ask of one component.
type Demand struct {
	// Op is the UID of the op that the component's steps serve, if any.
	Op string
	// Scaling says that a horizontal scaling is under way.
	Scaling bool
	// Removes reports whether an op asks for the removal of a member or, with an empty name, of the shard.
	Removes func(its *layout.InstanceSet, member string) bool
	Gate    control.Gate
	Held    HeldDemand
	// Nodes holds the pods that are to be made on a named node.
	Nodes []Placement
	// Emptied holds the members whose claims a rebuild in place has given up.
	Emptied []record.Emptied
}

// Placement asks for a pod on a node.
type Placement struct{ Pod, Node string }

// instanceSet is one of the layout's, with what this planner knows of it.
type instanceSet struct {
	*layout.InstanceSet
	p      *Planner
	d      *draft.Draft
	demand Demand
	memory record.ComponentMemory
	// held is set where KubeBlocks makes the pods.
	held *heldSet
	// forgotten drops the memory of a component that has nothing left.
	forgotten bool
	// podTemplates is keyed by instance template.
	podTemplates map[string]*podTemplate
	vars         *vars.Resolved
	agent        *agent
	resources    []ownedResource
	// volumeWaits concern claims that should grow, and hold up nothing else.
	waits, volumeWaits []record.Wait
	// blockedRemovals are the removals that lack approval. An op waits for them only if they are in its way.
	blockedRemovals []record.Wait
	pendingRemovals []string
	// losingRole says that a pod has reported no role, and still has the label.
	losingRole bool
	// founding says that the component has yet to have a database.
	founding bool
	// preTerminating says that its teardown waits for an action.
	preTerminating bool
}

// New works out the members, and sets the layout's phases and problems. It takes no step.
func New(d *draft.Draft, l *layout.Layout) *Planner {
	p := &Planner{d: d, l: l, instanceSets: map[string]*instanceSet{}}
	l.Problem = cmp.Or(l.Problem, support.CheckCluster(l))
	for _, its := range slices.Concat(l.InstanceSets(), l.Orphans) {
		p.instanceSets[its.Name] = &instanceSet{InstanceSet: its, p: p, d: d, podTemplates: map[string]*podTemplate{}}
		p.instanceSets[its.Name].recall()
	}
	for _, c := range l.Components {
		if c.Problem = cmp.Or(l.Problem, c.Problem); c.Problem == nil {
			c.Problem = support.CheckComponent(l, c)
		}
		if c.Problem == nil {
			c.Problem = p.prepare(c)
		}
	}
	p.notePropagation()
	p.setPhases()
	return p
}

func (p *Planner) prepare(c *layout.Component) error {
	for _, its := range p.of(c) {
		if err := its.buildPodTemplates(); err != nil {
			return err
		}
		if err := its.syncMembers(); err != nil {
			return err
		}
		its.noteFounding()
		its.syncFinished()
		its.recallRepairs()
	}
	return nil
}

func (p *Planner) of(c *layout.Component) []*instanceSet {
	sets := make([]*instanceSet, len(c.InstanceSets))
	for i, its := range c.InstanceSets {
		sets[i] = p.instanceSets[its.Name]
	}
	return sets
}

// Act takes the steps that bring the Cluster closer to its spec.
func (p *Planner) Act(demand func(*layout.Component) Demand) {
	if p.l.Deleting() {
		p.terminate()
		return
	}
	p.planAnchor()
	if !p.writeBack() {
		return
	}
	p.setOwners()
	for _, c := range p.l.Components {
		for _, its := range p.of(c) {
			its.demand = demand(c)
			its.noteEmptied()
			its.closeGate()
			its.releaseShard()
			its.act()
		}
	}
	if p.l.Problem != nil {
		p.waits = append(p.waits, p.mismatch(wait.SpecInvalid, wait.Facts{"error": p.l.Problem.Error()}))
		return
	}
	for _, orphan := range p.l.Orphans {
		if its := p.instanceSets[orphan.Name]; its.mayTearDownOrphan() {
			its.teardown("its component has left the spec")
		}
	}
	p.dropParameters()
	p.planServices(demand)
	p.planBudgets()
}

func (its *instanceSet) act() {
	switch {
	case its.Component.Problem != nil:
		its.wait(its.p.mismatch(wait.SpecInvalid, wait.Facts{"component": its.Component.Name, "error": its.Component.Problem.Error()}))
	case its.shutdownBlocked():
		its.labelRoles()
		its.repair()
	case its.memory.Shard == record.StandingLeft && !its.Component.Spec.Stop:
		its.teardown("its shard was removed")
	case its.Component.Spec.Stop:
		its.stop()
		its.growClaims()
	default:
		relabelled := its.labelRoles()
		its.vetClaims()
		its.wait(its.vars.Waits...)
		its.noticeLackingTools()
		usable := its.syncResources()
		if usable {
			its.createPods()
		}
		its.growClaims()
		its.unmarkClaims()
		its.labelPods()
		its.endFounding()
		// What follows picks pods by role, and would pick by the old labels.
		if !relabelled {
			its.loadData()
			its.joinMembers()
			its.removeMembers()
			if its.resourcesExist() {
				its.roll()
			}
			its.provision()
			its.settleShard()
		}
		if usable {
			its.repair()
		}
		its.diagnosePods()
	}
}

// writeBack puts the finalizer and what was resolved on the Cluster, and
// reports whether the rest of the work can go ahead in this decision.
func (p *Planner) writeBack() bool {
	o, changes := p.l.Object, p.l.Defaults
	hasFinalizer := slices.Contains(o.Finalizers, apis.FinalizerCluster)
	if !hasFinalizer {
		if o.Terminating() {
			return false
		}
		finalizers := append(slices.Clone(o.Finalizers), apis.FinalizerCluster)
		changes = append(changes, draft.Change{Path: "/metadata/finalizers", Value: finalizers})
	}
	if def := p.l.Cluster.Spec.ClusterDef; def != "" && o.Labels[apis.LabelClusterDefinition] != def {
		changes = append(changes, draft.MapEntries("/metadata/labels", o.Labels, apis.LabelClusterDefinition, def)...)
	}
	if len(changes) == 0 {
		return true
	}
	failing := p.d.Try(draft.Edit(o, changes, "hold the Cluster and record what its spec resolves to"))
	p.waits = append(p.waits, failing...)
	return hasFinalizer && failing != nil
}

// mismatch returns the wait for a spec that has to be corrected.
func (p *Planner) mismatch(cause wait.Cause, facts wait.Facts) record.Wait {
	return cause.On(p.l.Object, p.d.Now, facts)
}

func (p *Planner) try(step record.Step) { p.waits = append(p.waits, p.d.Try(step)...) }

// tryGuard takes a step that protects the pods, and that they can run without.
func (p *Planner) tryGuard(step record.Step) {
	for _, w := range p.d.Try(step) {
		p.guardWaits = append(p.guardWaits, wait.GuardRefused.OnName(step.Target, w.Since, w.Facts, w.Evidence...))
	}
}

func (its *instanceSet) try(step record.Step) {
	step.Op = its.demand.Op
	its.wait(its.d.Try(step)...)
}

func (its *instanceSet) wait(waits ...record.Wait) { its.waits = append(its.waits, waits...) }

func (its *instanceSet) diagnosePods() {
	for _, pod := range its.Pods {
		if pod.Terminating() || its.Wants(pod.Name) || its.memory.Members[pod.Name] != record.StandingLeft {
			its.wait(its.lacksAgentImage(pod)...)
			its.wait(its.withEnding(pod, diagnose.Pod(its.d, its.InstanceSet, pod)...)...)
		}
	}
	its.wait(its.leaderless()...)
}

// leaderless applies only where leadership can be handed over, and so is known to be one pod's.
func (its *instanceSet) leaderless() []record.Wait {
	if its.Component.Actions().Switchover == nil || len(its.Pods) < len(its.Instances) {
		return nil
	}
	return diagnose.Leaderless(its.d, its.InstanceSet)
}

// Waits returns what holds up a component's pods.
func (p *Planner) Waits(c *layout.Component) []record.Wait {
	waits := slices.Clone(p.waits)
	for _, its := range p.of(c) {
		waits = append(waits, its.waits...)
	}
	if slices.ContainsFunc(waits, func(w record.Wait) bool { return w.Reason == record.ReasonQueued }) {
		for _, earlier := range slices.Concat(p.l.Before(c, provisionOrder), p.l.Before(c, updateOrder)) {
			for _, its := range p.of(earlier) {
				waits = slices.Concat(waits, its.waits, its.blockedRemovals)
			}
		}
	}
	return waits
}

// VolumeWaits returns what holds up the growth of a component's claims.
func (p *Planner) VolumeWaits(its *layout.InstanceSet) []record.Wait {
	return p.instanceSets[its.Name].volumeWaits
}

// Current reports whether a pod that the spec yields needs no replacement.
func (p *Planner) Current(its *layout.InstanceSet, pod *record.Object) bool {
	return its.Component.Problem == nil && p.instanceSets[its.Name].difference(pod) == same
}

// MemberState returns whether the database counts a pod as a member, or with an
// empty name the shard. It is empty once nothing is left of it, and its removal is complete.
func (p *Planner) MemberState(its *layout.InstanceSet, pod string) record.Standing {
	if pod == "" {
		return p.instanceSets[its.Name].memory.Shard
	}
	return p.instanceSets[its.Name].memory.Members[pod]
}

// Finish writes the Cluster's status, and returns what the next decision should remember.
// Others are waits of the Cluster that hold up none of its ops.
func (p *Planner) Finish(acted bool, others []record.Wait) record.Memory {
	p.attachExpressions()
	memory := record.Memory{ClusterUID: p.l.Object.UID, Components: map[string]record.ComponentMemory{}, Waits: p.d.View.Memory.Waits}
	memory.Propagation, memory.Shown = p.propagation, p.d.Shown()
	waits := slices.Concat(others, p.waits, p.serviceWaits, p.guardWaits, p.keptWaits())
	for _, name := range slices.Sorted(maps.Keys(p.instanceSets)) {
		its := p.instanceSets[name]
		waits = slices.Concat(waits, its.waits, its.blockedRemovals, its.volumeWaits)
		if !its.forgotten && its.memory.Members != nil {
			memory.Components[name] = its.memory
		}
	}
	if acted {
		memory.Waits = diagnose.Settle(p.d, waits, memory.Waits)
		if failing := p.writeStatus(memory.Waits); failing != nil {
			memory.Waits = diagnose.Settle(p.d, append(waits, failing...), p.d.View.Memory.Waits)
		}
	}
	return memory
}

// Leaderless reports whether a component's pods all serve and none leads.
func (p *Planner) Leaderless(its *layout.InstanceSet) bool {
	return len(p.instanceSets[its.Name].leaderless()) > 0
}

// LosingRole reports whether a pod only seems to serve, since its role label is about to go.
func (p *Planner) LosingRole(its *layout.InstanceSet) bool {
	return p.instanceSets[its.Name].losingRole
}

// HasResources reports whether a pod has, or was made with, the resources that the spec gives it.
func (p *Planner) HasResources(its *layout.InstanceSet, pod *record.Object) bool {
	return its.Component.Problem == nil && p.instanceSets[its.Name].hasResources(pod)
}

// deleteAll deletes objects, and reports whether any is still there.
func (its *instanceSet) deleteAll(objects []*record.Object, why string) (remain bool) {
	for _, o := range objects[:min(len(objects), stepsAtOnce)] {
		if o.Terminating() {
			its.wait(diagnose.Going(its.d.View, o)...)
		} else {
			its.try(draft.Delete(o, why))
		}
	}
	return len(objects) > 0
}
