package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/kube/kubelease"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/ops"
)

// The flag of a control has the name of its annotation.
var controlUsage = map[string]string{
	apis.AnnotationRequireApproval: "before-start or before-leader: wait there for another user's approval",
	apis.AnnotationWindow:          `disrupt members only in these hours, such as "Sat,Sun 02:00-06:00 Europe/Berlin"`,
	apis.AnnotationSoak:            "let all members serve for this long, such as 10m, before the next is disrupted",
	apis.AnnotationIgnoreWindow:    "the reason to ignore windows and soaks, in an emergency; it goes in the audit trail",
}

func flagOf(annotation string) string { return strings.TrimPrefix(annotation, "opslog.io/") }

// addControlFlags returns a function that gives the annotations whose flags were used.
func addControlFlags(cmd *cobra.Command, kind record.Kind) func() (map[string]string, error) {
	keys := record.Controls(record.KindCluster)[0].Annotations
	if kind == record.KindOpsRequest {
		keys = append(keys, apis.AnnotationIgnoreWindow)
	}
	for _, key := range keys {
		cmd.Flags().String(flagOf(key), "", controlUsage[key])
	}
	if kind == record.KindOpsRequest {
		keys = append(keys, apis.AnnotationPaused)
		cmd.Flags().Bool(flagOf(apis.AnnotationPaused), false, "submit it paused, until opslog resume")
		cmd.Flags().String("at", "", `join the queue at this time, such as "2027-03-06 02:00 Europe/Berlin"; with no zone, it is local`)
	}
	return func() (map[string]string, error) {
		annotations := map[string]string{}
		for _, key := range keys {
			flag := cmd.Flags().Lookup(flagOf(key))
			if !flag.Changed {
				continue
			}
			// An unset shell variable must not drop a safeguard.
			if annotations[key] = strings.TrimSpace(flag.Value.String()); annotations[key] == "" {
				return nil, fmt.Errorf("--%s is empty", flag.Name)
			}
			if kind == record.KindCluster && strings.EqualFold(annotations[key], "none") {
				annotations[key] = ""
			}
		}
		if flag := cmd.Flags().Lookup("at"); flag != nil && flag.Changed {
			at, err := startTime(flag.Value.String(), time.Now())
			if err != nil {
				return nil, err
			}
			annotations[apis.AnnotationNotBefore] = at.Format(time.RFC3339Nano)
			notef(cmd, "The op is to start at %s, which is in %s.", at.Format(control.TimeLayout), explain.Duration(max(time.Until(at), 0)))
		}
		return annotations, control.Check(kind, annotations)
	}
}

// startTime reads --at. A time that has passed is more likely a slip than a wish to start at once.
func startTime(text string, now time.Time) (time.Time, error) {
	at, err := control.ParseTime(text, now.Location())
	if err != nil {
		return at, fmt.Errorf("--at: %w", err)
	}
	if now.Sub(at) > time.Minute {
		return at, fmt.Errorf("--at: %s has passed; leave the flag out to start now", at.Format(control.TimeLayout))
	}
	return at, nil
}

func controlsCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controls CLUSTER",
		Short: "Show or set the approval, window and soak that a cluster requires",
		Example: `  opslog cluster controls orders --window "Sat,Sun 02:00-06:00 Europe/Berlin" --soak 10m
  opslog cluster controls orders --window none`,
		Args: oneName("cluster"),
	}
	given := addControlFlags(cmd, record.KindCluster)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		annotations, err := given()
		if err != nil {
			return err
		}
		c, err := connect(kube)
		if err != nil {
			return err
		}
		cluster := &appsv1.Cluster{}
		if err := c.get(cmd.Context(), record.KindCluster, args[0], cluster); err != nil {
			return err
		}
		if len(annotations) > 0 {
			if err := c.annotate(cmd.Context(), record.KindCluster, cluster, annotations); err != nil {
				return err
			}
		}
		table, policy := console.NewTable(cmd.OutOrStdout()), control.Read(cluster.Annotations)
		for _, key := range record.Controls(record.KindCluster)[0].Annotations {
			table.Row(flagOf(key), cmp.Or(cluster.Annotations[key], "none"))
		}
		if now := time.Now(); policy.Problem != nil {
			table.Row("problem", policy.Problem.Error())
		} else if opens := policy.Window.Next(now); opens.After(now) {
			table.Row("opens", opens.Format("Mon 2006-01-02 15:04 -07:00"))
		} else if policy.Window != nil {
			table.Row("opens", "it is open now")
		}
		return table.Flush()
	}
	return cmd
}

// annotate patches the very op or Cluster that was read, and updates target. An empty value removes the annotation.
func (c *connection) annotate(ctx context.Context, kind record.Kind, target ctrlclient.Object, annotations map[string]string) error {
	values := object{}
	for key, value := range annotations {
		if values[key] = value; value == "" {
			values[key] = nil
		}
	}
	patch := mergePatch(object{"metadata": object{"uid": target.GetUID(), "annotations": values}})
	dryRun := func() (metav1.Object, error) {
		tried := target.DeepCopyObject().(ctrlclient.Object)
		return tried, c.explain(kind, c.api.Patch(ctx, tried, patch, ctrlclient.DryRunAll))
	}
	change := ops.ControlChange{Before: target.GetAnnotations(), After: labels.Merge(target.GetAnnotations(), annotations)}
	change.Op, _ = target.(*opsv1.OpsRequest)
	if err := c.checkKept(ctx, change, dryRun); err != nil {
		return err
	}
	return c.explain(kind, c.api.Patch(ctx, target, patch))
}

// checkControlsOf is checkKept for an op that is about to be created.
func (c *connection) checkControlsOf(ctx context.Context, op *unstructured.Unstructured) error {
	change := ops.ControlChange{Op: ops.ReadRequest(op.Object), After: op.GetAnnotations()}
	return c.checkKept(ctx, change, func() (metav1.Object, error) { return c.create(ctx, op, true) })
}

// checkKept refuses a write that sets a control, unless an engine that keeps it is known to run.
func (c *connection) checkKept(ctx context.Context, change ops.ControlChange, dryRun func() (metav1.Object, error)) error {
	// A site judges what comes through a hub.
	if c.site != nil || !change.SetsControl() {
		return nil
	}
	mode, err := kubelease.RunningMode(ctx, c.leases, c.namespace)
	switch {
	case err == nil:
		err = change.Check(mode)
	case errors.Is(err, kubelease.ErrNoEngine):
		err = fmt.Errorf("%w, and KubeBlocks' own ops controller ignores pauses, approvals, windows and soaks, "+
			"as it does aborts and schedules", err)
	case apierrors.IsForbidden(err):
		err = askWebhook(change, dryRun)
	default:
		err = fmt.Errorf("cannot tell whether an engine runs that would keep the control: %w", err)
	}
	if err != nil {
		return console.Failed(fmt.Errorf("nothing was changed: %w", err))
	}
	return nil
}

// askWebhook serves a user who may not read the Lease. The webhook stamps only a control that it has let through.
func askWebhook(change ops.ControlChange, dryRun func() (metav1.Object, error)) error {
	tried, err := dryRun()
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
