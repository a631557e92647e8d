package cluster

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/layout"
)

func scaleOutCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scale-out CLUSTER",
		Short: "Add replicas, or bring offline instances back",
		Example: `  # Two more members
  opslog cluster scale-out meta --components etcd --replicas 2

  opslog cluster scale-out queue --components kafka-broker --online-instances queue-kafka-broker-2`,
	}
	d := &direction{field: "scaleOut", namesField: "offlineInstancesToOnline", namesFlag: "online-instances"}
	cmd.Flags().Int32Var(&d.replicas, "replicas", 0, "how many replicas to add, named instances included")
	cmd.Flags().StringSliceVar(&d.names, d.namesFlag, nil, "offline instances to bring back")
	return verb{opsType: opsv1.TypeHorizontalScaling, body: d.body, reads: readsMembers, podFlags: []string{d.namesFlag}}.attach(cmd, kube)
}

func scaleInCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scale-in CLUSTER",
		Short: "Remove replicas, or take instances offline",
		Long: `Remove replicas, or take instances offline. Their claims are deleted unless the
component retains them; the command names those claims first.`,
		Example: `  # One member fewer
  opslog cluster scale-in docs --components mongodb --replicas 1

  opslog cluster scale-in queue --components kafka-broker --offline-instances queue-kafka-broker-2`,
	}
	d := &direction{field: "scaleIn", namesField: "onlineInstancesToOffline", namesFlag: "offline-instances"}
	cmd.Flags().Int32Var(&d.replicas, "replicas", 0, "how many replicas to remove, named instances included")
	cmd.Flags().StringSliceVar(&d.names, d.namesFlag, nil, "instances to take offline")
	return verb{opsType: opsv1.TypeHorizontalScaling, body: d.body, reads: readsMembers, podFlags: []string{d.namesFlag}}.attach(cmd, kube)
}

// A direction is scale-in or scale-out, with the values of its flags.
type direction struct {
	field, namesField, namesFlag string

	replicas int32
	names    []string
}

func (d *direction) body(r *request) (any, error) {
	if r.cmd.Flags().Changed("replicas") && d.replicas < 1 {
		return nil, fmt.Errorf("--replicas %d must be at least 1: it is a difference, not a target", d.replicas)
	}
	if d.replicas == 0 && len(d.names) == 0 {
		return nil, fmt.Errorf("%s needs --replicas or --%s", r.cmd.Name(), d.namesFlag)
	}
	named := map[string][]string{}
	for _, name := range d.names {
		owner := componentOfInstance(r, name)
		named[owner] = append(named[owner], name)
	}
	return r.perComponent(func(c *layout.Component) (object, error) {
		change, names := object{}, named[c.Name]
		if d.replicas == 0 && len(names) == 0 {
			return nil, fmt.Errorf("--%s names no instance of component %q", d.namesFlag, c.Name)
		}
		if d.replicas > 0 {
			change["replicaChanges"] = int64(d.replicas)
		}
		if len(names) > 0 {
			change[d.namesField] = names
		}
		return object{d.field: change}, nil
	})
}

// componentOfInstance returns the listed component that has an instance, online or offline.
// Any other name goes to the first, for the planner to refuse.
func componentOfInstance(r *request, name string) string {
	for _, listed := range r.components {
		for _, c := range []*layout.Component{r.now.Component(listed.Name), r.later.Component(listed.Name)} {
			online := slices.ContainsFunc(c.InstanceSets, func(its *layout.InstanceSet) bool { return its.Wants(name) })
			if online || slices.Contains(c.Spec.OfflineInstances, name) {
				return c.Name
			}
		}
	}
	return r.components[0].Name
}
