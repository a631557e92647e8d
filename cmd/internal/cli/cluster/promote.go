package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

func promoteCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var candidate, instance string
	cmd := &cobra.Command{
		Use:     "promote CLUSTER",
		Short:   "Hand the leading role to another instance",
		Example: `  opslog cluster promote meta --candidate meta-etcd-1`,
	}
	cmd.Flags().StringVar(&candidate, "candidate", "", "the instance that takes the role")
	cmd.Flags().StringVar(&instance, "instance", "", "the instance that gives up its role (default the leader)")
	body := func(r *request) (any, error) { return switchover(r, candidate, instance) }
	return verb{
		opsType: opsv1.TypeSwitchover, body: body, reads: readsPods, components: componentsAbsent,
		oneCluster: "its candidate is a pod of one Cluster",
	}.attach(cmd, kube)
}

func switchover(r *request, candidate, instance string) (any, error) {
	if candidate == "" {
		return nil, errors.New("promote needs --candidate")
	}
	if !r.now.View.Knows(record.KindPod) {
		return nil, errors.New("promote needs the right to list pods")
	}
	sets := r.later.InstanceSets()
	i := slices.IndexFunc(sets, func(its *layout.InstanceSet) bool { return its.Pod(candidate) != nil })
	if i < 0 {
		return nil, fmt.Errorf("pod %q is not found among the instances of cluster %q", candidate, r.now.Cluster.Name)
	}
	its := sets[i]
	if instance == "" {
		leaders := slices.DeleteFunc(slices.Clone(its.Pods), func(pod *record.Object) bool { return !its.Leads(pod) })
		if len(leaders) != 1 {
			return nil, fmt.Errorf("%d instances of component %q have the leading role; choose one with --instance", len(leaders), its.Name)
		}
		instance, r.filled.Leader = leaders[0].Name, leaders[0].Name
	}
	return []any{object{"componentObjectName": its.Workload, "instanceName": instance, "candidateName": candidate}}, nil
}
