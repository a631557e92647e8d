package history

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

func clusterItem(t *testing.T, file []byte, flags ...string) explain.Item {
	t.Helper()
	items := why(t, file, flags...).Items
	i := slices.IndexFunc(items, func(item explain.Item) bool { return item.Kind == "Cluster" })
	if i < 0 {
		t.Fatalf("the Cluster has no item: %+v", items)
	}
	return items[i]
}

func endedOp(opType, phase string, generation int) string {
	return fmt.Sprintf(`{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: other},
	  spec: {type: %s, clusterName: meta}, status: {phase: %s, clusterGeneration: %d, startTimestamp: NOW, completionTimestamp: NOW}}`,
		opType, phase, generation)
}

// editBy raises the CPU once more. Each entry is a field manager and its time.
func editBy(entries ...string) string {
	var managers []string
	for _, entry := range entries {
		managers = append(managers, `{operation: Update, fieldsType: FieldsV1, fieldsV1: {"f:spec": {}}, `+entry+"}")
	}
	return `{kind: Cluster, metadata: {name: meta, generation: 3, managedFields: [` + strings.Join(managers, ", ") + `]},
	  spec: {componentSpecs: [{name: etcd, componentDef: etcd, replicas: 3, resources: {limits: {cpu: 300m}}}]},
	  status: {observedGeneration: 3}}`
}

func TestWhichChangeIsNamed(t *testing.T) {
	const (
		// The first step of a scene is at this time.
		argoCD  = `manager: argocd, time: "2026-01-31T10:01:01Z"`
		unknown = `^it was edited at \S+: `
	)
	for name, c := range map[string]struct {
		steps            []any
		watched, ofADump string
	}{
		"an edit long after an op": {
			[]any{endedOp("Restart", "Succeed", 1), time.Hour, gitOpsEdit, file("unschedulable")}, "edited .* argocd", "written at .* argocd",
		},
		"an edit soon after an op": {
			[]any{endedOp("Restart", "Succeed", 1), time.Minute, gitOpsEdit, file("unschedulable")}, "edited .* argocd", "written at .* argocd",
		},
		"an op that failed to mend an edit": {
			[]any{gitOpsEdit, file("unschedulable"), time.Minute, endedOp("Restart", "Failed", 2)}, "edited .* argocd", "written at .* argocd",
		},
		"an op that failed to mend a fault": {
			[]any{unready(1), time.Minute, endedOp("Restart", "Failed", 1)}, "trouble is older than that op", "trouble is older than that op",
		},
		"two writers in one second": {
			[]any{gitOpsEdit, -time.Second, editBy(`manager: admin, time: NOW`, argoCD), file("unschedulable")}, unknown, "^$",
		},
		"an edit that leaves no entry": {[]any{gitOpsEdit, time.Minute, editBy(argoCD), file("unschedulable")}, unknown, "argocd"},
	} {
		s := sceneOf(t, c.steps...)
		for i, file := range [][]byte{s.stream, s.dump()} {
			var text string
			if by := clusterItem(t, file).Trigger; by != nil {
				text = by.Text
			}
			if want := []string{c.watched, c.ofADump}[i]; !regexp.MustCompile(want).MatchString(text) {
				t.Errorf("%s: the change is %q, and should match %s", name, text, want)
			}
		}
	}
}

func TestAnOpThatFailedToMendAnEditHasTodaysCause(t *testing.T) {
	s := sceneOf(t, gitOpsEdit, file("unschedulable"), 30*time.Second, endedOp("Restart", "Failed", 2))
	if op := why(t, s.stream, "other").Items[0]; !op.NeedsPerson || !strings.Contains(waitsOf(op), "Unschedulable") {
		t.Errorf("%+v", op)
	}
}

func TestAWriterFromBeforeALongCalmIsNotNamed(t *testing.T) {
	first := sceneOf(t, gitOpsEdit, settles)
	s := &scene{t: t, now: first.now, version: first.version, objects: first.objects}
	for _, object := range []string{"Cluster/meta", "Pod/meta-etcd-0", "Pod/meta-etcd-1", "Pod/meta-etcd-2"} {
		kind, name, _ := strings.Cut(object, "/")
		s.see(0, fmt.Sprintf("{kind: %s, metadata: {name: %s}}", kind, name))
	}
	s.see(time.Hour, unready(1))
	if by := clusterItem(t, s.stream).Trigger; by != nil {
		t.Errorf("%+v", by)
	}
}

