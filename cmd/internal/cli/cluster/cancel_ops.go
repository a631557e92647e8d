package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/ops"
)

func cancelOpsCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var autoApprove bool
	var f waitFlags
	cmd := &cobra.Command{
		Use:     "cancel-ops OP",
		Short:   fmt.Sprintf("Cancel an op and roll it back, if its type is one of %v", ops.Cancellable()),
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
		op := &opsv1.OpsRequest{}
		if err := c.get(cmd.Context(), record.KindOpsRequest, args[0], op); err != nil {
			return err
		}
		if err := checkCancellable(op); err != nil {
			return err
		}
		// To cancel takes no right to read more than the op.
		if err := announceRollback(cmd, c, op); err != nil {
			notef(cmd, "This removes any pods that the op has added, and their claims unless they are retained. "+
				"They cannot be named: %v", err)
		}
		if !autoApprove {
			if err := confirm(cmd, fmt.Sprintf("Cancel the %s of cluster %s", op.Spec.Type, op.Spec.ClusterName), op.Name); err != nil {
				return err
			}
		}
		if err := c.cancel(cmd.Context(), op); err != nil {
			return err
		}
		if _, err := fmt.Fprintf(cmd.OutOrStdout(), "OpsRequest %s is asked to cancel\n", op.Name); err != nil || !f.wait {
			return err
		}
		return f.await(cmd, c, op, opsv1.OpsCancelled)
	}
	return cmd
}

// cancel goes by the UID, which keeps it off another op that took the name during the prompt.
func (c *connection) cancel(ctx context.Context, op *opsv1.OpsRequest) error {
	if c.site != nil {
		_, err := c.site.send(ctx, op, op.Spec.ClusterName, link.Command{Verb: record.CommandCancel, UID: string(op.UID)})
		return err
	}
	patch := mergePatch(object{"metadata": object{"uid": op.UID}, "spec": object{"cancel": true}})
	return c.explain(record.KindOpsRequest, c.api.Patch(ctx, op, patch))
}

func checkCancellable(op *opsv1.OpsRequest) error {
	if phase := op.Status.Phase; phase.Final() || phase == opsv1.OpsCancelling {
		return fmt.Errorf("OpsRequest %s is already %s", op.Name, phase)
	}
	if cancellable := ops.Cancellable(); !slices.Contains(cancellable, op.Spec.Type) {
		return fmt.Errorf("OpsRequest %s is a %s; only these can be cancelled: %v", op.Name, op.Spec.Type, cancellable)
	}
	return nil
}

// announceRollback names the claims that the cancelling of op would delete.
func announceRollback(cmd *cobra.Command, c *connection, op *opsv1.OpsRequest) error {
	if !ops.ProfileOf(&op.Spec).MovesMembers {
		return nil
	}
	recorded, err := c.record(cmd.Context(), record.KindOpsRequest, op.Name)
	if err != nil {
		return err
	}
	now, err := c.snapshot(cmd, op.Spec.ClusterName, readsMembers)
	if err != nil {
		return err
	}
	claims, err := now.TryCancel(recorded)
	announce(cmd, deletesClaims, claims)
	return err
}
