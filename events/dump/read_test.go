package dump

import (
	"errors"
	"fmt"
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
	for text := range pastes {
		f.Add([]byte(text))
	}
	f.Add([]byte(`{apiVersion: apps.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: a}, spec: {clusterRef: c, type: Stop}}`))
	f.Fuzz(func(t *testing.T, file []byte) { checkRead(t, []File{{Content: file}}) })
}

// checkRead holds whatever can be read to what Recording promises.
func checkRead(t *testing.T, files []File) {
	trace, err := ReadFiles(files)
	if err != nil {
		return
	}
	if !slices.IsSortedFunc(trace.Entries, func(a, b Entry) int { return a.Time.Compare(b.Time) }) || trace.Listed > len(trace.Entries) {
		t.Error("the entries are not in order of time, or fewer than were listed")
	}
	for _, e := range trace.Entries {
		if e.Time.After(trace.Latest) || !complete(e.Object) || !slices.Contains(trace.Kinds, e.Object.Kind) {
			t.Errorf("%+v at %s, in a trace of %v that ends at %s", e.Object, e.Time, trace.Kinds, trace.Latest)
		}
	}
}

var pastes = map[string]string{
	"Name:         a\nNamespace:    prod\nLabels:       a=b\n              c=d\nKind:  Cluster\n":    "kubectl describe",
	"$ kubectl describe node n\r\nName:               n\r\nRoles:              <none>\r\n":           "kubectl describe",
	"```\n    Events:\n      Type     Reason   Age\n      Warning  BackOff  5m\n```\n":               "kubectl describe",
	"Status:\n  Conditions:\n    Last Transition Time:  2026-03-19T08:00:00Z\n":                      "kubectl describe",
	"NAME   CLUSTER-DEFINITION   STATUS\na      mysql                Updating\n":                     "table",
	"LAST SEEN   TYPE      REASON    MESSAGE\n5m          Warning   BackOff   a: b: c\n":             "table",
	"2026-09-08T09:39:40.120Z\tINFO\tbuild error: a: b\t{\"controller\": \"component\"}\n":           "log",
	"E0908 09:39:40.120000       1 reflector.go:1] failed\n":                                         "log",
	"[pod/kubeblocks-0/manager] 2026-09-08T09:39:40Z ERROR no\n":                                     "log",
	"Defaulted container \"manager\" out of: manager\n{\"level\":\"info\",\"msg\":\"a\"}\n":          "log",
	`{"time":"2026-09-08T09:39:40Z","msg":"a","kind":"Cluster"}` + "\n" + `{"time":"2026-09-08T09:3`: "log",
	"# a comment\nsome words: with: colons\n":                                                        "neither YAML nor JSON",
	"BZh91AY&SY\x00\xff": "not text",
}

func TestOtherFormsAreNamed(t *testing.T) {
	for text, form := range pastes {
		for _, file := range []string{text, gzipOf(t, text)} {
			_, err := Read([]byte(file))
			got := fmt.Sprint(err)
			if !strings.Contains(got, form) || !strings.Contains(got, "opslog dump") || strings.Contains(got, "cut short") {
				t.Errorf("%q: %v, want %s", text, err, form)
			}
		}
	}
	quoting := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  notes: |\n    Name:  a\n    2026-09-08T09:39:40Z no\n---\n"
	statusFirst := "status:\n  message: |\n    2026-09-08T09:39:40Z no\nmetadata: {name: b}\nkind: Cluster\n---\n"
	for _, manifest := range []string{quoting, statusFirst} {
		if _, err := Read([]byte(manifest + aCluster)); err != nil {
			t.Errorf("a manifest that quotes them: %v", err)
		}
	}
}

