package layout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// maxNameLength bounds a pod's name, which is also its host name and a label's value.
const maxNameLength = 63

// CheckName refuses a derived name that is too long for Kubernetes.
func CheckName(kind, name string) error {
	if len(name) > maxNameLength {
		return fmt.Errorf("the %s name %s would have %d characters, and the limit is %d", kind, name, len(name), maxNameLength)
	}
	return nil
}

// nameInstances gives each instance set the pods that its spec yields. The objects must have been sorted into the sets.
func (l *Layout) nameInstances() {
	for _, c := range l.Components {
		for _, its := range c.InstanceSets {
			if its.flat() {
				its.assigned = l.assigned(its)
			}
			var err error
			its.Instances, err = c.Instances(its.Workload, c.Spec, its.assigned)
			c.Problem = cmp.Or(c.Problem, err)
		}
	}
}

// Instances returns the pods that one of a component's workloads would have under a
// spec and after an assignment, if Kubernetes would accept their names.
func (c *Component) Instances(workload string, spec *appsv1.ClusterComponentSpec, assigned apis.Assignment) ([]apis.Instance, error) {
	if its := c.InstanceSet(workload); its != nil {
		spec = apis.ShardSpec(spec, its.Component.ShardTemplate)
		// With the Instance API, KubeBlocks does not write down what it assigns.
		if spec.EnableInstanceAPI {
			assigned = its.assigned
		}
	}
	instances, err := apis.InstancesOf(workload, spec, assigned)
	for _, instance := range instances {
		err = cmp.Or(err, CheckName("pod", instance.Name))
	}
	return instances, err
}

// InstanceSet returns the component's instance set with that workload name, or nil.
func (c *Component) InstanceSet(workload string) *InstanceSet {
	byWorkload := func(its *InstanceSet, workload string) int { return cmp.Compare(its.Workload, workload) }
	if i, found := slices.BinarySearchFunc(c.InstanceSets, workload, byWorkload); found {
		return c.InstanceSets[i]
	}
	return nil
}

func (its *InstanceSet) flat() bool {
	return its.Component != nil && its.Component.Spec.FlatInstanceOrdinal
}

// assigned returns the ordinals that KubeBlocks has dealt out. Without its InstanceSet, the pods and claims show them.
func (l *Layout) assigned(its *InstanceSet) apis.Assignment {
	assigned := apis.Assignment{}
	if set := l.View.Get(record.KindInstanceSet, its.Workload); set != nil {
		for template, ordinals := range set.Workload.Ordinals {
			for _, ordinal := range ordinals {
				// One that two templates hold is on its way from the one to the other.
				name := apis.FlatName(its.Workload, ordinal)
				assigned[name] = max(assigned[name], template)
			}
		}
		return assigned
	}
	if its.Component.Spec.EnableInstanceAPI {
		return nil
	}
	// A claim may have outlived its member, so claims count only while a pod is missing.
	if len(its.Pods) < int(its.Component.Spec.Replicas) {
		for _, claim := range its.Claims {
			assigned[PodOfClaim(claim)] = claim.Labels[apis.LabelInstanceTemplate]
		}
	}
	for _, pod := range its.Pods {
		assigned[pod.Name] = pod.Labels[apis.LabelInstanceTemplate]
	}
	return assigned
}

// Assignment returns the templates of those pods whose names do not show one, the offline pods among them.
// It also has the last pods of an emptied template, whose ordinals KubeBlocks frees only after the next change of the spec.
func (c *Component) Assignment() apis.Assignment {
	assignment := apis.Assignment{}
	for _, its := range c.InstanceSets {
		if !its.flat() {
			continue
		}
		inUse := map[string]bool{}
		for _, instance := range its.Instances {
			inUse[instance.Template] = true
		}
		for name, template := range its.assigned {
			if !inUse[template] {
				assignment[name] = template
			}
		}
		for _, name := range c.Spec.OfflineInstances {
			if _, ours := apis.ParseInstance(its.Workload, name); ours {
				assignment[name] = its.TemplateOf(name)
			}
		}
		for _, instance := range its.Instances {
			assignment[instance.Name] = instance.Template
		}
	}
	return assignment
}

// Wants reports whether the spec yields a pod of that name.
func (its *InstanceSet) Wants(name string) bool {
	_, found := its.instance(name)
	return found
}

// instance returns the one of that name that the spec yields, or else what the name shows.
func (its *InstanceSet) instance(name string) (_ apis.Instance, wanted bool) {
	parsed, ok := apis.ParseInstance(its.Workload, name)
	order := CompareInstances
	if its.flat() {
		order = func(a, b apis.Instance) int { return cmp.Compare(a.Ordinal, b.Ordinal) }
	}
	if i, found := slices.BinarySearchFunc(its.Instances, parsed, order); ok && found && its.Instances[i].Name == name {
		return its.Instances[i], true
	}
	return parsed, false
}

// TemplateOf returns the instance template of a pod, or "". The pod need not exist, nor be wanted.
func (its *InstanceSet) TemplateOf(pod string) string {
	instance, wanted := its.instance(pod)
	if wanted || !its.flat() || instance.Template != "" {
		return instance.Template
	}
	if template, listed := apis.TemplateListing(its.Component.Spec.Instances, instance.Ordinal); listed {
		return template
	}
	if template, assigned := its.assigned[pod]; assigned {
		return template
	}
	if o := its.Pod(pod); o != nil {
		return o.Labels[apis.LabelInstanceTemplate]
	}
	if claims := its.ClaimsOf(pod); len(claims) > 0 {
		return claims[0].Labels[apis.LabelInstanceTemplate]
	}
	return ""
}

// CompareInstances orders by template, then by ordinal.
func CompareInstances(a, b apis.Instance) int {
	return cmp.Or(cmp.Compare(a.Template, b.Template), cmp.Compare(a.Ordinal, b.Ordinal))
}

// ClaimName returns the name of the claim that a claim template gives a pod.
func (its *InstanceSet) ClaimName(claimTemplate, pod string) string {
	if its.Component != nil {
		for _, t := range its.Component.ClaimTemplates(its.TemplateOf(pod)) {
			if t.Name == claimTemplate {
				return apis.ClaimNameOf(t, its.Workload, pod)
			}
		}
	}
	return apis.ClaimName(claimTemplate, pod)
}

// ClaimNames returns the names of all the claims that the spec gives a pod.
func (its *InstanceSet) ClaimNames(pod string) (names []string) {
	for _, t := range its.Component.ClaimTemplates(its.TemplateOf(pod)) {
		names = append(names, apis.ClaimNameOf(t, its.Workload, pod))
	}
	return names
}
