package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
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
	return verb{opsType: opsv1.TypeSwitchover, field: "switchover", body: body, components: componentsAbsent}.attach(cmd, kube)
}

func switchover(r *request, candidateName, instanceName string) (any, error) {
	if candidateName == "" {
		return nil, errors.New("promote needs --candidate")
	}
	candidate, err := podKind.get(r.cmd.Context(), r.client, candidateName)
	if err != nil {
		return nil, err
	}
	if candidate.Labels[apis.LabelInstance] != r.cluster.Name {
		return nil, fmt.Errorf("pod %q is not an instance of cluster %q", candidateName, r.cluster.Name)
	}
	role, err := leadingRole(r, candidate)
	if err != nil {
		return nil, err
	}
	member := candidate.Labels[apis.LabelComponent]
	holder, err := roleHolder(r, member, instanceName, role)
	if err != nil {
		return nil, err
	}
	workload, from := apis.WorkloadName(r.cluster.Name, member), holder.Name
	if instanceName == "" {
		if from, err = leaderAfterQueue(r, workload, from); err != nil {
			return nil, err
		}
		r.filled.Leader = from
	}
	switch has := candidate.Labels[apis.LabelRole]; {
	case has == "":
		return nil, fmt.Errorf("candidate %q has no role yet", candidateName)
	case from == holder.Name && has == holder.Labels[apis.LabelRole]:
		return nil, fmt.Errorf("candidate %q is already %s", candidateName, has)
	case from == candidateName:
		return nil, fmt.Errorf("an op that is queued already makes %q %s", candidateName, role)
	}
	return []any{object{"componentObjectName": workload, "instanceName": from, "candidateName": candidateName}}, nil
}

// leaderAfterQueue returns the pod that leads once the switchovers that are ahead are done.
func leaderAfterQueue(r *request, workload, leader string) (string, error) {
	ahead, err := r.ahead(opsv1.TypeSwitchover)
	for _, op := range ahead {
		for _, s := range op.Spec.Switchover {
			if _, ours := apis.ParseInstance(workload, s.CandidateName); ours && s.InstanceName == leader {
				leader = s.CandidateName
			}
		}
	}
	return leader, err
}

// leadingRole returns the highest role that pod's definition can hand over.
func leadingRole(r *request, pod *corev1.Pod) (string, error) {
	c, err := componentOfPod(r.cluster, pod)
	if err != nil {
		return "", err
	}
	// The label is exact even where the spec still holds a pattern.
	definition, err := definitionKind.get(r.cmd.Context(), r.client, cmp.Or(pod.Labels[apis.LabelDefinition], c.ComponentDef))
	if err != nil {
		return "", err
	}
	spec := definition.Spec
	if len(spec.Roles) == 0 || spec.LifecycleActions == nil || spec.LifecycleActions.Switchover == nil {
		return "", fmt.Errorf("definition %q cannot switch over: that needs roles and a switchover action", definition.Name)
	}
	return slices.MaxFunc(spec.Roles, func(a, b appsv1.ReplicaRole) int { return cmp.Compare(a.UpdatePriority, b.UpdatePriority) }).Name, nil
}

// roleHolder finds the named pod of a component or shard, or else the one with role.
func roleHolder(r *request, member, name, role string) (*corev1.Pod, error) {
	pods, err := podKind.list(r.cmd.Context(), r.client, matching(labels.Set{apis.LabelInstance: r.cluster.Name, apis.LabelComponent: member}))
	if err != nil {
		return nil, err
	}
	var holders []*corev1.Pod
	for _, pod := range pods {
		if pod.object.Name == name || name == "" && pod.object.Labels[apis.LabelRole] == role {
			holders = append(holders, pod.object)
		}
	}
	switch {
	case len(holders) > 1:
		return nil, fmt.Errorf("both %s and %s are labelled %s; choose with --instance", holders[0].Name, holders[1].Name, role)
	case len(holders) == 0 && name == "":
		return nil, fmt.Errorf("no instance of component %q is %s", member, role)
	case len(holders) == 0:
		return nil, fmt.Errorf("%q is not an instance of component %q", name, member)
	case holders[0].Labels[apis.LabelRole] == "":
		return nil, fmt.Errorf("instance %q has no role to hand over", name)
	}
	return holders[0], nil
}
