package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/layout"
)

type rebuildFlags struct {
	instances, nodes, env []string
	inPlace               bool
	backup, backupTarget  string
}

func rebuildInstanceCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var f rebuildFlags
	cmd := &cobra.Command{
		Use:   "rebuild-instance CLUSTER",
		Short: "Replace broken instances, and give up the data that they have",
		Example: `  opslog cluster rebuild-instance orders --instances orders-mysql-1

  opslog cluster rebuild-instance orders --instances orders-mysql-1 --in-place --backup orders-nightly --node orders-mysql-1=node-7`,
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.instances, "instances", nil, "the instances to rebuild, all of one component")
	flags.BoolVar(&f.inPlace, "in-place", false, "keep their names; otherwise a new instance is added, and then the old one is removed")
	flags.StringSliceVar(&f.nodes, "node", nil, "INSTANCE=NODE: where to rebuild it; with one instance, NODE will do")
	flags.StringVar(&f.backup, "backup", "", "with --in-place, the Backup to fill the new volumes from")
	flags.StringVar(&f.backupTarget, "source-backup-target", "", "with the --backup of a sharding, the target in it to take the data of")
	flags.StringArrayVar(&f.env, "restore-env", nil, "with --backup, KEY=VALUE for the restore's job")
	return verb{
		opsType: opsv1.TypeRebuildInstance, field: "rebuildFrom", body: f.body, reads: readsMembers, unjudged: true,
		components: componentsAbsent, oneCluster: "it names the instances of one Cluster",
	}.attach(cmd, kube)
}

func (f *rebuildFlags) body(r *request) (any, error) {
	env, err := parsePairs("restore-env", f.env)
	switch {
	case err != nil:
		return nil, err
	case len(f.instances) == 0:
		return nil, errors.New("rebuild-instance needs --instances")
	// An unset shell variable must not turn a restore into an empty volume.
	case r.cmd.Flags().Changed("backup") && f.backup == "":
		return nil, errors.New("--backup is empty")
	case f.backup != "" && !f.inPlace:
		return nil, errors.New("--backup needs --in-place: a new instance takes its data from the others")
	case f.backup == "" && (f.backupTarget != "" || len(env) > 0):
		return nil, errors.New("--source-backup-target and --restore-env need --backup")
	}
	instances, err := f.targets()
	if err != nil {
		return nil, err
	}
	component, claims, err := f.locate(r)
	if err != nil {
		return nil, err
	}
	entry := object{"componentName": component.Name, "instances": instances, "inPlace": f.inPlace}
	if f.backup != "" {
		entry["backupName"] = f.backup
		if err := r.conn.checkBackupExists(r.cmd.Context(), f.backup); err != nil {
			return nil, err
		}
	}
	if f.backupTarget != "" {
		entry["sourceBackupTargetName"] = f.backupTarget
	}
	if len(env) > 0 {
		entry["restoreEnv"] = asObjects(env, "name")
	}
	if retained, _ := component.Retention(); f.inPlace || !retained {
		announce(r.cmd, "This gives up the data on these claims:", claims)
	}
	return []any{entry}, nil
}

func (f *rebuildFlags) targets() (targets []opsv1.RebuildTarget, _ error) {
	for _, name := range f.instances {
		targets = append(targets, opsv1.RebuildTarget{Name: name})
	}
	for _, text := range f.nodes {
		instance, node, paired := strings.Cut(text, "=")
		if !paired && len(f.instances) == 1 {
			instance, node = f.instances[0], text
		}
		switch i := slices.Index(f.instances, instance); {
		case i < 0 || node == "":
			return nil, fmt.Errorf("--node %q is not INSTANCE=NODE for one of --instances", text)
		case targets[i].TargetNodeName != "":
			return nil, fmt.Errorf("--node names %q twice", instance)
		default:
			targets[i].TargetNodeName = node
		}
	}
	return targets, refuseRepeats("instances", f.instances)
}

// locate returns the component of the instances, and their claims.
func (f *rebuildFlags) locate(r *request) (component *layout.Component, claims []string, _ error) {
	sets := r.later.InstanceSets()
	for _, name := range f.instances {
		i := slices.IndexFunc(sets, func(its *layout.InstanceSet) bool { return its.Wants(name) })
		if i < 0 {
			return nil, nil, fmt.Errorf("%q is not found among the instances of cluster %q", name, r.now.Cluster.Name)
		}
		its := sets[i]
		switch {
		case component != nil && component != its.Component:
			return nil, nil, fmt.Errorf("--instances are of %q and %q; rebuild one at a time", component.Name, its.Component.Name)
		case its.Component.Sharding != nil && !f.inPlace:
			return nil, nil, errors.New("an instance of a sharding can be rebuilt only with --in-place")
		}
		component = its.Component
		instance, _ := apis.ParseInstance(its.Workload, name)
		for _, volume := range component.Volumes(instance.Template) {
			claims = append(claims, apis.ClaimName(volume, name))
		}
	}
	return component, claims, nil
}
