package layout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Role returns a pod's role, which is its label, whoever wrote it.
func Role(pod *record.Object) string { return pod.Labels[apis.LabelRole] }

// PodOfClaim returns the name of the pod that a claim was made for, or "".
func PodOfClaim(claim *record.Object) string {
	// A copy of a claim may have its labels, so the name decides wherever it holds the pod's.
	pod, ok := strings.CutPrefix(claim.Name, claim.Labels[apis.LabelClaimTemplate]+"-")
	if ok && claim.Annotations[apis.AnnotationClaimPrefix] == "" {
		return pod
	}
	return claim.Labels[apis.LabelPodName]
}

// Pod returns the component's pod of that name, or nil.
func (its *InstanceSet) Pod(name string) *record.Object {
	i, found := slices.BinarySearchFunc(its.Pods, name, func(o *record.Object, name string) int { return cmp.Compare(o.Name, name) })
	if !found {
		return nil
	}
	return its.Pods[i]
}

// ClaimsOf returns the claims that were made for a pod.
func (its *InstanceSet) ClaimsOf(pod string) (claims []*record.Object) {
	for _, claim := range its.Claims {
		if PodOfClaim(claim) == pod {
			claims = append(claims, claim)
		}
	}
	return claims
}

// Leads reports whether a pod has the highest of several roles.
func (its *InstanceSet) Leads(pod *record.Object) bool {
	return len(its.Roles) > 1 && Role(pod) == its.Roles[0]
}

// Ended reports whether a pod will never run again, as after an eviction.
func Ended(pod *record.Object) bool {
	return pod.Pod.Phase == corev1.PodFailed || pod.Pod.Phase == corev1.PodSucceeded
}

// Staying returns a component's instance sets, less the shards that are being removed.
func (c *Component) Staying() []*InstanceSet {
	return slices.DeleteFunc(slices.Clone(c.InstanceSets), func(its *InstanceSet) bool { return its.Surplus })
}

// Template returns the instance template of that name, or the zero one.
func (c *Component) Template(name string) appsv1.InstanceTemplate {
	if i := c.TemplateIndex(name); i >= 0 {
		return c.Spec.Instances[i]
	}
	return appsv1.InstanceTemplate{}
}

// TemplateIndex returns the place of an instance template in the spec, or -1.
func (c *Component) TemplateIndex(name string) int {
	return slices.IndexFunc(c.Spec.Instances, func(t appsv1.InstanceTemplate) bool { return t.Name == name })
}

// Resources returns what the main container of a template's pods should have.
func (c *Component) Resources(template string) corev1.ResourceRequirements {
	resources := c.Spec.Resources
	if EmptyResources(resources) && c.Def != nil && len(c.Def.Spec.Runtime.Containers) > 0 {
		resources = c.Def.Spec.Runtime.Containers[0].Resources
	}
	if own := c.Template(template).Resources; own != nil {
		resources.Requests, resources.Limits = Overlay(resources.Requests, own.Requests), Overlay(resources.Limits, own.Limits)
	}
	return resources
}

// Overlay returns base with the entries of over. It may return either argument itself.
func Overlay(base, over corev1.ResourceList) corev1.ResourceList {
	if len(base) == 0 {
		return over
	}
	merged := base.DeepCopy()
	maps.Copy(merged, over)
	return merged
}

// DescribeResources puts a list in words, as in "cpu: 1, memory: 2Gi".
func DescribeResources(list corev1.ResourceList) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(list)) {
		words = append(words, fmt.Sprintf("%s: %s", name, new(list[name])))
	}
	return strings.Join(words, ", ")
}

// QuotaUse returns what a pod with these requests and limits counts toward a quota.
func QuotaUse(requests, limits corev1.ResourceList) corev1.ResourceList {
	one := resource.MustParse("1")
	use := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	for name, request := range requests {
		use[name], use["requests."+name] = request, request
	}
	for name, limit := range limits {
		use["limits."+name] = limit
	}
	return use
}

// EmptyResources reports whether r holds no request and no limit.
func EmptyResources(r corev1.ResourceRequirements) bool { return len(r.Requests)+len(r.Limits) == 0 }

// HasResources reports whether actual has each value that asked gives. A
// missing request is taken to be the limit, as the API server takes it.
func HasResources(actual, asked corev1.ResourceRequirements) bool {
	for _, list := range []corev1.ResourceList{asked.Requests, asked.Limits} {
		for name := range list {
			if !hasResource(actual, asked, name) {
				return false
			}
		}
	}
	return true
}

func hasResource(actual, asked corev1.ResourceRequirements, name corev1.ResourceName) bool {
	if limit, limited := asked.Limits[name]; limited && !apis.SameResource(name, actual.Limits[name], limit) {
		return false
	}
	has, _ := request(actual, name)
	wanted, given := request(asked, name)
	return !given || apis.SameResource(name, has, wanted)
}

