package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

func listInstancesCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var f listFlags
	cmd := &cobra.Command{
		Use:     "list-instances [CLUSTER...]",
		Aliases: []string{"ls-instances"},
		Short:   "List the pods of clusters, with their roles and resources",
		Example: `  opslog cluster list-instances meta`,
	}
	f.addTo(cmd, "clusters")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		c, err := f.connect(kube)
		if err != nil {
			return err
		}
		clusters, err := findClusters(cmd.Context(), c, names, f.selector)
		if err != nil {
			return err
		}
		selector := labels.Set{apis.LabelManagedBy: apis.ManagedBy}
		if len(clusters) == 1 {
			selector[apis.LabelInstance] = clusters[0].object.Name
		}
		pods, err := listItems[corev1.Pod](cmd.Context(), c, record.KindPod, matching(selector))
		if err != nil {
			return err
		}
		return f.print(cmd, []string{
			"NAME", "NAMESPACE", "CLUSTER", "COMPONENT", "STATUS", "ROLE", "ACCESSMODE", "AZ",
			"CPU(REQUEST/LIMIT)", "MEMORY(REQUEST/LIMIT)", "STORAGE", "NODE", "CREATED-TIME",
		}, instanceRows(clusters, pods, nodeZones(cmd.Context(), c)), "No instances found in "+c.scope()+".")
	}
	return cmd
}

// nodeZones is empty for a user who may not read Nodes, as many may not.
func nodeZones(ctx context.Context, c *connection) map[string]string {
	var nodes corev1.NodeList
	_ = c.list(ctx, record.KindNode, metav1.ListOptions{LabelSelector: corev1.LabelTopologyZone}, &nodes)
	zones := map[string]string{}
	for _, node := range nodes.Items {
		zones[node.Name] = node.Labels[corev1.LabelTopologyZone]
	}
	return zones
}

func instanceRows(clusters []item[appsv1.Cluster], pods []item[corev1.Pod], zones map[string]string) []row {
	owners := map[record.Key]*appsv1.Cluster{}
	for _, listed := range clusters {
		owners[record.Key{Namespace: listed.object.Namespace, Name: listed.object.Name}] = listed.object
	}
	var rows []row
	for _, listed := range pods {
		pod := listed.object
		cluster := owners[record.Key{Namespace: pod.Namespace, Name: pod.Labels[apis.LabelInstance]}]
		member := pod.Labels[apis.LabelComponent]
		if cluster == nil {
			continue
		}
		// Backup jobs carry the same labels, but not an instance's name.
		instance, ok := apis.ParseInstance(apis.WorkloadName(cluster.Name, member), pod.Name)
		if !ok {
			continue
		}
		if sharding := pod.Labels[apis.LabelSharding]; sharding != "" {
			member = sharding + "(" + member + ")"
		}
		template := cmp.Or(instance.Template, pod.Labels[apis.LabelInstanceTemplate])
		node := none
		if pod.Spec.NodeName != "" {
			node = pod.Spec.NodeName + "/" + cmp.Or(pod.Status.HostIP, none)
		}
		rows = append(rows, row{listed.raw, []string{
			pod.Name, pod.Namespace, cluster.Name, member, podStatus(pod), cmp.Or(pod.Labels[apis.LabelRole], none), "",
			cmp.Or(zones[pod.Spec.NodeName], none), podResource(pod, corev1.ResourceCPU), podResource(pod, corev1.ResourceMemory),
			podStorage(cluster, pod, template), node, formatTime(&pod.CreationTimestamp),
		}})
	}
	return rows
}

// podStatus is the word that kubectl shows: the first trouble, or else the phase.
func podStatus(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "Terminating"
	}
	for i, c := range pod.Status.InitContainerStatuses {
		done := c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		sidecar := i < len(pod.Spec.InitContainers) && pod.Spec.InitContainers[i].RestartPolicy != nil && c.State.Running != nil
		if !done && !sidecar {
			return "Init:" + cmp.Or(containerTrouble(c), fmt.Sprintf("%d/%d", i, len(pod.Spec.InitContainers)))
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if trouble := containerTrouble(c); trouble != "" {
			return trouble
		}
	}
	return cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
}

func containerTrouble(c corev1.ContainerStatus) string {
	if ended := c.State.Terminated; ended != nil {
		return cmp.Or(ended.Reason, fmt.Sprintf("ExitCode:%d", ended.ExitCode))
	}
	if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
		return waiting.Reason
	}
	return ""
}

func podResource(pod *corev1.Pod, name corev1.ResourceName) string {
	var request, limit resource.Quantity
	for _, c := range pod.Spec.Containers {
		request.Add(c.Resources.Requests[name])
		limit.Add(c.Resources.Limits[name])
	}
	return formatAmount(request) + " / " + formatAmount(limit)
}

func podStorage(cluster *appsv1.Cluster, pod *corev1.Pod, template string) string {
	c, err := findComponent(cluster, cmp.Or(pod.Labels[apis.LabelSharding], pod.Labels[apis.LabelComponent]))
	if err != nil {
		return none
	}
	for _, shards := range c.ShardTemplates() {
		if shards.ShardTemplate.Name == pod.Labels[apis.LabelShardTemplate] {
			c = shards
		}
	}
	var sizes []string
	for _, claim := range c.ClaimTemplates(template) {
		sizes = append(sizes, claim.Name+":"+amountOrNone(claim.Spec.Resources.Requests, corev1.ResourceStorage))
	}
	return cmp.Or(strings.Join(sizes, ","), none)
}
