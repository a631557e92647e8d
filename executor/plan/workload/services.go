package workload

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// service is a Service that the spec yields.
type service struct {
	name                string
	labels, annotations map[string]string
	spec                corev1.ServiceSpec
	// optional names the annotations to remove if it no longer has them.
	optional []string
	// op is the UID of the op that it serves, if any.
	op string
}

// planServices makes, updates and deletes Services. A failure holds up no pod.
func (p *Planner) planServices(demand func(*layout.Component) Demand) {
	var wanted []service
	allResolved := true
	for _, c := range p.l.Components {
		if allResolved = allResolved && c.Problem == nil; c.Problem != nil {
			continue
		}
		for _, its := range p.of(c) {
			if !its.forgotten {
				wanted = append(wanted, its.services()...)
			}
		}
	}
	for _, s := range p.l.Cluster.Spec.Services {
		wanted = append(wanted, p.clusterService(s, demand))
	}
	names := map[string]bool{}
	for _, s := range wanted {
		if names[s.name] {
			p.serviceWaits = append(p.serviceWaits, p.mismatch(wait.ServiceTwice, wait.Facts{"service": s.name}))
			continue
		}
		names[s.name] = true
		p.applyService(s)
	}
	for _, o := range p.d.View.All(record.KindService) {
		// A component with a problem yields no names, and its Services must not go for that.
		ofCluster := o.Labels[apis.LabelComponent] == "" && o.Labels[apis.LabelWorkloadInstance] == ""
		judged := allResolved || ofCluster
		surplus := judged && !names[o.Name]
		ours := o.Annotations[annotationApplied] != ""
		if surplus && ours && !p.ofBlockedOrphan(o) && !o.Terminating() {
			p.serviceWaits = append(p.serviceWaits, p.d.Try(draft.Delete(o, "the spec no longer yields it"))...)
		}
	}
}

// ofBlockedOrphan reports whether a Service belongs to a component that has left the spec and may not go yet.
func (p *Planner) ofBlockedOrphan(s *record.Object) bool {
	return slices.ContainsFunc(p.l.Orphans, func(its *layout.InstanceSet) bool {
		owns := s.Labels[apis.LabelComponent] == its.Name || s.Name == apis.HeadlessServiceName(its.Workload)
		return owns && p.instanceSets[its.Name].lingers()
	})
}

// ServiceWaits returns the failures to write Services.
func (p *Planner) ServiceWaits() []record.Wait { return p.serviceWaits }

func (p *Planner) applyService(s service) {
	applied := hash([]any{s.labels, s.annotations, &s.spec})
	meta := metav1.ObjectMeta{Name: s.name, Labels: s.labels, Annotations: merged(s.annotations)}
	meta.Annotations[annotationApplied] = applied
	o := p.d.View.Get(record.KindService, s.name)
	// KubeBlocks' default keeps the client's address. A load balancer that is in use keeps the policy that it has.
	if s.spec.Type == corev1.ServiceTypeLoadBalancer && (o == nil || o.Service.Type != s.spec.Type) {
		s.spec.ExternalTrafficPolicy = cmp.Or(s.spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyLocal)
	}
	var step record.Step
	switch {
	case o == nil:
		meta.OwnerReferences = p.owners()
		step = p.create(record.KindService, meta, &s.spec, "the spec yields this Service")
	case o.Annotations[annotationApplied] != applied && !o.Terminating():
		spec := draft.AsFields(draft.JSON(&s.spec))
		spec["type"] = cmp.Or(s.spec.Type, corev1.ServiceTypeClusterIP)
		// A merge keeps the keys that it does not name.
		for _, key := range []string{apis.LabelRole, apis.LabelComponent, apis.LabelSharding} {
			if s.spec.Selector[key] == "" {
				spec["selector"].(draft.Fields)[key] = nil
			}
		}
		annotations := draft.AsFields(draft.JSON(meta.Annotations))
		for _, key := range s.optional {
			if meta.Annotations[key] == "" {
				annotations[key] = nil
			}
		}
		metadata := draft.Fields{"labels": meta.Labels, "annotations": annotations}
		step = draft.Patch(record.VerbPatch, o, draft.Fields{"metadata": metadata, "spec": spec}, "bring the Service up to date")
	default:
		return
	}
	step.Op = s.op
	p.serviceWaits = append(p.serviceWaits, p.d.Try(step)...)
}

