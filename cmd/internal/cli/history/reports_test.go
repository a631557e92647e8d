package history

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/opslog/opslog/executor/explain"
)

// TestReports asks why of situations from public bug reports, which are outside data.
func TestReports(t *testing.T) {
	const folder = "../../../../../shared/corpus/reports"
	index, err := os.ReadFile(filepath.Join(folder, "cases.json"))
	if err != nil {
		t.Skipf("outside data is absent: %v", err)
	}
	var cases []struct {
		File, Now, Cause string
		Holds            []string `json:"answer_holds"`
	}
	if must(t, json.Unmarshal(index, &cases)); len(cases) == 0 {
		t.Fatal("there are no cases")
	}
	for _, c := range cases {
		t.Run(c.File, func(t *testing.T) {
			t.Parallel()
			args := []string{"why", "-A", "--from", filepath.Join(folder, c.File), "--now", c.Now}
			r := opslog(t.Context(), nil, args...)
			// An answer repeats the file's name, which must not be what matches.
			text := strings.ReplaceAll(r.String(), args[3], "FILE")
			for _, pattern := range c.Holds {
				if !regexp.MustCompile("(?i)" + pattern).MatchString(text) {
					t.Errorf("%q is not in:\n%s", pattern, text)
				}
			}
			if pasted := filepath.Ext(c.File) == ".txt" || filepath.Ext(c.File) == ".log"; pasted {
				if r.status != 2 || !strings.Contains(text, "opslog dump") || strings.Contains(text, "cut short") {
					t.Errorf("it is not refused for its form:\n%s", text)
				}
				return
			}
			items := ask[explain.Answer](t, nil, args...).Items
			if len(items) == 0 || len(items[0].Waits) == 0 {
				t.Fatalf("nothing waits:\n%s", text)
			}
			if isObject := strings.Contains(c.Cause, "/"); isObject && (items[0].Waits[0].Object != c.Cause || !items[0].NeedsPerson) {
				t.Errorf("a person is needed for %s, but the answer is:\n%s", c.Cause, text)
			}
		})
	}
}

// savedDump is the fixture of the first format of opslog dump.
const savedDump = "../../../../events/dump/testdata/format-1.json"

func TestASavedDumpGivesItsAnswer(t *testing.T) {
	r := opslog(t.Context(), nil, "why", "--from", savedDump)
	mentions(t, r.stdout, "grow: VerticalScaling of Cluster meta", "Pod/meta-db-1", "Insufficient cpu")
}

// stuck is a dump of a vertical scaling whose pod fits no node, after more documents.
func stuck(t *testing.T, documents string) []byte {
	s := newScene(t, "healthy", "vscale", "unschedulable")
	s.see(0, documents)
	return s.dump()
}

const (
	oldCluster = "{apiVersion: apps.kubeblocks.io/v1alpha1, kind: Cluster, metadata: {name: meta}, spec: {clusterDefinitionRef: etcd, SPEC}}"
	oldOp      = `{apiVersion: apps.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: grow},
  spec: {clusterName: null, clusterRef: meta, SPEC}}`
	newCluster = "{kind: Cluster, metadata: {name: meta}, spec: {SPEC}}"
	// scaled is the component of the scene, with more fields.
	scaled = "componentSpecs: [{name: etcd, replicas: 3, resources: {limits: {cpu: 200m}}, SPEC}]"
)

func with(form, fields string) string { return strings.Replace(form, "SPEC", fields, 1) }

func TestOtherReleasesGetTheRightAnswer(t *testing.T) {
	old := with(oldCluster, with(scaled, "componentDefRef: etcd")) + "\n---\n"
	instead := func(request string) string { return old + with(oldOp, "verticalScaling: null, "+request) }
	madeBy := func(release string) string {
		return "{kind: Pod, metadata: {name: meta-etcd-0}, spec: {initContainers: [{name: a, image: 'apecloud/kubeblocks-tools:" + release + "'}]}}"
	}
	for name, c := range map[string]struct{ documents, note string }{
		"0.9's vertical scaling":            {old + with(oldOp, ""), "0.9"},
		"0.9's restart":                     {instead("type: Restart, restart: [{componentName: etcd}]"), "0.9"},
		"0.9's scaling to a count":          {instead("type: HorizontalScaling, horizontalScaling: [{componentName: etcd, replicas: 3}]"), "0.9"},
		"0.9's upgrade":                     {instead("type: Upgrade, upgrade: {clusterVersionRef: b}"), "0.9"},
		"0.9's definitions":                 {old + "{apiVersion: apps.kubeblocks.io/v1alpha1, kind: ComponentDefinition, metadata: {name: a}}", "0.9"},
		"0.9's Cluster, served as v1":       {"{kind: Cluster, metadata: {name: meta, annotations: {kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1alpha1}}}", "0.9"},
		"1.1, with its defaults":            {with(newCluster, with(scaled, "flatInstanceOrdinal: false, ordinals: {}, network: {hostNetwork: true}")), ""},
		"1.1, told by an image":             {madeBy("1.1.0-beta.9"), ""},
		"1.2's restored Cluster":            {with(newCluster, "restore: {source: {kind: Backup, name: a}}"), ""},
		"1.2's reconfiguring":               {madeBy("1.2.0") + "\n---\n{kind: OpsRequest, metadata: {name: grow}, spec: {type: Reconfiguring}}", "KubeBlocks 1.2.0"},
		"1.0, whose templates had ordinals": {with(newCluster, with(scaled, "instances: [{name: a, replicas: 0, ordinals: {discrete: [7]}}]")), ""},
	} {
		file := stuck(t, c.documents)
		items := why(t, file, "--now", "2030-01-01").Items
		if len(items) != 1 || items[0].Name != "grow" || items[0].Waits[0].Reason != "Unschedulable" || !items[0].NeedsPerson {
			t.Errorf("%s: %+v", name, items)
		}
		notes := opslog(t.Context(), file, "why", "--from", "-").stderr
		if !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%s: the notes are %q, want %q", name, notes, c.note)
		}
	}
}

