package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/cmd/internal/cli/term"
	"github.com/opslog/opslog/cmd/internal/kube/kubelease"
	"github.com/opslog/opslog/executor/plan/ops"
)

// A write creates or patches an op or a Cluster. It takes the API server's dryRun option.
type write func(dryRun []string) (*unstructured.Unstructured, error)

// checkKept refuses a write that sets a control, unless an engine that keeps it is known to run.
func (c *connection) checkKept(ctx context.Context, change ops.ControlChange, do write) error {
	// A site judges what comes through a hub.
	if c.hub != nil || !change.SetsControl() {
		return nil
	}
	mode, err := kubelease.RunningMode(ctx, c.leases, c.namespace)
	switch {
	case err == nil:
		err = change.Check(mode)
	case errors.Is(err, kubelease.ErrNoEngine):
		err = fmt.Errorf("%w, and KubeBlocks' own ops controller ignores pauses, approvals, windows and soaks", err)
	case apierrors.IsForbidden(err):
		err = askWebhook(change, do)
	default:
		err = fmt.Errorf("cannot tell whether an engine runs that would keep the control: %w", err)
	}
	if err != nil {
		return term.Failed(fmt.Errorf("nothing was changed: %w", err))
	}
	return nil
}

// askWebhook serves a user who may not read the Lease. The webhook stamps only a control that it has let through.
func askWebhook(change ops.ControlChange, do write) error {
	tried, err := do([]string{metav1.DryRunAll})
	if err != nil {
		return err
	}
	for key := range labels.Merge(tried.GetAnnotations(), change.After) {
		if strings.HasPrefix(key, "opslog.io/") && tried.GetAnnotations()[key] != change.After[key] {
			return nil
		}
	}
	return fmt.Errorf("cannot tell whether an engine runs that would keep the control: opslog's webhook does not answer, "+
		"and you may not get the Leases named %s here and in %s", apis.LeaseName, apis.LeaseNamespaceForAll)
}

// creation returns the write that creates an op, and what that sets.
func (c *connection) creation(ctx context.Context, op *unstructured.Unstructured) (ops.ControlChange, write) {
	change := ops.ControlChange{Op: ops.ReadRequest(op.Object), After: op.GetAnnotations()}
	return change, func(dryRun []string) (*unstructured.Unstructured, error) {
		created, err := opsKind.in(c).Create(ctx, op, metav1.CreateOptions{FieldManager: fieldManager, DryRun: dryRun})
		return created, opsKind.explain(c, err)
	}
}
