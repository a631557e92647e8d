package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

func memoryLimit(r corev1.ResourceRequirements) resource.Quantity {
	return r.Limits[corev1.ResourceMemory]
}

// memoryFacts names the limit of a container that was killed for memory, and a higher one that it had before.
func memoryFacts(v *view.View, its *layout.InstanceSet, pod *record.Object, c record.Container) wait.Facts {
	limit := memoryLimit(c.Resources)
	if limit.IsZero() {
		return nil
	}
	facts := wait.Facts{"limit": limit.String()}
	for _, earlier := range earlierResources(v, its, pod, c.Name) {
		if was := memoryLimit(earlier); was.Cmp(limit) > 0 {
			facts["was"] = was.String()
			break
		}
	}
	return facts
}

// earlierResources returns what a container may have had before a change: as an op saved it, and as other members have it still.
func earlierResources(v *view.View, its *layout.InstanceSet, pod *record.Object, container string) (all []corev1.ResourceRequirements) {
	// The pod of a task belongs to no component.
	if its.Component.Spec == nil {
		return nil
	}
	template := its.TemplateOf(pod.Name)
	if container == layout.MainContainer(pod).Name && its.Component.Template(template).Resources == nil {
		for _, op := range runningScalings(v) {
			all = append(all, statusOf(op).LastConfiguration.Components[its.Component.Name].ResourceRequirements)
		}
	}
	for _, other := range its.Pods {
		for _, c := range other.Pod.Containers {
			// A member that has what the spec now asks shows a raise that this pod has yet to get.
			current := layout.HasResources(c.Resources, its.Component.Resources(template))
			if c.Name == container && its.TemplateOf(other.Name) == template && !current {
				all = append(all, c.Resources)
			}
		}
	}
	return all
}

func runningScalings(v *view.View) (ops []view.Op) {
	for _, op := range v.Ops {
		request := record.As[opsv1.OpsRequest](op.Object)
		if request == nil || op.Object.Cluster != v.Key.Name || request.Spec.Type != opsv1.TypeVerticalScaling {
			continue
		}
		if statusOf(op).Phase == opsv1.OpsRunning {
			ops = append(ops, op)
		}
	}
	return ops
}

// statusOf returns ours for an op that we run, since the object's may be a moment behind.
func statusOf(op view.Op) *opsv1.OpsRequestStatus {
	if op.State != nil && !op.State.Observed {
		return &op.State.Status
	}
	return &record.As[opsv1.OpsRequest](op.Object).Status
}

// startsInTooLittle matches what runc, crun, CRI-O and Docker say of a limit under which they cannot start a container.
var startsInTooLittle = regexp.MustCompile(`(?i)memory limit.{0,40}too low|memory limit could be too low|minimum memory limit`)

// tooLittleMemory returns the wait on the request, or else on the Cluster, that keeps a pod with these waits from starting.
func tooLittleMemory(v *view.View, its *layout.InstanceSet, pod *record.Object, waits []record.Wait) []record.Wait {
	if len(waits) == 0 || its.Component.Spec == nil || v.Cluster() == nil {
		return nil
	}
	limit := memoryLimit(its.Component.Resources(its.TemplateOf(pod.Name)))
	own := waits[len(waits)-1].Facts
	hopeless := layout.TooLittleMemory(limit) || startsInTooLittle.MatchString(own["warning"]+own["notice"]+own["exit"])
	if !hopeless || limit.IsZero() || !apis.SameResource(corev1.ResourceMemory, memoryLimit(layout.MainContainer(pod).Resources), limit) {
		return nil
	}
	w := blameMemory(v, its, limit, waits[0].Since)
	w.Evidence = append(w.Evidence, pod.Seq)
	return []record.Wait{w}
}

// DoomedByMemory returns the wait that keeps a pod from an update, if no container could start in the memory that it would get.
func DoomedByMemory(v *view.View, its *layout.InstanceSet, pod *record.Object) (w record.Wait, doomed bool) {
	limit := memoryLimit(its.Component.Resources(its.TemplateOf(pod.Name)))
	if !layout.TooLittleMemory(limit) {
		return w, false
	}
	return blameMemory(v, its, limit, time.Time{}), true
}

func blameMemory(v *view.View, its *layout.InstanceSet, limit resource.Quantity, since time.Time) record.Wait {
	facts := wait.Facts{"component": its.Component.Name, "memory": limit.String(), "meant": layout.MemoryMeant(limit)}
	return wait.TooLittleMemory.On(cmp.Or(askedForMemory(v, its.Component.Name, limit), v.Cluster()), since, facts)
}

// askedForMemory returns the running op that gives a component this limit, or nil.
func askedForMemory(v *view.View, component string, limit resource.Quantity) *record.Object {
	for _, op := range runningScalings(v) {
		for _, s := range record.As[opsv1.OpsRequest](op.Object).Spec.VerticalScaling {
			ofTemplate := slices.ContainsFunc(s.Instances, func(t opsv1.InstanceResources) bool {
				return limit.Equal(memoryLimit(t.ResourceRequirements))
			})
			if asks := ofTemplate || limit.Equal(memoryLimit(s.ResourceRequirements)); asks && s.ComponentName == component {
				return op.Object
			}
		}
	}
	return nil
}
