package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

// A component is an entry of componentSpecs, or a sharding under its own name.
type component struct {
	appsv1.ClusterComponentSpec
	sharded bool
}

func componentsOf(cluster *appsv1.Cluster) []component {
	var all []component
	for _, spec := range cluster.Spec.ComponentSpecs {
		all = append(all, component{ClusterComponentSpec: spec})
	}
	for _, sharding := range cluster.Spec.Shardings {
		spec := sharding.Template
		spec.Name = sharding.Name
		all = append(all, component{ClusterComponentSpec: spec, sharded: true})
	}
	return all
}

func findComponent(cluster *appsv1.Cluster, name string) (component, error) {
	var names []string
	for _, c := range componentsOf(cluster) {
		if c.Name == name {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return component{}, fmt.Errorf("cluster %q has no component %q; it has %s", cluster.Name, name, listOrNone(names))
}

// componentOfPod finds the entry of the Cluster spec that a pod was made from.
func componentOfPod(cluster *appsv1.Cluster, pod *corev1.Pod) (component, error) {
	return findComponent(cluster, cmp.Or(pod.Labels[apis.LabelSharding], pod.Labels[apis.LabelComponent]))
}

// selector matches the component's pods and claims, those of every shard included.
func (c component) selector(cluster string) labels.Set {
	key := apis.LabelComponent
	if c.sharded {
		key = apis.LabelSharding
	}
	return labels.Set{apis.LabelInstance: cluster, key: c.Name}
}

// template returns the index of an instance template, or -1.
func (c component) template(name string) int {
	return slices.IndexFunc(c.Instances, func(t appsv1.InstanceTemplate) bool { return t.Name == name })
}

// claimTemplates returns the claim templates of a pod of the named instance template.
func (c component) claimTemplates(template string) []appsv1.VolumeClaimTemplate {
	return (&layout.Component{Spec: &c.ClusterComponentSpec}).ClaimTemplates(template)
}

func roleNames(definition *appsv1.ComponentDefinition) []string {
	var names []string
	for _, role := range definition.Spec.Roles {
		names = append(names, role.Name)
	}
	return names
}

// listOrNone words a list of choices for an error, and keeps a long one short.
func listOrNone(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func refuseRepeats(flag string, values []string) error {
	seen := make(map[string]bool, len(values))
	for _, value := range values {
		if seen[value] {
			return fmt.Errorf("--%s names %q twice", flag, value)
		}
		seen[value] = true
	}
	return nil
}
