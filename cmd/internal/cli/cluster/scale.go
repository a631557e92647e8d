package cluster

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func scaleOutCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scale-out CLUSTER",
		Short: "Add replicas, or bring offline instances back",
		Example: `  # Two more members
  opslog cluster scale-out meta --components etcd --replicas 2

  opslog cluster scale-out queue --components kafka-broker --online-instances queue-kafka-broker-2`,
	}
	d := &direction{
		field: "scaleOut", namesField: "offlineInstancesToOnline", namesFlag: "online-instances", eligibleAre: "offline instances",
		eligible: func(_ string, c component) ([]string, error) { return c.OfflineInstances, nil },
	}
	cmd.Flags().Int32Var(&d.replicas, "replicas", 0, "how many replicas to add, named instances included")
	cmd.Flags().StringSliceVar(&d.names, d.namesFlag, nil, "offline instances to bring back")
	return verb{opsType: opsv1.TypeHorizontalScaling, field: "horizontalScaling", body: d.body}.attach(cmd, kube)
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
	d := &direction{
		field: "scaleIn", namesField: "onlineInstancesToOffline", namesFlag: "offline-instances", eligibleAre: "online instances",
		eligible: onlineInstances,
	}
	cmd.Flags().Int32Var(&d.replicas, "replicas", 0, "how many replicas to remove, named instances included")
	cmd.Flags().StringSliceVar(&d.names, d.namesFlag, nil, "instances to take offline")
	return verb{opsType: opsv1.TypeHorizontalScaling, field: "horizontalScaling", body: d.body}.attach(cmd, kube)
}

func onlineInstances(cluster string, c component) ([]string, error) {
	instances, err := apis.Instances(apis.WorkloadName(cluster, c.Name), c.Replicas, c.Instances, c.OfflineInstances)
	names := make([]string, len(instances))
	for i, instance := range instances {
		names[i] = instance.Name
	}
	return names, err
}

// A direction is scale-in or scale-out, with the values of its flags.
type direction struct {
	field, namesField, namesFlag string
	// eligible returns the instances that may be named.
	eligible    func(cluster string, c component) ([]string, error)
	eligibleAre string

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
	named, err := d.namesByComponent(r)
	if err != nil {
		return nil, err
	}
	return r.perComponent(func(c component) (object, error) {
		change, names := object{}, named[c.Name]
		switch {
		case d.replicas == 0 && len(names) == 0:
			return nil, fmt.Errorf("--%s names no instance of component %q", d.namesFlag, c.Name)
		case d.replicas > 0 && int(d.replicas) < len(names):
			return nil, fmt.Errorf("--replicas %d is fewer than the %d instances named", d.replicas, len(names))
		case d.field == "scaleOut" && d.replicas > apis.MaxReplicas-c.Replicas:
			return nil, fmt.Errorf("--replicas %d would take component %q past %d replicas", d.replicas, c.Name, apis.MaxReplicas)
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

// namesByComponent gives each named instance to the component that has it.
func (d *direction) namesByComponent(r *request) (map[string][]string, error) {
	if len(d.names) == 0 {
		return nil, nil
	}
	if err := refuseRepeats(d.namesFlag, d.names); err != nil {
		return nil, err
	}
	ahead, err := r.ahead(opsv1.TypeHorizontalScaling)
	if err != nil {
		return nil, err
	}
	owner := map[string]string{}
	var choices []string
	for _, c := range r.components {
		if c.sharded {
			return nil, fmt.Errorf("--%s does not apply to sharding %q", d.namesFlag, c.Name)
		}
		names, err := d.eligible(r.cluster.Name, c)
		if err != nil {
			return nil, fmt.Errorf("component %q: %w", c.Name, err)
		}
		// What is queued ahead may make others eligible. It may also be cancelled, so these stay.
		for _, op := range ahead {
			c, _ = c.scaled(r, op)
		}
		later, _ := d.eligible(r.cluster.Name, c)
		for _, name := range slices.Concat(names, later) {
			if owner[name] == "" {
				owner[name], choices = c.Name, append(choices, name)
			}
		}
	}
	named := map[string][]string{}
	for _, name := range d.names {
		c, ok := owner[name]
		if !ok {
			return nil, fmt.Errorf("%q is not among the %s: %s", name, d.eligibleAre, listOrNone(choices))
		}
		named[c] = append(named[c], name)
	}
	return named, nil
}
