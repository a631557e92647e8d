package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// addClusterParameters tells a postProvision or a preTerminate action of the Cluster's components and pods.
// The pods are read live, since the log does not hold the addresses of their nodes.
func (a *Actor) addClusterParameters(ctx context.Context, step record.Step, parameters map[string]string) error {
	list := step.Action.Components
	if list == nil {
		return nil
	}
	var pods corev1.PodList
	selector := labels.Set{apis.LabelManagedBy: apis.ManagedBy, apis.LabelInstance: list.Cluster}
	if err := a.request(http.MethodGet, step.Target).Param("labelSelector", selector.String()).Do(ctx).Into(&pods); err != nil {
		return fmt.Errorf("list the Cluster's pods: %w", err)
	}
	for name, value := range clusterParameters(list, step.Action.Subject, pods.Items) {
		// As in KubeBlocks, a var of the same name wins.
		if _, taken := parameters[name]; !taken {
			parameters[name] = value
		}
	}
	return nil
}

func clusterParameters(list *record.ComponentList, workload string, pods []corev1.Pod) map[string]string {
	staying := slices.DeleteFunc(slices.Clone(list.All), func(name string) bool { return slices.Contains(list.Deleting, name) })
	all := map[string]string{
		"KB_CLUSTER_COMPONENT_LIST":           strings.Join(list.All, ","),
		"KB_CLUSTER_COMPONENT_DELETING_LIST":  strings.Join(list.Deleting, ","),
		"KB_CLUSTER_COMPONENT_UNDELETED_LIST": strings.Join(staying, ","),
	}
	if list.ScalingIn {
		all["KB_CLUSTER_COMPONENT_IS_SCALING_IN"] = "true"
	}
	workloadOf := func(pod corev1.Pod) string { return apis.WorkloadName(list.Cluster, pod.Labels[apis.LabelComponent]) }
	// Backup jobs and the like carry a component's labels too, but not its names.
	members := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		_, named := apis.ParseInstance(workloadOf(pod), pod.Name)
		return !named || !slices.Contains(list.All, pod.Labels[apis.LabelComponent])
	})
	slices.SortFunc(members, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	describePods(all, "KB_CLUSTER_POD", members)
	describePods(all, "KB_CLUSTER_COMPONENT_POD", slices.DeleteFunc(members, func(pod corev1.Pod) bool { return workloadOf(pod) != workload }))
	return all
}

// describePods sets lists that are all in the order of pods. One that has no address yet leaves a gap.
func describePods(parameters map[string]string, prefix string, pods []corev1.Pod) {
	var names, addresses, nodes, nodeAddresses []string
	for _, pod := range pods {
		names, addresses = append(names, pod.Name), append(addresses, pod.Status.PodIP)
		nodes, nodeAddresses = append(nodes, pod.Spec.NodeName), append(nodeAddresses, pod.Status.HostIP)
	}
	parameters[prefix+"_NAME_LIST"], parameters[prefix+"_IP_LIST"] = strings.Join(names, ","), strings.Join(addresses, ",")
	parameters[prefix+"_HOST_NAME_LIST"], parameters[prefix+"_HOST_IP_LIST"] = strings.Join(nodes, ","), strings.Join(nodeAddresses, ",")
}