// selecting returns a declared Service's spec, with the selector for the Cluster's pods that have more labels.
func (p *Planner) selecting(declared appsv1.Service, more map[string]string) corev1.ServiceSpec {
	spec := declared.Spec
	spec.Selector = merged(spec.Selector, p.clusterLabels(), more)
	spec.Selector[apis.LabelReleasePhase] = releaseStable
	if declared.RoleSelector != "" {
		spec.Selector[apis.LabelRole] = declared.RoleSelector
	}
	return spec
}

func (p *Planner) clusterService(s appsv1.ClusterService, demand func(*layout.Component) Demand) service {
	result := service{name: layout.ServiceName(p.l.Cluster.Name, s.ServiceName), labels: p.clusterLabels(), annotations: s.Annotations}
	selector := map[string]string{}
	switch c := p.l.Component(s.ComponentSelector); {
	case c != nil && c.Sharding != nil:
		selector[apis.LabelSharding], result.op = c.Name, demand(c).Op
	case c != nil:
		selector[apis.LabelComponent], result.op = c.Name, demand(c).Op
	case s.ComponentSelector != "":
		selector[apis.LabelComponent] = s.ComponentSelector
	}
	result.spec = p.selecting(s.Service, selector)
	return result
}

// declaredServices returns the definition's Services that are switched on, with the Cluster's overrides.
func declaredServices(c *layout.Component) (all []appsv1.ComponentService) {
	for _, declared := range c.Def.Spec.Services {
		i := slices.IndexFunc(c.Spec.Services, func(s appsv1.ClusterComponentService) bool { return s.Name == declared.Name })
		if i >= 0 {
			override := c.Spec.Services[i]
			declared.Spec.Type = cmp.Or(override.ServiceType, declared.Spec.Type)
			declared.Annotations = merged(declared.Annotations, override.Annotations)
			declared.PodService = ptr.Deref(override.PodService, declared.PodService)
		} else if declared.DisableAutoProvision {
			continue
		}
		all = append(all, declared)
	}
	return all
}

func (its *instanceSet) services() (all []service) {
	c := its.Component
	own := map[string]string{apis.LabelComponent: its.Name}
	if !c.Def.Spec.DisableDefaultHeadlessService {
		all = append(all, its.headlessService())
	}
	for _, declared := range declaredServices(c) {
		s := service{
			name: layout.ServiceName(its.Workload, declared.ServiceName), op: its.demand.Op,
			labels:      merged(c.Def.Spec.Labels, c.Spec.Labels, its.p.clusterLabels(), own),
			annotations: merged(c.Def.Spec.Annotations, c.Spec.Annotations, declared.Annotations),
		}
		// Some definitions declare the headless Service too. KubeBlocks makes its own all the same.
		if s.name == apis.HeadlessServiceName(its.Workload) {
			continue
		}
		delete(s.annotations, apis.AnnotationRestart)
		if !declared.PodService {
			s.spec = its.p.selecting(declared.Service, own)
			all = append(all, s)
			continue
		}
		declared.RoleSelector = ""
		// A member that is leaving keeps its Service for as long as it has a pod.
		for _, pod := range slices.Sorted(maps.Keys(its.memory.Members)) {
			if its.Wants(pod) || its.Pod(pod) != nil {
				each := s
				each.name += strings.TrimPrefix(pod, its.Workload)
				each.spec = its.p.selecting(declared.Service, merged(own, map[string]string{apis.LabelPodName: pod}))
				all = append(all, each)
			}
		}
	}
	return all
}
