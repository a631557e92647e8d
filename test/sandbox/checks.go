package sandbox

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/test/sandbox/node"
)

// CheckResources says which pod's first container does not run with these
// requests and limits. Quantities are compared in whole bytes and millicores.
func CheckResources(pods []corev1.Pod, cpu, memory string) error {
	wantCPU, wantMemory := resource.MustParse(cpu), resource.MustParse(memory)
	for _, pod := range pods {
		if len(pod.Status.ContainerStatuses) == 0 || pod.Status.ContainerStatuses[0].Resources == nil {
			return fmt.Errorf("pod %s is not running", pod.Name)
		}
		asked, given := pod.Spec.Containers[0].Resources, pod.Status.ContainerStatuses[0].Resources
		for _, list := range []corev1.ResourceList{asked.Requests, asked.Limits, given.Requests, given.Limits} {
			if list.Cpu().MilliValue() != wantCPU.MilliValue() || list.Memory().Value() != wantMemory.Value() {
				return fmt.Errorf("pod %s has %s CPU and %s, not %s and %s", pod.Name, list.Cpu(), list.Memory(), cpu, memory)
			}
		}
	}
	return nil
}

// CheckRoll says how a journal differs from a safe rolling change of a
// component with these pods: each touched once, one down at a time, and the
// leader last, after it has handed over.
func CheckRoll(journal node.Journal, pods []string, leader string) error {
	touches := journal.Kind(node.PodDeleted, node.PodResized)
	order := touches.Pods()
	if !slices.Equal(slices.Sorted(slices.Values(order)), slices.Sorted(slices.Values(pods))) {
		return fmt.Errorf("touched %v, not each of %v once", order, pods)
	}
	if least := journal.MinReady(); least < len(pods)-1 {
		return fmt.Errorf("only %d of %d pods were Ready at one time", least, len(pods))
	}
	last := touches[len(touches)-1]
	if last.Pod != leader {
		return fmt.Errorf("touched %v, but the leader was %s", order, leader)
	}
	if leading := touches.Where(func(e node.Entry) bool { return e.Leader }); len(leading) > 0 {
		return fmt.Errorf("%s was touched while it led", leading[0].Pod)
	}
	if !slices.ContainsFunc(journal.Calls("switchover"), func(e node.Entry) bool {
		return e.Seq < last.Seq && e.Parameters["KB_SWITCHOVER_CURRENT_NAME"] == leader
	}) {
		return fmt.Errorf("%s was touched without a switchover", leader)
	}
	return nil
}
