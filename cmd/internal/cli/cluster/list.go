package cluster

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

const conditionsError = "ConditionsError"

func listCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var f listFlags
	var statuses []string
	cmd := &cobra.Command{
		Use:     "list [CLUSTER...]",
		Aliases: []string{"ls"},
		Short:   "List clusters",
		Example: `  opslog cluster list -A

  # With the addresses of its Services
  opslog cluster list meta -o wide`,
	}
	f.addTo(cmd, "clusters")
	cmd.Flags().StringSliceVar(&statuses, "status", nil, "show only clusters with one of these statuses")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		wanted, err := oneOf("status", statuses,
			"Creating", "Running", "Updating", "Stopping", "Stopped", "Deleting", "Failed", "Abnormal", conditionsError)
		if err != nil {
			return err
		}
		c, err := f.connect(kube)
		if err != nil {
			return err
		}
		clusters, err := findClusters(cmd.Context(), c, names, f.selector)
		if err != nil {
			return err
		}
		header := []string{"NAME", "NAMESPACE", "CLUSTER-DEFINITION", "TERMINATION-POLICY", "STATUS", "CREATED-TIME"}
		var addresses map[record.Key]endpoints
		if f.output == "wide" {
			header = append(header, "INTERNAL-ENDPOINTS", "EXTERNAL-ENDPOINTS")
			if addresses, err = endpointsByCluster(cmd.Context(), c); err != nil {
				return err
			}
		}
		var rows []row
		for _, listed := range clusters {
			cluster, status := listed.object, clusterStatus(listed.object)
			if !passes(wanted, status) {
				continue
			}
			cells := []string{cluster.Name, cluster.Namespace, cluster.Spec.ClusterDef,
				string(cluster.Spec.TerminationPolicy), status, formatTime(&cluster.CreationTimestamp)}
			if f.output == "wide" {
				e := addresses[record.Key{Namespace: cluster.Namespace, Name: cluster.Name}]
				cells = append(cells, cmp.Or(strings.Join(e.internal, ","), none), cmp.Or(strings.Join(e.external, ","), none))
			}
			rows = append(rows, row{listed.raw, cells})
		}
		return f.print(cmd, header, rows, "No clusters found in "+c.scope()+".")
	}
	return cmd
}

func clusterStatus(cluster *appsv1.Cluster) string {
	isFalse := func(condition string) bool { return meta.IsStatusConditionFalse(cluster.Status.Conditions, condition) }
	if isFalse(appsv1.ConditionProvisioningStarted) || isFalse(appsv1.ConditionApplyResources) {
		return conditionsError
	}
	return string(cluster.Status.Phase)
}

type endpoints struct{ internal, external []string }

func endpointsByCluster(ctx context.Context, c *connection) (map[record.Key]endpoints, error) {
	var services corev1.ServiceList
	err := c.list(ctx, record.KindService, matching(labels.Set{apis.LabelManagedBy: apis.ManagedBy}), &services)
	byCluster := map[record.Key]endpoints{}
	for _, service := range services.Items {
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			continue
		}
		owner := record.Key{Namespace: service.Namespace, Name: service.Labels[apis.LabelInstance]}
		e := byCluster[owner]
		for _, port := range service.Spec.Ports {
			number := strconv.Itoa(int(port.Port))
			e.internal = append(e.internal, net.JoinHostPort(service.Name+"."+service.Namespace+".svc", number))
			for _, ingress := range service.Status.LoadBalancer.Ingress {
				e.external = append(e.external, net.JoinHostPort(cmp.Or(ingress.Hostname, ingress.IP), number))
			}
		}
		byCluster[owner] = e
	}
	return byCluster, err
}
