package dumper

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/informer"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, file string) *dump.Recording {
	t.Helper()
	r, err := dump.Read([]byte(file))
	must(t, err)
	return r
}

// dumpOf returns the file that dump would write at now, if Kubernetes held what kubectl's file does. It is of all Clusters or those named.
func dumpOf(t *testing.T, file string, now time.Time, named ...record.Key) string {
	r, clusters := read(t, file), sets.New(named...)
	listing := informer.Listing{Kinds: r.Kinds}
	for _, e := range r.Entries {
		subject := e.Object.Kind == record.KindCluster || e.Object.Kind == record.KindOpsRequest
		if listing.Objects = append(listing.Objects, e.Object); subject && named == nil {
			clusters.Insert(e.Object.Key())
		}
	}
	objects, err := shareable(t.Context(), listing, now, clusters)
	must(t, err)
	saved, err := dump.Saved{Taken: now, Kinds: r.Kinds, Objects: objects}.Encode()
	must(t, err)
	return string(saved)
}

func waitsIn(t *testing.T, file string, subject explain.Subject, now time.Time) (waits []string) {
	views, err := replay.Play(t.Context(), read(t, file))
	must(t, err)
	answer, err := explain.Why(views, subject, explain.Clock{Now: now})
	must(t, err)
	for _, item := range answer.Items {
		for _, w := range item.Waits {
			waits = append(waits, fmt.Sprintln(item.Name, item.NeedsPerson, w.Reason, w.Object, w.Since, w.Detail, w.Next))
		}
	}
	return waits
}

// The causes of these reports, which are outside data, lie in Nodes, volumes, Jobs and definitions.
func TestWhatIsLeftOutChangesNoAnswer(t *testing.T) {
	const folder = "../../../../../shared/corpus/reports"
	index, err := os.ReadFile(filepath.Join(folder, "cases.json"))
	if err != nil {
		t.Skip("outside data is absent")
	}
	var cases []struct {
		File string
		Now  time.Time
	}
	must(t, json.Unmarshal(index, &cases))
	for _, c := range cases {
		file, err := os.ReadFile(filepath.Join(folder, c.File))
		must(t, err)
		// Those with notes are of KubeBlocks 0.9, which dump cannot list.
		if filepath.Ext(c.File) != ".yaml" || len(read(t, string(file)).Notes) > 0 {
			continue
		}
		got := waitsIn(t, dumpOf(t, string(file), c.Now), explain.Subject{}, c.Now)
		if want := waitsIn(t, string(file), explain.Subject{}, c.Now); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", c.File, got, want)
		}
	}
}

var (
	anHourOn = time.Date(2026, 1, 31, 10, 0, 0, 0, time.UTC)
	expand   = strings.NewReplacer(
		"OWN", "labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: a, apps.kubeblocks.io/component-name: db}",
		"NEW", `creationTimestamp: "2026-01-31T09:00:00Z"`,
	).Replace
)

// unscheduled is a Cluster whose pod no scheduler has looked at.
const unscheduled = `
{kind: Cluster, metadata: {name: a, generation: 1, NEW}, spec: {componentSpecs: [{name: db, replicas: 1}]},
  status: {phase: Creating, observedGeneration: 1}}
---
{kind: Pod, metadata: {name: a-db-0, OWN, NEW}, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data-a-db-0}}]},
  status: {phase: Pending}}
---
{kind: PersistentVolumeClaim, metadata: {name: data-a-db-0, OWN, NEW}, status: {phase: Bound}}
---
`

func TestADumpKeepsTheAgeOfAWaitForTheScheduler(t *testing.T) {
	file := expand(unscheduled)
	got, want := waitsIn(t, dumpOf(t, file, anHourOn), explain.Subject{}, anHourOn), waitsIn(t, file, explain.Subject{}, anHourOn)
	if len(got) == 0 || !strings.HasPrefix(got[0], "a true ") || !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADumpHasTheCauseBehindAnotherClustersOp(t *testing.T) {
	file := expand(unscheduled + `
{kind: OpsRequest, metadata: {name: first, NEW}, spec: {clusterName: a, type: Start}, status: {phase: Running}}
---
{kind: Cluster, metadata: {name: b}}
---
{kind: OpsRequest, metadata: {name: second, NEW, annotations: {operations.kubeblocks.io/dependent-on-successful-ops: first}},
  spec: {clusterName: b, type: Stop}, status: {phase: Pending}}
---
{kind: Cluster, metadata: {name: stranger}}`)
	saved, second := dumpOf(t, file, anHourOn, record.Key{Namespace: "default", Name: "b"}), explain.Subject{Op: "second"}
	if got := waitsIn(t, saved, second, anHourOn); len(got) == 0 || !strings.Contains(got[0], "Pod/a-db-0") {
		t.Errorf("got %q, want %q", got, waitsIn(t, file, second, anHourOn))
	}
	if strings.Contains(saved, "stranger") {
		t.Errorf("it holds a third Cluster:\n%s", saved)
	}
}

func TestADumpMayBePublished(t *testing.T) {
	saved := dumpOf(t, expand(`
kind: Cluster
metadata: {name: a, annotations: {opslog.io/edited-by: alice@example.com}}
spec: {services: [{name: public, spec: {loadBalancerIP: 192.0.2.1}}]}
---
kind: OpsRequest
metadata: {name: stop, annotations: {opslog.io/approved-by.sender: bob+ops@example.com}}
spec: {clusterName: a, type: Stop}
status: {conditions: [{type: Approved, message: "hub:bob+ops@example.com approved it."}]}
---
{kind: Service, metadata: {name: a-public, OWN}, status: {loadBalancer: {ingress: [{ip: 192.0.2.1}, {hostname: lb.example}]}}}
---
{kind: Event, metadata: {name: e}, type: Warning, involvedObject: {kind: Service, name: a-public},
  message: "lb.example at 192.0.2.1:80 does not reach 192.0.2.10"}
---
{kind: Backup, metadata: {name: nightly, OWN, annotations: {kubeblocks.io/cluster-snapshot: '{"metadata": {"name": "stranger"}}'}}}
---
{kind: ResourceQuota, metadata: {name: own-quota}}
---
{kind: ResourceQuota, metadata: {name: quota, namespace: stranger}}
`), anHourOn)
	for _, private := range []string{"alice", "bob", "lb.example", `192.0.2.1"`, "192.0.2.1:", "stranger"} {
		if strings.Contains(saved, private) {
			t.Errorf("it holds %s", private)
		}
	}
	for _, needed := range []string{"does not reach 192.0.2.10", "approved it", "nightly", "own-quota", "addresses"} {
		if !strings.Contains(saved, needed) {
			t.Errorf("it lacks %s", needed)
		}
	}
	read(t, saved)
}

func TestALinkIsNotReplaced(t *testing.T) {
	file, link := filepath.Join(t.TempDir(), "file"), filepath.Join(t.TempDir(), "stdout")
	must(t, os.WriteFile(file, nil, 0o600))
	must(t, os.Symlink(file, link))
	if must(t, checkTarget(file)); checkTarget(link) == nil {
		t.Error("a link is taken for a file")
	}
}