func TestAValueOfTheWrongTypeIsNamed(t *testing.T) {
	for object, want := range map[string]string{
		`{kind: InstanceSet, metadata: {name: a}, spec: {replicas: "3"}}`:                         `InstanceSet/a: spec.replicas is the text "3"; write it without quotes`,
		`{kind: Cluster, metadata: {name: a}, spec: {componentSpecs: [{}, {replicas: "3"}]}}`:     `Cluster/a: spec.componentSpecs[1].replicas is the text "3"`,
		`{kind: Cluster, metadata: {name: a, generation: "2"}}`:                                   `Cluster/a: metadata.generation is the text "2"`,
		`{kind: Component, metadata: {name: a, generation: "2"}}`:                                 `Component/a: metadata.generation is the text "2"`,
		`{kind: OpsRequest, metadata: {name: a}, spec: {cancel: "true"}}`:                         `OpsRequest/a: spec.cancel is the text "true"`,
		`{kind: Pod, metadata: {name: a}, status: {containerStatuses: [{restartCount: "4"}]}}`:    `Pod/a: status.containerStatuses[0].restartCount is the text "4"`,
		`{kind: Event, metadata: {name: a}, type: Warning, count: "7"}`:                           `Event/a: count is the text "7"`,
		`{kind: Pod, metadata: {name: a}, spec: {containers: [{env: [{name: A, value: 1234}]}]}}`: `Pod/a: spec.containers[0].env[0].value must be text`,
		`{kind: Pod, metadata: {name: a}, spec: {containers: {name: a}}}`:                         `Pod/a: spec.containers cannot be a map`,
		`{kind: PersistentVolumeClaim, metadata: {name: a}, status: {capacity: {storage: lots}}}`: `PersistentVolumeClaim/a: status.capacity.storage: quantities`,
	} {
		if _, err := Read([]byte(object)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

func TestOneBadObjectHidesNoOtherAnswer(t *testing.T) {
	const ofB = "labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: b}"
	for object, c := range map[string]struct {
		note    string
		leftOut bool
	}{
		`{kind: Cluster, metadata: {name: b}, spec: {componentSpecs: [{replicas: "3"}]}}`: {"Cluster/b: spec.componentSpecs[0]", true},
		`{kind: Component, metadata: {name: c, ` + ofB + `}, spec: {replicas: "3"}}`:      {"Component/c: spec.replicas", true},
		`{kind: OpsRequest, metadata: {name: c}, spec: {clusterName: b, force: "true"}}`:  {"OpsRequest/c: spec.force", true},
		`{kind: ComponentDefinition, metadata: {name: c}, spec: {minReadySeconds: "3"}}`:  {"ComponentDefinition/c: spec.minReady", false},

		`{kind: OpsDefinition, metadata: {name: c}, spec: {actions: [{workload: {backoffLimit: "3"}}]}}`: {"OpsDefinition/c: spec.actions[0]", false},
		`{apiVersion: opslog.io/v1, kind: OpsRollout, metadata: {name: b}, spec: {batch: "3"}}`:          {"OpsRollout/b: spec.batch", false},

		`{kind: OpsRequest, metadata: {name: c}, spec: {clusterName: b, force: "true"}, status: {phase: Failed}}`:   {"spec.force", false},
		`{apiVersion: ` + oldAPI + `, kind: Cluster, metadata: {name: b}, spec: {componentSpecs: [{replicas: x}]}}`: {"0.9", true},
	} {
		got, err := Read([]byte(aCluster + "\n---\n{kind: Cluster, metadata: {name: b}}\n---\n" + object))
		must(t, err)
		holds := func(cluster string) bool {
			return slices.ContainsFunc(got.Entries, func(e Entry) bool { return e.Object.Cluster == cluster })
		}
		leftOut := !holds("b") && len(got.LeftOut) == 1
		if !holds("a") || leftOut != c.leftOut || !strings.Contains(fmt.Sprint(got.Notes), c.note) {
			t.Errorf("%s: %+v", object, got)
		}
	}
}

func TestAliasesCannotEvadeTheLimit(t *testing.T) {
	repeated := func(times int) []byte {
		return fmt.Appendf(nil, "kind: Cluster\nmetadata: {name: a}\ntext: &a %s\nagain: [%s]\n",
			strings.Repeat("x", 10_000), strings.Repeat("*a, ", times))
	}
	if _, err := Read(repeated(3)); err != nil {
		t.Errorf("a few aliases: %v", err)
	}
	if _, err := Read(repeated(2 * maxGrowth)); !errors.Is(err, errAliases) {
		t.Errorf("many aliases: %v", err)
	}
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
		"```\nGOOD\n```\n":            "Markdown",
		"  kind: Cluster\nspec: {}\n": "document 1 is",
	} {
		if _, err := Read([]byte(expand(file))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", file, err, want)
		}
	}
	for file, want := range map[string]int{
		"FLOW": 1, "{kind: LIST, items: [FLOW]}": 1, "FLOW # a comment\n---\nGOOD\n": 2, "GOOD\r\n---\r\nFLOW\r\n": 2,
		"---\n# empty\n---\nBLOCK\n...\n---\nFLOW\n---\n": 2,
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
