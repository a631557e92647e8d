package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/events/record"
)

const none = "<none>"

// listFlags are the flags that the list commands share.
type listFlags struct {
	selector, output string
	allNamespaces    bool
	showLabels       bool
}

func (f *listFlags) addTo(cmd *cobra.Command, selects string) {
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "label selector for the "+selects)
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	cmd.Flags().StringVarP(&f.output, "output", "o", "table", "table, wide, json, yaml or name")
	cmd.Flags().BoolVar(&f.showLabels, "show-labels", false, "add a column of labels")
}

func (f *listFlags) connect(kube *genericclioptions.ConfigFlags) (*connection, error) {
	if f.output != "table" && f.output != "wide" && objectPrinter(f.output) == nil {
		return nil, fmt.Errorf("--output %q is not table, wide, json, yaml or name", f.output)
	}
	c, err := connect(kube)
	if err == nil && f.allNamespaces {
		c.namespace = metav1.NamespaceAll
	}
	return c, err
}

// An item is a listed object, decoded and also as stored, with the fields that we do not model.
type item[T any] struct {
	object *T
	raw    *unstructured.Unstructured
}

func listItems[T any](ctx context.Context, c *connection, kind record.Kind, options metav1.ListOptions) ([]item[T], error) {
	list := kubeapi.List(kind)
	err := c.list(ctx, kind, options, list)
	items := make([]item[T], len(list.Items))
	for i := range items {
		items[i] = item[T]{new(T), &list.Items[i]}
		err = cmp.Or(err, decode(items[i].raw, items[i].object))
	}
	return items, err
}

// findClusters returns the named Clusters that match selector, or all that do.
func findClusters(ctx context.Context, c *connection, names []string, selector string) ([]item[appsv1.Cluster], error) {
	options := metav1.ListOptions{LabelSelector: selector}
	if len(names) == 1 {
		options.FieldSelector = named(names[0]).FieldSelector
	}
	clusters, err := listItems[appsv1.Cluster](ctx, c, record.KindCluster, options)
	if err != nil || len(names) == 0 {
		return clusters, err
	}
	for _, name := range names {
		if selector == "" && !slices.ContainsFunc(clusters, func(i item[appsv1.Cluster]) bool { return i.object.Name == name }) {
			return nil, fmt.Errorf("cluster %q not found in %s", name, c.scope())
		}
	}
	return slices.DeleteFunc(clusters, func(i item[appsv1.Cluster]) bool { return !slices.Contains(names, i.object.Name) }), nil
}

func (c *connection) scope() string {
	if c.namespace == metav1.NamespaceAll {
		return "any namespace"
	}
	return fmt.Sprintf("namespace %q", c.namespace)
}

// A row is one object, and its cells in a table.
type row struct {
	raw   *unstructured.Unstructured
	cells []string
}

// print writes rows in the chosen format. An empty table becomes ifEmpty, on stderr.
func (f *listFlags) print(cmd *cobra.Command, header []string, rows []row, ifEmpty string) error {
	if printer := objectPrinter(f.output); printer != nil {
		list := &unstructured.UnstructuredList{Object: object{"apiVersion": "v1", "kind": "List"}}
		for _, r := range rows {
			list.Items = append(list.Items, *r.raw)
		}
		return printer.PrintObj(list, cmd.OutOrStdout())
	}
	if len(rows) == 0 {
		notef(cmd, "%s", ifEmpty)
		return nil
	}
	if f.showLabels {
		header = append(header, "LABELS")
	}
	table := console.NewTable(cmd.OutOrStdout(), header...)
	for _, r := range rows {
		if f.showLabels {
			r.cells = append(r.cells, labels.FormatLabels(r.raw.GetLabels()))
		}
		table.Row(r.cells...)
	}
	return table.Flush()
}

// objectPrinter returns nil for a format that does not print whole objects.
func objectPrinter(format string) printers.ResourcePrinter {
	switch format {
	case "json":
		return &printers.JSONPrinter{}
	case "yaml":
		return &printers.YAMLPrinter{}
	case "name":
		return &printers.NamePrinter{}
	}
	return nil
}

// formatTime uses kbcli's layout.
func formatTime(t *metav1.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("Jan 02,2006 15:04 UTC-0700")
}

// oneOf checks a filter's values against the known ones, ignoring case, and
// returns them as the API writes them.
func oneOf(flag string, values []string, known ...string) ([]string, error) {
	canonical := make([]string, len(values))
	for i, value := range values {
		at := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, value) })
		if at < 0 {
			return nil, fmt.Errorf("--%s %q is not one of %s", flag, value, strings.Join(known, ", "))
		}
		canonical[i] = known[at]
	}
	return canonical, nil
}

// passes reports whether value gets through a filter, which is open if empty.
func passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}
