package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/ops"
)

func listOpsCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var f listFlags
	var filter opsFilter
	cmd := &cobra.Command{
		Use:     "list-ops [CLUSTER...]",
		Aliases: []string{"ls-ops"},
		Short:   "List unfinished and failed ops, oldest first",
		Example: `  opslog cluster list-ops meta

  opslog cluster list-ops -A --status all --type restart`,
	}
	f.addTo(cmd, "ops")
	cmd.Flags().StringSliceVar(&filter.phases, "status", []string{"pending", "creating", "running", "cancelling", "failed"},
		`phases to show, or "all"`)
	cmd.Flags().StringSliceVar(&filter.types, "type", nil, "op types to show")
	cmd.Flags().StringSliceVar(&filter.names, "name", nil, "ops to show, whatever their phase")
	cmd.RunE = func(cmd *cobra.Command, clusters []string) error {
		if err := filter.normalize(cmd.Flags().Changed("status")); err != nil {
			return err
		}
		c, err := f.connect(kube)
		if err != nil {
			return err
		}
		found, err := listItems[opsv1.OpsRequest](cmd.Context(), c, record.KindOpsRequest, metav1.ListOptions{LabelSelector: f.selector})
		if err != nil {
			return err
		}
		// Not by label: an op has none until an engine has seen it.
		found = slices.DeleteFunc(found, func(i item[opsv1.OpsRequest]) bool { return !passes(clusters, i.object.Spec.ClusterName) })
		if len(found) == 0 && len(clusters) > 0 {
			if _, err := findClusters(cmd.Context(), c, clusters, ""); err != nil {
				return err
			}
		}
		slices.SortStableFunc(found, func(a, b item[opsv1.OpsRequest]) int {
			return a.object.CreationTimestamp.Compare(b.object.CreationTimestamp.Time)
		})
		var rows []row
		for _, listed := range found {
			if op := listed.object; filter.admits(op) {
				rows = append(rows, row{listed.raw, []string{
					op.Name, op.Namespace, string(op.Spec.Type), op.Spec.ClusterName, strings.Join(opComponents(op), ","),
					string(op.Status.Phase), op.Status.Progress, formatTime(&op.CreationTimestamp),
				}})
			}
		}
		ifEmpty := "No ops found in " + c.scope() + "."
		if len(found) > 0 && len(filter.phases) > 0 {
			ifEmpty = "No ops match; --status all shows those of every phase."
		}
		header := []string{"NAME", "NAMESPACE", "TYPE", "CLUSTER", "COMPONENT", "STATUS", "PROGRESS", "CREATED-TIME"}
		return f.print(cmd, header, rows, ifEmpty)
	}
	return cmd
}

type opsFilter struct{ phases, types, names []string }

func (f *opsFilter) normalize(phasesGiven bool) (err error) {
	for i, phase := range f.phases {
		if strings.EqualFold(phase, "canceling") { // as kbcli writes it
			f.phases[i] = string(opsv1.OpsCancelling)
		}
	}
	f.phases, err = oneOf("status", f.phases,
		"all", "Pending", "Creating", "Running", "Cancelling", "Succeed", "Failed", "Cancelled", "Aborted")
	if err != nil {
		return err
	}
	if byNameOnly := len(f.names) > 0 && !phasesGiven; byNameOnly || slices.Contains(f.phases, "all") {
		f.phases = nil
	}
	f.types, err = oneOf("type", f.types, texts(ops.Types(), func(t opsv1.OpsType) string { return string(t) })...)
	return err
}

// admits counts an op that no engine has seen as Pending, so that it is not hidden.
func (f *opsFilter) admits(op *opsv1.OpsRequest) bool {
	phase := cmp.Or(op.Status.Phase, opsv1.OpsPending)
	return passes(f.phases, string(phase)) && passes(f.types, string(op.Spec.Type)) && passes(f.names, op.Name)
}

// opComponents returns the components that an op names, or else those that its status does.
func opComponents(op *opsv1.OpsRequest) []string {
	var names []string
	for _, e := range op.Spec.VerticalScaling {
		names = append(names, e.ComponentName)
	}
	for _, e := range op.Spec.HorizontalScaling {
		names = append(names, e.ComponentName)
	}
	for _, e := range op.Spec.VolumeExpansion {
		names = append(names, e.ComponentName)
	}
	for _, e := range op.Spec.Reconfigures {
		names = append(names, e.ComponentName)
	}
	for _, e := range slices.Concat(op.Spec.Restart, op.Spec.Stop, op.Spec.Start) {
		names = append(names, e.ComponentName)
	}
	if len(names) == 0 {
		return slices.Sorted(maps.Keys(op.Status.Components))
	}
	return names
}
