package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/cmd/internal/cli/term"
	"github.com/opslog/opslog/events/record"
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
		return annotations, control.Check(kind, annotations)
	}
}

func controlsCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controls NAME",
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
		if len(annotations) > 0 {
			if err := annotateCluster(cmd, c, args[0], annotations); err != nil {
				return err
			}
		}
		cluster, err := clusterKind.get(cmd.Context(), c, args[0])
		if err != nil {
			return err
		}
		table, policy := term.NewTable(cmd.OutOrStdout()), control.Read(cluster.Annotations)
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

func annotateCluster(cmd *cobra.Command, c *connection, name string, annotations map[string]string) error {
	cluster, err := clusterKind.get(cmd.Context(), c, name)
	if err != nil {
		return err
	}
	change := ops.ControlChange{Before: cluster.Annotations, After: labels.Merge(cluster.Annotations, annotations)}
	values := object{}
	for key, value := range annotations {
		if values[key] = value; value == "" {
			values[key] = nil
		}
	}
	patch, err := json.Marshal(object{"metadata": object{"annotations": values}})
	if err != nil {
		return err
	}
	annotate := func(dryRun []string) (*unstructured.Unstructured, error) {
		options := metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRun}
		patched, err := clusterKind.in(c).Patch(cmd.Context(), name, types.MergePatchType, patch, options)
		return patched, clusterKind.explain(c, err)
	}
	if err := c.checkKept(cmd.Context(), change, annotate); err != nil {
		return err
	}
	_, err = annotate(nil)
	return err
}
