package cluster

import (
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func cancelOpsCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var autoApprove bool
	var f waitFlags
	cmd := &cobra.Command{
		Use:     "cancel-ops OP",
		Short:   "Cancel a VerticalScaling or HorizontalScaling and roll it back",
		Example: `  opslog cluster cancel-ops meta-verticalscaling-x7k2p --wait`,
		Args:    oneName("OpsRequest"),
	}
	cmd.Flags().BoolVar(&autoApprove, "auto-approve", false, "do not ask for confirmation")
	f.addTo(cmd)
	addSiteFlags(cmd, true)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := f.check(); err != nil {
			return err
		}
		c, err := connectFor(cmd, kube)
		if err != nil {
			return err
		}
		op, err := opsKind.get(cmd.Context(), c, args[0])
		if err != nil {
			return err
		}
		if err := checkCancellable(op); err != nil {
			return err
		}
		announceRollback(cmd, c, op)
		if !autoApprove {
			if err := confirm(cmd, fmt.Sprintf("Cancel the %s of cluster %s", op.Spec.Type, op.Spec.ClusterName), op.Name); err != nil {
				return err
			}
		}
		// The UID keeps this off another op that took the name during the prompt.
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"cancel":true}}`, op.UID)
		raw, err := opsKind.in(c).Patch(cmd.Context(), op.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		if err != nil {
			return opsKind.explain(c, err)
		}
		if _, err := fmt.Fprintf(cmd.OutOrStdout(), "OpsRequest %s is asked to cancel\n", op.Name); err != nil || !f.wait {
			return err
		}
		return f.await(cmd, c, raw, opsv1.OpsCancelled)
	}
	return cmd
}

func checkCancellable(op *opsv1.OpsRequest) error {
	if phase := op.Status.Phase; phase.Final() || phase == opsv1.OpsCancelling {
		return fmt.Errorf("OpsRequest %s is already %s", op.Name, phase)
	}
	if op.Spec.Type != opsv1.TypeVerticalScaling && op.Spec.Type != opsv1.TypeHorizontalScaling {
		return fmt.Errorf("OpsRequest %s is a %s; only VerticalScaling and HorizontalScaling can be cancelled", op.Name, op.Spec.Type)
	}
	return nil
}
