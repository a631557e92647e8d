// Package layout resolves a Cluster's spec against its definitions, and sorts
// its pods and claims into components. Both planners work from it.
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
	Topology *appsv1.Topology
	Groups   []*Group
	// Strays are components that have left the spec and still have something.
	Strays []*Component
	// Problem is set when the Cluster as a whole cannot be run as written.
	Problem error
	// Current is the layout under the current definitions, if this one was resolved with earlier ones.
	Current *Layout
	// Defaults writes what was resolved back into the spec.
	Defaults []draft.Change
	// Phase is read from the Cluster's status. The workload planner replaces it with its own.
	Phase appsv1.ClusterPhase
}

// Group is an entry of componentSpecs or of shardings: what an op calls a component.
type Group struct {
	Name string
	// Path is the JSON pointer of Spec in the Cluster.
	Path string
	Spec *appsv1.ClusterComponentSpec
	// Sharding and ShardingPath are set for a sharding, and ShardingDef if it has one.
	Sharding     *appsv1.ClusterSharding
	ShardingPath string
	ShardingDef  *appsv1.ShardingDefinition

	Resolution
	// Problem is set when the group cannot be run as written.
	Problem error
	// Components holds one component, or the shards by name.
	Components []*Component
	Phase      appsv1.ComponentPhase
}

// Component is one set of pods.
type Component struct {
	// Group is nil in a stray.
	Group    *Group
	Name     string
	Workload string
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
}

// Resolve lays out the view's Cluster, or returns nil if it has no readable one.
func Resolve(v *view.View) *Layout {
	cluster := record.As[appsv1.Cluster](v.Cluster())
	if cluster == nil {
		return nil
	}
	l := &Layout{View: v, Object: v.Cluster(), Cluster: cluster, Phase: cluster.Status.Phase}
	for i := range cluster.Spec.ComponentSpecs {
		spec := &cluster.Spec.ComponentSpecs[i]
		l.add(&Group{Name: spec.Name, Path: fmt.Sprintf("/spec/componentSpecs/%d", i), Spec: spec, Phase: cluster.Status.Components[spec.Name].Phase})
	}
	for i := range cluster.Spec.Shardings {
		s, path := &cluster.Spec.Shardings[i], fmt.Sprintf("/spec/shardings/%d", i)
		l.add(&Group{Name: s.Name, Path: path + "/template", Spec: &s.Template, Sharding: s, ShardingPath: path, Phase: cluster.Status.Shardings[s.Name].Phase})
	}
	l.Problem = cmp.Or(l.Problem, l.resolveTopology())
	for _, g := range l.Groups {
		g.Problem = l.resolveGroup(g)
		g.Problem = cmp.Or(g.Problem, l.addComponents(g))
	}
	l.sortObjects()
	return l
}

func (l *Layout) add(g *Group) {
	if l.Group(g.Name) != nil {
		l.Problem = fmt.Errorf("the spec names component %s twice", g.Name)
	}
	l.Groups = append(l.Groups, g)
}

// Group returns the component or sharding of that name, or nil.
func (l *Layout) Group(name string) *Group {
	for _, g := range l.Groups {
		if g.Name == name {
			return g
		}
	}
	return nil
}

// Components returns the components and shards of every group.
func (l *Layout) Components() []*Component {
	var all []*Component
	for _, g := range l.Groups {
		all = append(all, g.Components...)
	}
	return all
}

// Deleting reports whether the Cluster is on its way out. One that
// DoNotTerminate holds goes on as before.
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
func (l *Layout) Domain(c *Component) string {
	return fmt.Sprintf("%s.%s.svc.%s", apis.HeadlessServiceName(c.Workload), l.Cluster.Namespace, cmp.Or(l.View.Epoch.ClusterDomain, "cluster.local"))
}

func (l *Layout) addComponents(g *Group) (err error) {
	names := []string{g.Name}
	if g.Sharding != nil {
		if names, err = l.shardNames(g); err != nil {
			return err
		}
	}
	kept := 0
	for _, name := range names {
		c := &Component{Group: g, Name: name, Workload: apis.WorkloadName(l.Cluster.Name, name)}
		if g.Sharding != nil {
			if c.Surplus = kept >= int(g.Sharding.Shards) || l.Memory()[name].Shard == record.StandingLeft; !c.Surplus {
				kept++
			}
		}
		var problem error
		c.Instances, problem = Instances(c.Workload, g.Spec.Replicas, g.Spec.Instances, g.Spec.OfflineInstances)
		err = cmp.Or(err, problem)
		g.Components = append(g.Components, c)
	}
	return err
}

// maxNameLength bounds a pod's name, which is also its host name and a label's value.
const maxNameLength = 63

// Instances returns the pods that a spec yields, if Kubernetes would accept their names.
func Instances(workload string, replicas int32, templates []appsv1.InstanceTemplate, offline []string) ([]apis.Instance, error) {
	instances, err := apis.Instances(workload, replicas, templates, offline)
	for _, instance := range instances {
		err = cmp.Or(err, CheckName("pod", instance.Name))
	}
	return instances, err
}

// CheckName refuses a derived name that is too long for Kubernetes.
func CheckName(kind, name string) error {
	if len(name) > maxNameLength {
		return fmt.Errorf("the %s name %s would have %d characters, and the limit is %d", kind, name, len(name), maxNameLength)
	}
	return nil
}

func (l *Layout) sortObjects() {
	byName := map[string]*Component{}
	for _, c := range l.Components() {
		byName[c.Name] = c
	}
	owner := func(name string) *Component {
		if byName[name] == nil {
			byName[name] = &Component{Name: name, Workload: apis.WorkloadName(l.Cluster.Name, name)}
			l.Strays = append(l.Strays, byName[name])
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
			c := owner(name)
			c.Pods = append(c.Pods, MainFirst(pod, cmp.Or(c.Group, &Group{}).Def))
		}
	}
	for _, claim := range l.View.All(record.KindClaim) {
		if name := claim.Labels[apis.LabelComponent]; name != "" && PodOfClaim(claim) != "" {
			c := owner(name)
			c.Claims = append(c.Claims, claim)
		}
	}
	slices.SortFunc(l.Strays, func(a, b *Component) int { return cmp.Compare(a.Name, b.Name) })
	for _, c := range l.Components() {
		c.Roles = l.roles(c)
	}
}

// roles come from the definition or, for a file without one, from what shows them.
func (l *Layout) roles(c *Component) (names []string) {
	if def := c.Group.Def; def != nil {
		roles := slices.Clone(def.Spec.Roles)
		slices.SortStableFunc(roles, func(a, b appsv1.ReplicaRole) int { return cmp.Compare(b.UpdatePriority, a.UpdatePriority) })
		for _, role := range roles {
			names = append(names, role.Name)
		}
		return names
	}
	if set := l.View.Get(record.KindInstanceSet, c.Workload); set != nil && len(set.Workload.Roles) > 0 {
		return set.Workload.Roles
	}
	for _, pod := range c.Pods {
		switch role := Role(pod); {
		case role == "" || slices.Contains(names, role):
		case role == "leader" || role == "primary" || role == "master":
			names = slices.Insert(names, 0, role)
		default:
			names = append(names, role)
		}
	}
	return names
}
