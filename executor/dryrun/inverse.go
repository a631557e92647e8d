package dryrun

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/ops"
)

// inverses fill in the body of the op that reverses one of each type.
var inverses = map[opsv1.OpsType]func(*past, *opsv1.OpsRequestSpec) error{
	opsv1.TypeVerticalScaling:   (*past).scaleBack,
	opsv1.TypeHorizontalScaling: (*past).restoreMembers,
	opsv1.TypeStop:              (*past).toggleStop,
	opsv1.TypeStart:             (*past).toggleStop,
	opsv1.TypeUpgrade:           (*past).downgrade,
	opsv1.TypeSwitchover:        (*past).switchBack,
	opsv1.TypeExpose:            (*past).toggleServices,
}

var irreversible = map[opsv1.OpsType]string{
	opsv1.TypeVolumeExpansion: "a volume that has grown cannot shrink",
	opsv1.TypeRestart:         "a restart has no inverse: the old pods are gone",
	opsv1.TypeRebuildInstance: "a rebuild has no inverse: the old member is gone",
	opsv1.TypeReconfiguring:   "the log does not hold the parameters' earlier values",
	opsv1.TypeBackup:          "a backup changes nothing in the Cluster; delete the Backup if it is not wanted",
	opsv1.TypeRestore:         "a restore makes a Cluster; delete that if it is not wanted",
}

// specIn returns a component or a sharding's template in one version of the Cluster, with its number of shards.
func specIn(o *record.Object, name string) (appsv1.ClusterComponentSpec, int32) {
	spec := record.As[appsv1.Cluster](o).Spec
	for _, s := range spec.Shardings {
		if s.Name == name {
			return s.Template, s.Shards
		}
	}
	if i := slices.IndexFunc(spec.ComponentSpecs, func(c appsv1.ClusterComponentSpec) bool { return c.Name == name }); i >= 0 {
		return spec.ComponentSpecs[i], 0
	}
	return appsv1.ClusterComponentSpec{}, 0
}

func (p *past) scaleBack(spec *opsv1.OpsRequestSpec) error {
	// Only what the op changed goes back. The rest may change again before the inverse starts.
	p.filled.Resources = map[string]corev1.ResourceRequirements{}
	for _, s := range p.spec.VerticalScaling {
		was, _ := specIn(p.before, s.ComponentName)
		is, _ := specIn(p.after, s.ComponentName)
		back := opsv1.VerticalScaling{ComponentName: s.ComponentName}
		if !layout.EmptyResources(s.ResourceRequirements) {
			p.filled.Resources[s.ComponentName] = is.Resources
			if back.ResourceRequirements = was.Resources; layout.EmptyResources(was.Resources) {
				return refuse("component %s had no resources before, and no op can remove them; edit the Cluster", s.ComponentName)
			}
		}
		for _, t := range s.Instances {
			own := func(spec *appsv1.ClusterComponentSpec) corev1.ResourceRequirements {
				return ptr.Deref((&layout.Component{Spec: spec}).Template(t.Name).Resources, corev1.ResourceRequirements{})
			}
			p.filled.Resources[apis.ResourceOwner(s.ComponentName, t.Name)] = own(&is)
			back.Instances = append(back.Instances, opsv1.InstanceResources{Name: t.Name, ResourceRequirements: own(&was)})
		}
		spec.VerticalScaling = append(spec.VerticalScaling, back)
	}
	return nil
}

// restoreMembers swaps the two sides of a scaling.
func (p *past) restoreMembers(spec *opsv1.OpsRequestSpec) error {
	for _, s := range p.spec.HorizontalScaling {
		was, shards := specIn(p.before, s.ComponentName)
		back := opsv1.HorizontalScaling{ComponentName: s.ComponentName}
		if s.Shards != nil {
			if back.Shards = &shards; *s.Shards < shards {
				return refuse("it removed shards of %s, with their claims; a scaling can add empty ones", s.ComponentName)
			}
		} else if err := p.checkClaimsRemain(s.ComponentName, &was); err != nil {
			return err
		}
		if in := s.ScaleIn; in != nil {
			back.ScaleOut = &opsv1.ScaleOut{ReplicaChanges: in.ReplicaChanges, Instances: in.Instances, OfflineInstancesToOnline: in.OnlineInstancesToOffline}
		}
		if out := s.ScaleOut; out != nil {
			back.ScaleIn = &opsv1.ScaleIn{ReplicaChanges: out.ReplicaChanges, Instances: slices.Clone(out.Instances), OnlineInstancesToOffline: out.OfflineInstancesToOnline}
			for _, t := range out.NewInstances {
				back.ScaleIn.Instances = append(back.ScaleIn.Instances, opsv1.InstanceReplicas{Name: t.Name, ReplicaChanges: t.ReplicaCount()})
			}
		}
		spec.HorizontalScaling = append(spec.HorizontalScaling, back)
	}
	return nil
}

