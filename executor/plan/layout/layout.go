// Package layout resolves a Cluster's spec against its definitions, and sorts
// its pods and claims into instance sets. Both planners work from it.
// It is not a supported API.
package layout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

// Layout is what a Cluster's spec asks for, beside what exists.
type Layout struct {
	View    *view.View
	Object  *record.Object
	Cluster *appsv1.Cluster
	// Topology is nil without a ClusterDefinition.
	Topology   *appsv1.Topology
	Components []*Component
	// Orphans belong to components that have left the spec, and still have something.
	Orphans []*InstanceSet
	// Problem is set when the Cluster as a whole cannot be run as written.
	Problem error
	// Current is the layout under the current definitions, if this one was resolved with earlier ones.
	Current *Layout
	// Defaults writes what was resolved back into the spec.
	Defaults []draft.Change
	// Phase is read from the Cluster's status. The workload planner replaces it with its own.
	Phase appsv1.ClusterPhase
}

// Component is an entry of componentSpecs or of shardings.
type Component struct {
	Name string
	// Path is the JSON pointer of Spec in the Cluster.
	Path string
	Spec *appsv1.ClusterComponentSpec
	// Sharding and ShardingPath are set for a sharding, and ShardingDef if it has one.
	Sharding     *appsv1.ClusterSharding
	ShardingPath string
	ShardingDef  *appsv1.ShardingDefinition
	// ShardTemplate is set in the Component of a shard that has one. That is a copy, with the template laid over its Spec.
	ShardTemplate *appsv1.ShardTemplate

	Resolution
	// Problem is set when the component cannot be run as written.
	Problem error
	// InstanceSets holds one, or one for each shard, by name.
	InstanceSets []*InstanceSet
	Phase        appsv1.ComponentPhase
}

// InstanceSet is the pods and claims of one component or shard.
type InstanceSet struct {
	// Component is nil in an orphan.
	Component *Component
	Name      string
	Workload  string
	// Surplus marks a shard that the sharding no longer asks for.
	Surplus bool
	// Instances are the pods that the spec yields. Pods and Claims are those that exist.
	Instances []apis.Instance
	Pods      []*record.Object
	Claims    []*record.Object
	// Roles are the declared roles, highest priority first.
	Roles []string
	// Vars go to each action, since a pod's own copies are as old as the pod. The workload planner sets them.
	Vars map[string]string
	// HandOverVars, if set, replace them for a switchover.
	HandOverVars map[string]string

	// assigned is what Instances started from, under flatInstanceOrdinal.
	assigned apis.Assignment
}

// Resolve lays out the view's Cluster, or returns nil if it has no readable one.
func Resolve(v *view.View) *Layout {
	cluster := record.As[appsv1.Cluster](v.Cluster())
	if cluster == nil {
		return nil
	}
	l := &Layout{View: v, Object: v.Cluster(), Cluster: cluster, Phase: cluster.Status.Phase}
	for _, c := range ComponentsOf(cluster) {
		if l.Component(c.Name) != nil {
			l.Problem = fmt.Errorf("the spec names component %s twice", c.Name)
		}
		l.Components = append(l.Components, c)
	}
	l.Problem = cmp.Or(l.Problem, l.resolveTopology())
	for _, c := range l.Components {
		c.Problem = l.resolveComponent(c)
		// Without the ComponentVersions no images are known, but the roles, actions and limits still are.
		if c.Def == nil && !v.Knows(record.KindComponentVersion) {
			c.Def = l.namedDefinition(c)
		}
		c.Problem = cmp.Or(c.Problem, l.addInstanceSets(c))
	}
	l.sortObjects()
	l.nameInstances()
	return l
}

// ComponentsOf returns a Cluster's components and shardings as its spec has them, with nothing resolved.
func ComponentsOf(cluster *appsv1.Cluster) (all []*Component) {
	for i := range cluster.Spec.ComponentSpecs {
		spec, path := &cluster.Spec.ComponentSpecs[i], fmt.Sprintf("/spec/componentSpecs/%d", i)
		all = append(all, &Component{Name: spec.Name, Path: path, Spec: spec, Phase: cluster.Status.Components[spec.Name].Phase})
	}
	for i := range cluster.Spec.Shardings {
		s, path := &cluster.Spec.Shardings[i], fmt.Sprintf("/spec/shardings/%d", i)
		all = append(all, &Component{
			Name: s.Name, Path: path + "/template", Spec: &s.Template, Phase: cluster.Status.Shardings[s.Name].Phase,
			Sharding: s, ShardingPath: path,
		})
	}
	return all
}