func request(r corev1.ResourceRequirements, name corev1.ResourceName) (quantity resource.Quantity, given bool) {
	if quantity, given = r.Requests[name]; !given {
		quantity, given = r.Limits[name]
	}
	return quantity, given
}

// SameResources compares by value, so 0.5Gi is 512Mi.
func SameResources(a, b corev1.ResourceRequirements) bool {
	return HasResources(a, b) && HasResources(b, a)
}

// Resizing reports whether the node has yet to give a pod the resources in its spec.
func Resizing(pod *record.Object) bool {
	main := MainContainer(pod)
	lags := func(name corev1.ResourceName) bool { return !hasResource(*main.RunningResources, main.Resources, name) }
	unapplied := main.RunningResources != nil && (lags(corev1.ResourceCPU) || lags(corev1.ResourceMemory))
	return pod.Pod.Resize != nil || unapplied
}

// ClaimTemplates returns those of an instance template's pods: its own replace the component's of the same name.
func (c *Component) ClaimTemplates(template string) []appsv1.VolumeClaimTemplate {
	all := slices.Clone(c.Spec.VolumeClaimTemplates)
	for _, own := range c.Template(template).VolumeClaimTemplates {
		own.PersistentVolumeClaimName = "" // KubeBlocks ignores it here.
		if i := slices.IndexFunc(all, func(t appsv1.VolumeClaimTemplate) bool { return t.Name == own.Name }); i >= 0 {
			all[i] = own
		} else {
			all = append(all, own)
		}
	}
	return all
}

// Volumes names the claim templates of an instance template's pods.
func (c *Component) Volumes(template string) (names []string) {
	for _, claim := range c.ClaimTemplates(template) {
		names = append(names, claim.Name)
	}
	return names
}

// AtLeast compares copies, since Quantity's own methods write to their receiver and views are shared.
func AtLeast(has, wanted resource.Quantity) bool { return has.Cmp(wanted) >= 0 }

// Retention returns whether claims outlive a scale-in, and the deletion of their component.
func (c *Component) Retention() (whenScaled, whenDeleted bool) {
	policy := c.Spec.PersistentVolumeClaimRetentionPolicy
	if policy == nil {
		return false, false
	}
	return policy.WhenScaled == appsv1.RetentionRetain, policy.WhenDeleted == appsv1.RetentionRetain
}

// ServiceName returns the name of a Cluster's or a workload's Service.
func ServiceName(owner, serviceName string) string {
	if serviceName == "" {
		return owner
	}
	return owner + "-" + serviceName
}

// MainFirst returns a pod with the container that runs the database first, as in
// its definition, which may be nil. Admission may have put a proxy before it.
// The pod itself is shared, so it returns a copy if the order has to change.
func MainFirst(pod *record.Object, def *appsv1.ComponentDefinition) *record.Object {
	i := mainIndex(pod, def)
	if i <= 0 {
		return pod
	}
	object, summary, containers := *pod, *pod.Pod, pod.Pod.Containers
	summary.Containers = slices.Concat(containers[i:i+1], containers[:i], containers[i+1:])
	object.Pod = &summary
	return &object
}

func mainIndex(pod *record.Object, def *appsv1.ComponentDefinition) int {
	containers := pod.Pod.Containers
	if def != nil && len(def.Spec.Runtime.Containers) > 0 {
		name := def.Spec.Runtime.Containers[0].Name
		if i := slices.IndexFunc(containers, func(c record.Container) bool { return c.Name == name }); i >= 0 {
			return i
		}
	}
	// The definition that it was made from is not at hand. Most are named after that container.
	return slices.IndexFunc(containers, func(c record.Container) bool {
		return !c.Init && strings.Contains(pod.Labels[apis.LabelDefinition], c.Name)
	})
}

// MainContainer returns the container that runs the database, in a pod of a Layout or one that MainFirst returned.
func MainContainer(pod *record.Object) record.Container {
	if len(pod.Pod.Containers) == 0 {
		return record.Container{}
	}
	return pod.Pod.Containers[0]
}

// Authentic reports whether a report of a role is the pod's own, as far as that can be
// told: a sidecar that was made without a key signs nothing. A pod without one has no reports.
func Authentic(v *view.View, pod *record.Object, report *record.Event) bool {
	if !pod.Pod.AgentKeyed {
		return pod.Pod.AgentPort != 0 && report.Signer == ""
	}
	secret := v.Get(record.KindSecret, apis.AgentKeyName(pod.Name))
	return secret != nil && report.Signer != "" && report.Signer == secret.PublicKey
}
