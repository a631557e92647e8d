package layout

import (
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// MainFirst returns a pod with the container that runs the database first, as in
// its definition, which may be nil. Admission may have put a proxy before it.
// The pod itself is shared, so it returns a copy if the order has to change.
func MainFirst(pod *record.Object, def *appsv1.ComponentDefinition) *record.Object {
	i := mainIndex(pod, def)
	if i <= 0 {
		return pod
	}
	object, projection, containers := *pod, *pod.Pod, pod.Pod.Containers
	projection.Containers = slices.Concat(containers[i:i+1], containers[:i], containers[i+1:])
	object.Pod = &projection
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