// Component returns the component or sharding of that name, or nil.
func (l *Layout) Component(name string) *Component {
	for _, c := range l.Components {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// InstanceSets returns those of every component and shard.
func (l *Layout) InstanceSets() []*InstanceSet {
	var all []*InstanceSet
	for _, c := range l.Components {
		all = append(all, c.InstanceSets...)
	}
	return all
}

// Deleting reports whether the Cluster is on its way out. One that
// DoNotTerminate keeps goes on as before.
func (l *Layout) Deleting() bool {
	return l.Object.Terminating() && l.Cluster.Spec.TerminationPolicy != appsv1.DoNotTerminate
}

// Memory returns what the last decision remembered of this very Cluster's components.
func (l *Layout) Memory() map[string]record.ComponentMemory {
	if l.View.Memory.ClusterUID != l.Object.UID {
		return nil
	}
	return l.View.Memory.Components
}

// Domain returns what follows a pod's name in its FQDN.
func (l *Layout) Domain(its *InstanceSet) string {
	clusterDomain := cmp.Or(l.View.Epoch.ClusterDomain, "cluster.local")
	return fmt.Sprintf("%s.%s.svc.%s", apis.HeadlessServiceName(its.Workload), l.Cluster.Namespace, clusterDomain)
}

func (l *Layout) addInstanceSets(c *Component) (err error) {
	names := []string{c.Name}
	if c.Sharding != nil {
		if names, err = l.shardNames(c); err != nil {
			return err
		}
	}
	for _, name := range names {
		c.InstanceSets = append(c.InstanceSets, &InstanceSet{Component: c, Name: name, Workload: apis.WorkloadName(l.Cluster.Name, name)})
	}
	if c.Sharding != nil {
		return l.placeShards(c)
	}
	return nil
}

func (l *Layout) sortObjects() {
	byName := map[string]*InstanceSet{}
	for _, its := range l.InstanceSets() {
		byName[its.Name] = its
	}
	owner := func(name string) *InstanceSet {
		if byName[name] == nil {
			byName[name] = &InstanceSet{Name: name, Workload: apis.WorkloadName(l.Cluster.Name, name)}
			l.Orphans = append(l.Orphans, byName[name])
		}
		return byName[name]
	}
	for name := range l.Memory() {
		owner(name)
	}
	// Backup jobs and the like carry a component's labels too, but not its names.
	for _, pod := range l.View.All(record.KindPod) {
		name := pod.Labels[apis.LabelComponent]
		if _, ok := apis.ParseInstance(apis.WorkloadName(l.Cluster.Name, name), pod.Name); ok {
			its := owner(name)
			its.Pods = append(its.Pods, MainFirst(pod, cmp.Or(its.Component, &Component{}).Def))
		}
	}
	for _, claim := range l.View.All(record.KindClaim) {
		if name := claim.Labels[apis.LabelComponent]; name != "" && PodOfClaim(claim) != "" {
			its := owner(name)
			its.Claims = append(its.Claims, claim)
		}
	}
	slices.SortFunc(l.Orphans, func(a, b *InstanceSet) int { return cmp.Compare(a.Name, b.Name) })
	for _, its := range l.InstanceSets() {
		its.Roles = l.roles(its)
	}
}

// roles come from the definition or, for a file without one, from what shows them.
func (l *Layout) roles(its *InstanceSet) (names []string) {
	if def := its.Component.Def; def != nil {
		return RolesOf(def)
	}
	if set := l.View.Get(record.KindInstanceSet, its.Workload); set != nil && len(set.Workload.Roles) > 0 {
		return set.Workload.Roles
	}
	for _, pod := range its.Pods {
		switch role := Role(pod); {
		case role == "" || slices.Contains(names, role):
		case NamesLeader(role):
			names = slices.Insert(names, 0, role)
		default:
			names = append(names, role)
		}
	}
	return names
}

// NamesLeader reports whether a role has one of the names that databases give their leader.
func NamesLeader(role string) bool { return role == "leader" || role == "primary" || role == "master" }

// RolesOf returns the roles that a definition declares, highest priority first.
func RolesOf(def *appsv1.ComponentDefinition) (names []string) {
	highestFirst := func(a, b appsv1.ReplicaRole) int { return cmp.Compare(b.UpdatePriority, a.UpdatePriority) }
	for _, role := range slices.SortedStableFunc(slices.Values(def.Spec.Roles), highestFirst) {
		names = append(names, role.Name)
	}
	return names
}