func TestAHealthyClusterOfAnotherReleaseRaisesNothing(t *testing.T) {
	const definitions = `
---
{apiVersion: apps.kubeblocks.io/v1, kind: ComponentDefinition, metadata: {name: etcd-3}}
---
{apiVersion: apps.kubeblocks.io/v1, kind: ComponentVersion, metadata: {name: other}}
---
{apiVersion: apps.kubeblocks.io/v1, kind: ClusterDefinition, metadata: {name: other}}`
	for _, documents := range []string{
		with(oldCluster, "topology: raft, componentSpecs: [{name: etcd, componentDefRef: etcd, replicas: 3}]") + definitions,
		with(oldCluster, "componentSpecs: [{name: etcd, componentDef: of-that-release, replicas: 3}]") + definitions,
		// Its InstanceSet holds the generation of the Cluster, which may be below the Component's.
		with(oldCluster, "") + "\n---\n{kind: Component, metadata: {name: meta-etcd, generation: 5}, status: {observedGeneration: 5}}",
		with(newCluster, "restore: {source: {kind: Backup, name: a}}, componentSpecs: [{name: etcd, replicas: 3, configs: [{reconfigure: true}]}]"),
	} {
		s := newScene(t, "healthy")
		s.see(0, documents)
		if items := why(t, s.dump(), "--now", "2030-01-01").Items; len(items) > 0 {
			t.Errorf("%s: %+v", documents, items)
		}
	}
}

func TestTheShardsOfAnOldClusterAreRead(t *testing.T) {
	s := newScene(t)
	s.see(0, with(oldCluster, "shardingSpecs: [{name: shard, shards: 1, template: {replicas: 1}}]")+"\n---\n"+
		with(oldOp, "type: Restart}, status: {phase: Running, startTimestamp: NOW")+`
---
kind: Pod
metadata: {name: meta-shard-x7k-0, labels: {apps.kubeblocks.io/component-name: shard-x7k, apps.kubeblocks.io/sharding-name: shard}}
status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, lastTransitionTime: NOW}]}`)
	if w := why(t, s.dump(), "--now", "2030-01-01").Items[0].Waits[0]; w.Object != "Pod/meta-shard-x7k-0" {
		t.Errorf("%+v", w)
	}
}

func TestAClusterThatWouldBeMisreadIsRefused(t *testing.T) {
	for cluster, want := range map[string]string{
		with(oldCluster, "componentSpecs: null, replicas: 3"):                                                             "KubeBlocks 0.9",
		with(oldCluster, "}, metadata: {name: meta, annotations: {kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1}"): "the API of 0.9",
	} {
		if r := opslog(t.Context(), stuck(t, cluster), "why", "--from", "-"); r.status != 2 || r.stdout != "" || !strings.Contains(r.stderr, want) {
			t.Errorf("want %q, got %s", want, r)
		}
	}

	t.Log("the others in the file still get their answer")
	other := strings.NewReplacer("meta-", "other-", ": meta\n", ": other\n", "grow", "widen", "uid-", "other-uid-")
	misread := other.Replace(string(stuck(t, with(oldCluster, "componentSpecs: null, replicas: 3"))))
	file := []byte(string(stuck(t, with(newCluster, ""))) + "---\n" + misread)
	if a := why(t, file); len(a.Items) != 1 || a.Items[0].Name != "grow" || !strings.Contains(a.Note, "prod/other") {
		t.Errorf("%+v", a)
	}
	besideHealthy := []byte(string(newScene(t, "healthy").dump()) + "---\n" + misread)
	for _, subject := range []string{"widen", "cluster/other", "-A"} {
		if r := opslog(t.Context(), besideHealthy, "why", subject, "--from", "-"); r.status != 2 || r.stdout != "" {
			t.Errorf("why %s: %s", subject, r)
		}
	}
	if items := why(t, besideHealthy, "cluster/meta").Items; len(items) != 0 {
		t.Errorf("%+v", items)
	}
}
