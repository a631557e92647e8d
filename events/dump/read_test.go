package dump

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/opslog/opslog/events/record"
)

func FuzzRead(f *testing.F) {
	f.Add([]byte(`{"type": "ADDED", "time": "2026-01-31T09:00:00Z", "object": {"kind": "OpsRequest", "metadata": {"name": "a", "resourceVersion": "1"}, "spec": {"clusterName": "c"}}}
{"type": "DELETED", "time": 1769850001.5, "object": {"kind": "Pod", "metadata": {"name": "c-0", "creationTimestamp": "2026-01-31T08:00:00Z"}}}
{"type": "ERROR", "object": {}}`))
	f.Add([]byte(`apiVersion: v1
items:
- {kind: Cluster, metadata: {name: c, uid: u}, spec: {componentSpecs: [{name: db, env: [{name: PASSWORD, value: secret}]}]}}
- {apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: e}, type: Warning, regarding: {kind: Cluster, name: c}, note: secret}
kind: List
`))
	f.Fuzz(func(t *testing.T, file []byte) {
		trace, err := Read(file)
		if err != nil {
			return
		}
		if !slices.IsSortedFunc(trace.Entries, func(a, b Entry) int { return a.Time.Compare(b.Time) }) {
			t.Error("the entries are not in order of time")
		}
		for _, e := range trace.Entries {
			if e.Time.After(trace.Latest) || e.Object.UID == "" || !slices.Contains(trace.Kinds, e.Object.Kind) {
				t.Errorf("%+v at %s, in a trace of %v that ends at %s", e.Object, e.Time, trace.Kinds, trace.Latest)
			}
		}
	})
}

func TestNothingAfterAFaultIsDropped(t *testing.T) {
	expand := strings.NewReplacer("GOOD", `{"kind": "Cluster", "metadata": {"name": "a"}}`, "COMMA", `{"kind": "Cluster", "metadata": {"name": "b"},}`,
		"FLOW", `{kind: Cluster, metadata: {name: c}}`, "BLOCK", "kind: Cluster\nmetadata: {name: d}").Replace
	for file, want := range map[string]string{
		"COMMA\nGOOD\n":               "line 1: document 1 is not JSON",
		"GOOD\nCOMMA\nGOOD\n":         "line 2: document 2 is not JSON",
		"GOOD\nGOOD\nCOMMA\nGOOD\n":   "line 3: document 3 is not JSON",
		"FLOW\nFLOW\n":                "line 1: document 1",
		"# a comment\nGOOD\nGOOD\n":   "document 1 is",
		"[GOOD]\n[GOOD]\n":            "document 1 is",
		"GOOD\n---\nFLOW\nFLOW\n":     "document 2 is",
		"BLOCK\n...\nFLOW\n":          "document 1 is",
		"  kind: Cluster\nspec: {}\n": "document 1 is",
	} {
		if _, err := Read([]byte(expand(file))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", file, err, want)
		}
	}
	for file, want := range map[string]int{
		"FLOW": 1, "FLOW # a comment\n---\nGOOD\n": 2, "GOOD\r\n---\r\nFLOW\r\n": 2, "---\n# empty\n---\nBLOCK\n...\n---\nFLOW\n---\n": 2,
	} {
		if got, err := Read([]byte(expand(file))); err != nil || len(got.Entries) != want {
			t.Errorf("%q: %+v, %v, want %d objects", file, got, err, want)
		}
	}
}

func TestWholeNumbersMayHaveAPoint(t *testing.T) {
	for _, three := range []string{"3", "3.0", "3e0"} {
		got, err := Read([]byte(`{"kind": "Cluster", "metadata": {"name": "a", "generation": ` + three + `}}`))
		if err != nil || got.Entries[0].Object.Generation != 3 {
			t.Errorf("%s: %+v, %v", three, got, err)
		}
	}
}

func TestAnotherOperatorsKindsAreNotTakenForOurs(t *testing.T) {
	got, err := Read([]byte(`
{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: orders}}
---
{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: billing}}
---
{apiVersion: velero.io/v1, kind: BackupList, items: []}
---
{apiVersion: v1, kind: PodList, items: []}
---
{kind: Event, metadata: {name: ours}, type: Warning, involvedObject: {apiVersion: apps.kubeblocks.io/v1, kind: Cluster, name: orders}}
---
{kind: Event, metadata: {name: theirs}, type: Warning, involvedObject: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: orders}}
`))
	if err != nil {
		t.Fatal(err)
	}
	clusters := map[string]string{}
	for _, e := range got.Entries {
		clusters[e.Object.Name] = e.Object.Cluster
	}
	if want := map[string]string{"orders": "orders", "ours": "orders", "theirs": ""}; !maps.Equal(clusters, want) {
		t.Errorf("the objects belong to %v, want %v", clusters, want)
	}
	if want := []record.Kind{record.KindCluster, record.KindEvent, record.KindPod}; !slices.Equal(got.Kinds, want) {
		t.Errorf("it knows %v, want %v", got.Kinds, want)
	}
}