func TestABackupHidesNoMissingPod(t *testing.T) {
	s := sceneOf(t, file("backup"), podGone)
	if item := clusterItem(t, s.stream, "--now", explain.Stamp(s.now.Add(3*time.Minute))); !item.NeedsPerson || item.Waits[0].Object != thePod {
		t.Error(item.Verdict, waitsOf(item))
	}
}

func TestADumpOfAStandaloneSiteSaysWhatItsEngineDid(t *testing.T) {
	for reason, needsPerson := range map[string]bool{"OutsideWindow": false, "SpecMismatch": true} {
		s := sceneOf(t, gitOpsEdit, `{kind: Cluster, metadata: {name: meta},
		  status: {message: "Cluster/meta: `+reason+` since 2026-01-31T10:01:01Z: in its own words"}}`)
		item := clusterItem(t, s.dump("Cluster", "Pod"), "--now", "2026-02-01")
		if item.NeedsPerson != needsPerson || len(item.Waits) != 1 || !strings.Contains(waitsOf(item), "status says: in its own words") {
			t.Error(item.Verdict, waitsOf(item))
		}
		if takenBack := clusterItem(t, s.dump()); strings.Contains(waitsOf(takenBack), reason) {
			t.Error(waitsOf(takenBack))
		}
	}
}

func TestANewShardIsNotDown(t *testing.T) {
	const labels = "labels: {apps.kubeblocks.io/component-name: s-new, apps.kubeblocks.io/sharding-name: s}"
	s := sceneOf(t, `{kind: Cluster, metadata: {name: meta},
	  spec: {shardings: [{name: s, shards: 1, template: {name: s, replicas: 1}}]}, status: {shardings: {s: {phase: Updating}}}}`,
		`{apiVersion: apps.kubeblocks.io/v1, kind: Component, metadata: {name: meta-s-new, `+labels+`}, status: {phase: Creating}}`,
		`{kind: Pod, metadata: {name: meta-s-new-0, `+labels+`}, spec: {nodeName: node-a}, status: {phase: Running}}`)
	if item := clusterItem(t, s.stream, "--now", explain.Stamp(s.now.Add(4*time.Minute))); item.NeedsPerson {
		t.Error(waitsOf(item))
	}
	s.see(time.Second, `{kind: Component, metadata: {name: meta-s-new}, status: {phase: Updating}}`)
	if item := clusterItem(t, s.stream); !strings.Contains(waitsOf(item), "Component/meta-s-new Down") {
		t.Error("once it has run:", waitsOf(item))
	}
}

func TestActionsThatAreDueWithLittleEvidence(t *testing.T) {
	const available = "phase: Available, observedGeneration: 2"
	s := sceneOf(t, definition("preTerminate: {}", available), tearingDown, componentOut)
	if item := clusterItem(t, s.dump("Cluster", "Component", "ComponentDefinition")); !strings.Contains(waitsOf(item), "preTerminate") {
		t.Error("with no InstanceSets:", waitsOf(item))
	}
	s = sceneOf(t, definition("postProvision: {}", available))
	if item := clusterItem(t, s.dump("Cluster", "Component", "ComponentDefinition", "Pod")); item.Waits[0].Reason != "ActionDue" {
		t.Error("with no InstanceSets:", waitsOf(item))
	}
	s = sceneOf(t, definition("postProvision: {}", available), strings.Replace(gitOpsEdit, "replicas: 3", "replicas: 0", 1),
		pods("}, gone: true", 0, 1, 2))
	if item := clusterItem(t, s.stream); !strings.Contains(waitsOf(item), "postProvision action, and that has not succeeded") {
		t.Error("with no replicas:", waitsOf(item))
	}
}

func TestAVerdictBeginsWithTheOutage(t *testing.T) {
	for want, steps := range map[string][]any{"is down": {unready(0, 1, 2)}, "has no quorum": {votes, unready(1, 2)}} {
		verdict := clusterItem(t, sceneOf(t, steps...).stream).Verdict
		if !strings.HasPrefix(verdict, "component etcd "+want+"; needs a person if") {
			t.Error(verdict)
		}
	}
}
