package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain/printable"
)

func describeOpsCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "describe-ops OP...",
		Aliases: []string{"desc-ops"},
		Short:   "Show what ops asked for, how far they are and what they wait for",
		Example: `  opslog cluster describe-ops meta-verticalscaling-x7k2p`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				return errors.New("describe-ops needs the name of an OpsRequest; list-ops shows them")
			}
			c, err := connectFor(cmd, kube)
			if err != nil {
				return err
			}
			var p page
			for _, name := range names {
				op := &opsv1.OpsRequest{}
				if err := c.get(cmd.Context(), record.KindOpsRequest, name, op); err != nil {
					return err
				}
				p.describe(op, time.Now())
				p.warnings(cmd.Context(), c, op)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), p.String())
			return err
		},
	}
	addSiteFlags(cmd, false)
	return cmd
}

// A page is a description being written. All that enters it is cleaned.
type page struct{ strings.Builder }

func (p *page) section(title string) {
	if p.Len() > 0 {
		p.WriteString("\n")
	}
	p.WriteString(printable.Line(title) + "\n")
}

func (p *page) rows(rows ...[]string) {
	table := console.NewTable(p)
	for _, cells := range rows {
		table.Row(append([]string{"  " + cells[0]}, cells[1:]...)...)
	}
	_ = table.Flush() // A Builder cannot fail.
}

// table writes a section, unless it has no rows.
func (p *page) table(title string, header []string, rows [][]string) {
	if len(rows) > 0 {
		p.section(title)
		p.rows(append([][]string{header}, rows...)...)
	}
}

func (p *page) describe(op *opsv1.OpsRequest, now time.Time) {
	p.section("Spec:")
	p.rows([]string{"Name:", op.Name}, []string{"Namespace:", op.Namespace}, []string{"Cluster:", op.Spec.ClusterName},
		[]string{"Type:", string(op.Spec.Type)})
	for i, line := range commandLines(op) {
		if i == 0 {
			p.section("Command:")
		}
		p.rows([]string{line})
	}
	p.lastConfiguration(op)
	p.status(op, now)

	var conditions [][]string
	for _, c := range op.Status.Conditions {
		conditions = append(conditions, []string{formatTime(&c.LastTransitionTime), c.Type, c.Reason, string(c.Status), c.Message})
	}
	p.table("Conditions:", []string{"LAST-TRANSITION-TIME", "TYPE", "REASON", "STATUS", "MESSAGE"}, conditions)
}

func (p *page) lastConfiguration(op *opsv1.OpsRequest) {
	var header []string
	var rows [][]string
	components := op.Status.LastConfiguration.Components
	for _, name := range slices.Sorted(maps.Keys(components)) {
		switch last := components[name]; op.Spec.Type {
		case opsv1.TypeVerticalScaling:
			header = []string{"COMPONENT", "REQUEST-CPU", "REQUEST-MEMORY", "LIMIT-CPU", "LIMIT-MEMORY"}
			rows = append(rows, resourceCells(name, last.ResourceRequirements))
			for _, t := range last.Instances {
				rows = append(rows, resourceCells(name+"/"+t.Name, *cmp.Or(t.Resources, &corev1.ResourceRequirements{})))
			}
		case opsv1.TypeHorizontalScaling:
			header = []string{"COMPONENT", "REPLICAS"}
			count := none
			if last.Shards != nil {
				count = fmt.Sprintf("%d shards", *last.Shards)
			} else if last.Replicas != nil {
				count = fmt.Sprint(*last.Replicas)
			}
			rows = append(rows, []string{name, count})
		case opsv1.TypeVolumeExpansion:
			header = []string{"COMPONENT", "VOLUME-CLAIM-TEMPLATE", "STORAGE"}
			for _, claim := range last.VolumeClaimTemplates {
				rows = append(rows, []string{name, claim.Name, formatAmount(claim.Storage)})
			}
		case opsv1.TypeUpgrade:
			header = []string{"COMPONENT", "COMPONENT-DEFINITION", "SERVICE-VERSION"}
			rows = append(rows, []string{name, last.ComponentDefinitionName, last.ServiceVersion})
		}
	}
	p.table("Last Configuration:", header, rows)
}

func resourceCells(owner string, r corev1.ResourceRequirements) []string {
	return []string{
		owner, amountOrNone(r.Requests, corev1.ResourceCPU), amountOrNone(r.Requests, corev1.ResourceMemory),
		amountOrNone(r.Limits, corev1.ResourceCPU), amountOrNone(r.Limits, corev1.ResourceMemory),
	}
}

func (p *page) status(op *opsv1.OpsRequest, now time.Time) {
	status := op.Status
	// An item that an ended op left unfinished does not go on ageing.
	if status.CompletionTimestamp != nil {
		now = status.CompletionTimestamp.Time
	}
	p.section("Status:")
	p.rows(slices.DeleteFunc([][]string{
		{"Start Time:", formatTime(status.StartTimestamp)},
		{"Completion Time:", formatTime(status.CompletionTimestamp)},
		{"Duration:", elapsed(status.StartTimestamp, status.CompletionTimestamp, now)},
		{"Status:", cmp.Or(string(status.Phase), stateOf(op))},
		{"Progress:", status.Progress},
		{"Waiting:", currentWait(op)},
	}, func(cells []string) bool { return cells[1] == "" })...)

	var details [][]string
	for _, name := range slices.Sorted(maps.Keys(status.Components)) {
		for _, d := range status.Components[name].ProgressDetails {
			key := cmp.Or(d.ObjectKey, d.ActionName)
			if d.Group != "" {
				key += "(" + d.Group + ")"
			}
			details = append(details, []string{key, string(d.Status), cmp.Or(elapsed(d.StartTime, d.EndTime, now), none), d.Message})
		}
	}
	p.table("Progress Details:", []string{"OBJECT-KEY", "STATUS", "DURATION", "MESSAGE"}, details)
}

func elapsed(start, end *metav1.Time, now time.Time) string {
	if start.IsZero() {
		return ""
	}
	if !end.IsZero() {
		now = end.Time
	}
	return duration.HumanDuration(max(0, now.Sub(start.Time)))
}

func (p *page) warnings(ctx context.Context, c *connection, op *opsv1.OpsRequest) {
	selector := fields.Set{"involvedObject.uid": string(op.UID), "type": corev1.EventTypeWarning}
	var events corev1.EventList
	if err := c.list(ctx, record.KindEvent, metav1.ListOptions{FieldSelector: selector.String()}, &events); err != nil {
		p.section("Warning Events: " + err.Error())
		return
	}
	if len(events.Items) == 0 {
		p.section("Warning Events: " + none)
		return
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b).Time) })
	var rows [][]string
	for _, e := range events.Items {
		rows = append(rows, []string{formatTime(lastSeen(e)), e.Type, e.Reason, "OpsRequest/" + op.Name, e.Message})
	}
	p.table("Warning Events:", []string{"TIME", "TYPE", "REASON", "OBJECT", "MESSAGE"}, rows)
}

func lastSeen(e corev1.Event) *metav1.Time {
	if e.LastTimestamp.IsZero() {
		return &e.CreationTimestamp
	}
	return &e.LastTimestamp
}
