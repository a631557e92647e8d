package kinds

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/opslog/opslog/events/record"
)

// faults returns what a row lacks, or has wrong.
func faults(row Row) (found []string) {
	fault := func(is bool, what string) {
		if is {
			found = append(found, what)
		}
	}
	gvk := row.Kind.GroupKind().WithVersion(row.Version)
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	fault(row.Kind == "" || record.KindFor(gvk.GroupKind()) != row.Kind, "Kind is not spelt as record.KindFor spells it")
	fault(row.Version == "", "Version is missing")
	fault(row.Resource != plural.Resource, "Resource is not "+plural.Resource)
	fault(row.Conversion.Full == (row.Conversion.Summarize != nil), "Conversion is missing")

	builtIn := scheme.Scheme.AllKnownTypes()[gvk]
	fault(gvk.Group == "" && builtIn == nil, "Kind lacks its group")
	if builtIn != nil {
		fault(!row.BuiltIn() || row.Conversion.builtIn.Elem() != builtIn, "Conversion does not take the type "+builtIn.String())
	} else {
		fault(row.BuiltIn(), "Conversion takes the type of another kind or version")
	}
	parsed := record.Object{Ref: record.Ref{Kind: row.Kind}, Manifest: []byte("{}")}
	parsed.Parse()
	fault(row.Conversion.Full && parsed.Typed == nil, "record.Object.Parse does not know its API type")

	fault(row.View == 0, "View is missing")
	fault(row.View == ByLabel && row.ClusterScoped, "a cluster-scoped object cannot join a view by its labels")
	fault(!slices.ContainsFunc(everyMode, row.Watched), "Access watches it in no mode")
	fault((row.Finalizer == "") != (len(row.FinalizedIn) == 0), "Finalizer and FinalizedIn go together")
	return found
}

func TestEveryRowIsComplete(t *testing.T) {
	for _, row := range table {
		for _, fault := range faults(row) {
			t.Errorf("%s: %s", row.Kind, fault)
		}
	}
	if len(byKind) != len(table) {
		t.Error("a kind has two rows")
	}
}

func TestAnIncompleteRowIsNoticed(t *testing.T) {
	for want, spoil := range map[string]func(*Row){
		"not spelt":             func(r *Row) { r.Kind = "Cluster.apps.kubeblocks.io" },
		"lacks its group":       func(r *Row) { r.Kind = "Job" },
		"Version is missing":    func(r *Row) { r.Version = "" },
		"Resource is not pods":  func(r *Row) { r.Resource = "pod" },
		"Conversion is missing": func(r *Row) { r.Conversion = Conversion{} },
		"does not take":         func(r *Row) { r.Conversion = metadataOnly[*corev1.Node]() },
		"another kind":          func(r *Row) { r.Version = "v2" },
		"Parse does not know":   func(r *Row) { r.Conversion = fullManifest },
		"View is missing":       func(r *Row) { r.View = 0 },
		"cluster-scoped":        func(r *Row) { r.ClusterScoped = true },
		"in no mode":            func(r *Row) { r.Access = []Access{manageInStandalone} },
		"go together":           func(r *Row) { r.FinalizedIn = writing },
	} {
		row := Get(record.KindPod)
		spoil(&row)
		if got := strings.Join(faults(row), "; "); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