// checkClaimsRemain refuses to bring back a member whose data is gone.
func (p *past) checkClaimsRemain(name string, was *appsv1.ClusterComponentSpec) error {
	c := p.now.Component(name)
	if c == nil {
		return refuse("a later change conflicts: the Cluster no longer has component %s", name)
	}
	for _, its := range c.InstanceSets {
		instances, _ := layout.Instances(its.Workload, was.Replicas, was.Instances, was.OfflineInstances) // It ran with this spec.
		for _, instance := range instances {
			for _, template := range (&layout.Component{Spec: was}).ClaimTemplates(instance.Template) {
				name := apis.ClaimName(template.Name, instance.Name)
				if claim := p.now.View.Get(record.KindClaim, name); !its.Wants(instance.Name) && (claim == nil || claim.Terminating() || claim.Created.After(p.after.Seen)) {
					return refuse("the claim %s was deleted, and its data with it; a scale-out can add an empty member", name)
				}
			}
		}
	}
	return nil
}

func (p *past) toggleStop(spec *opsv1.OpsRequestSpec) error {
	var changed []opsv1.ComponentOps
	for _, c := range p.now.Components {
		was, _ := specIn(p.before, c.Name)
		if is, _ := specIn(p.after, c.Name); was.Stop != is.Stop {
			changed = append(changed, opsv1.ComponentOps{ComponentName: c.Name})
		}
	}
	switch {
	// An empty list would mean every component.
	case len(changed) == 0:
		return refuse("it stopped or started no component that the Cluster still has")
	case p.spec.Type == opsv1.TypeStop:
		spec.Type, spec.Start = opsv1.TypeStart, changed
	default:
		spec.Type, spec.Stop = opsv1.TypeStop, changed
	}
	return nil
}

func (p *past) downgrade(spec *opsv1.OpsRequestSpec) error {
	spec.Upgrade = &opsv1.Upgrade{}
	for _, u := range ptr.Deref(p.spec.Upgrade, opsv1.Upgrade{}).Components {
		was, _ := specIn(p.before, u.ComponentName)
		if was.ServiceVersion == "" {
			return refuse("component %s named no version before, and an empty one means the newest", u.ComponentName)
		}
		spec.Upgrade.Components = append(spec.Upgrade.Components, opsv1.UpgradeComponent{ComponentName: u.ComponentName, ComponentDefinitionName: &was.ComponentDef, ServiceVersion: &was.ServiceVersion})
	}
	return nil
}

func (p *past) switchBack(spec *opsv1.OpsRequestSpec) error {
	if p.row.Phase != opsv1.OpsSucceed {
		return refuse("it ended %s, so the role is not known to have moved", p.row.Phase)
	}
	for _, s := range ops.Switchovers(p.spec, p.state) {
		components := p.now.InstanceSets()
		i := slices.IndexFunc(components, func(its *layout.InstanceSet) bool { return its.Wants(s.InstanceName) && len(its.Roles) > 0 })
		if i < 0 {
			return refuse("a later change conflicts: %s is no longer a member", s.InstanceName)
		}
		its := components[i]
		role := cmp.Or(p.state.Notes["role/"+s.InstanceName], its.Roles[0])
		holder := slices.IndexFunc(its.Pods, func(pod *record.Object) bool {
			return layout.Role(pod) == role && pod.Name != s.InstanceName && cmp.Or(s.CandidateName, pod.Name) == pod.Name
		})
		if holder < 0 {
			return refuse("a later change conflicts: the role %s is no longer with %s", role, cmp.Or(s.CandidateName, "another pod than "+s.InstanceName))
		}
		s.InstanceName, s.CandidateName = its.Pods[holder].Name, s.InstanceName
		if role == its.Roles[0] && len(p.spec.Switchover) == 1 {
			p.filled.Leader = s.InstanceName
		}
		spec.Switchover = append(spec.Switchover, s)
	}
	return nil
}

func (p *past) toggleServices(spec *opsv1.OpsRequestSpec) error {
	was := record.As[appsv1.Cluster](p.before).Spec.Services
	for _, e := range p.spec.Expose {
		back := opsv1.Expose{ComponentName: e.ComponentName, Switch: opsv1.ExposeDisable}
		if e.Switch == opsv1.ExposeDisable {
			back.Switch = opsv1.ExposeEnable
		}
		for _, s := range e.Services {
			name := strings.TrimPrefix(e.ComponentName+"-"+s.Name, "-")
			switch i := slices.IndexFunc(was, func(old appsv1.ClusterService) bool { return old.Name == name }); {
			case e.Switch == opsv1.ExposeEnable && i < 0:
				back.Services = append(back.Services, opsv1.OpsService{Name: s.Name})
			case e.Switch == opsv1.ExposeDisable && i >= 0:
				old := was[i]
				back.Services = append(back.Services, opsv1.OpsService{Name: s.Name, Annotations: old.Annotations, RoleSelector: old.RoleSelector,
					Ports: old.Spec.Ports, PodSelector: old.Spec.Selector, ServiceType: old.Spec.Type, IPFamilies: old.Spec.IPFamilies, IPFamilyPolicy: old.Spec.IPFamilyPolicy})
			}
		}
		if len(back.Services) > 0 {
			spec.Expose = append(spec.Expose, back)
		}
	}
	return nil
}
