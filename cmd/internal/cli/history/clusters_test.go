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

// gitOpsEdit raises the CPU of healthy.yaml with no op, and every controller takes it in.
const gitOpsEdit = `
kind: Cluster
metadata:
  name: meta
  generation: 2
  managedFields: [{manager: argocd, operation: Apply, time: NOW, fieldsType: FieldsV1, fieldsV1: {"f:spec": {}}}]
spec: {componentSpecs: [{name: etcd, componentDef: etcd, replicas: 3, resources: {limits: {cpu: 200m}}, volumeClaimTemplates: [{name: data}]}]}
status: {phase: Updating, observedGeneration: 2, components: {etcd: {phase: Updating}}}
---
{kind: Component, metadata: {name: meta-etcd, generation: 2}, status: {phase: Updating, observedGeneration: 2}}
---
{kind: InstanceSet, metadata: {name: meta-etcd, generation: 2}, status: {observedGeneration: 2}}`

const (
	settles = `{kind: Cluster, metadata: {name: meta}, status: {phase: Running, components: {etcd: {phase: Running}}}}
---
{kind: Component, metadata: {name: meta-etcd}, status: {phase: Running}}`
	votes = `{kind: InstanceSet, metadata: {name: meta-etcd}, spec: {roles: [
  {name: follower, updatePriority: 1, participatesInQuorum: true}, {name: leader, updatePriority: 2, participatesInQuorum: true}]}}`
	specOnly     = `{kind: Cluster, metadata: {name: meta, generation: 2}}`
	deleted      = `{kind: Cluster, metadata: {name: meta, deletionTimestamp: NOW, finalizers: [cluster.kubeblocks.io/finalizer]}}`
	tearingDown  = deleted + "\n---\n{kind: Cluster, metadata: {name: meta}, status: {phase: Deleting}}"
	componentOut = `{kind: Component, metadata: {name: meta-etcd, deletionTimestamp: NOW, finalizers: [component.kubeblocks.io/finalizer]}}`
)

func pods(fields string, ordinals ...int) string {
	var documents []string
	for _, i := range ordinals {
		documents = append(documents, fmt.Sprintf("{kind: Pod, metadata: {name: meta-etcd-%d%s}", i, fields))
	}
	return strings.Join(documents, "\n---\n")
}

func unready(ordinals ...int) string {
	return pods(`}, status: {conditions: [{type: Ready, status: "False", lastTransitionTime: NOW}]}`, ordinals...)
}

func definition(actions, status string) string {
	return fmt.Sprintf(`{apiVersion: apps.kubeblocks.io/v1, kind: ComponentDefinition, metadata: {name: etcd, generation: 2, namespace: null},
  spec: {runtime: {containers: [{name: etcd, image: "etcd:3.5"}]}, lifecycleActions: {%s}}, status: {%s}}`, actions, status)
}

func warning(kind, name, message string) string {
	return fmt.Sprintf("{kind: Event, metadata: {name: e}, involvedObject: {kind: %s, name: %s}, reason: Warning, message: %q}", kind, name, message)
}

func annotated(value string) string {
	return fmt.Sprintf("{kind: Cluster, metadata: {name: meta, annotations: {opslog.io/needs-person-after: %q}}}", value)
}

func file(name string) string { return "play " + name }

// sceneOf plays steps on a Cluster that has been healthy for an hour. A step is documents, a file or a time to wait.
func sceneOf(t *testing.T, steps ...any) *scene {
	s := newScene(t, "healthy")
	s.now = s.now.Add(time.Hour)
	for _, step := range steps {
		if pause, isTime := step.(time.Duration); isTime {
			s.now = s.now.Add(pause)
		} else if name, isFile := strings.CutPrefix(step.(string), "play "); isFile {
			s.play(name)
		} else {
			s.see(time.Second, step.(string))
		}
	}
	return s
}

func waitsOf(item explain.Item) (text string) {
	for _, w := range item.Waits {
		text += fmt.Sprintln(w.Object, w.Reason, w.Detail, w.Next)
	}
	return text
}

func TestAClusterWithNoOp(t *testing.T) {
	const never = 0
	for name, c := range map[string]struct {
		steps []any
		// waits matches a line for each wait, and trigger the change, which is absent if it is empty.
		waits, trigger string
		// after is how long after the last step it needs a person.
		after time.Duration
	}{
		"an edit whose pod fits no node": {
			[]any{gitOpsEdit, file("unschedulable")},
			`^Pod/meta-etcd-2 Unschedulable .*\n$`, `edited at .* by argocd .*cpu: 100m → 200m`, 2 * time.Minute,
		},
		"an edit that no controller takes in": {[]any{specOnly}, `^Cluster/meta ControllerSilent .*generation 2`, "", 2 * time.Minute},
		"an edit that is refused": {
			[]any{specOnly, `{kind: Cluster, metadata: {name: meta}, status: {conditions: [
			  {type: ProvisioningStarted, status: "False", reason: PreCheckFailed, message: no such version, lastTransitionTime: NOW}]}}`},
			`^Cluster/meta ControllerError .*no such version`, "", 29 * time.Second,
		},
		"an edit that never settles":                   {[]any{gitOpsEdit}, `^Component/meta-etcd ControllerSilent .*still Updating`, "argocd", 2 * time.Minute},
		"a pod that fails long after an edit":          {[]any{gitOpsEdit, settles, time.Hour, unready(1)}, `^Pod/meta-etcd-1 NotReady .*\n$`, "", 10 * time.Minute},
		"a pod that fails soon after an edit":          {[]any{gitOpsEdit, settles, time.Minute, unready(1)}, `NotReady`, "argocd", 10 * time.Minute},
		"a pod that fails late in a long roll":         {[]any{gitOpsEdit, time.Hour, unready(1)}, `NotReady`, "argocd", 10 * time.Minute},
		"every pod unready":                            {[]any{unready(0, 1, 2)}, `^(Pod/.* NotReady .*\n){3}Component/meta-etcd Down `, "", 15 * time.Second},
		"two of three voters unready":                  {[]any{votes, unready(1), time.Minute, unready(2)}, `NoQuorum .*only 1 of its 3`, "", 15 * time.Second},
		"two of three unready, with no quorum to lose": {[]any{unready(1, 2)}, `^(Pod/.* NotReady .*\n){2}$`, "", 10 * time.Minute},
		"voters that are Ready, and none leads": {
			[]any{votes, pods(", labels: {kubeblocks.io/role: follower}}", 0)}, `NoQuorum .*none leads`, "", 90 * time.Second,
		},
		"every pod replaced at once": {
			[]any{gitOpsEdit, pods(", deletionTimestamp: NOW}", 0, 1, 2)}, `Terminating (?s).* Down `, "argocd", 3 * time.Minute,
		},
		"a threshold of its own":         {[]any{annotated("20m, notready = 1h"), unready(1)}, `NotReady`, "", time.Hour},
		"a threshold for every reason":   {[]any{annotated("20M"), unready(1)}, `NotReady`, "", 20 * time.Minute},
		"which an outage does not share": {[]any{annotated("20m"), unready(0, 1, 2)}, `Down`, "", 15 * time.Second},
		"a threshold of never":           {[]any{annotated("NotReady=never"), unready(1)}, `NotReady`, "", never},
		"a threshold that is mistyped":   {[]any{annotated("NotRedy=1h")}, `^Cluster/meta SpecMismatch .*"NotRedy" is not a wait reason`, "", -1},
		"a stale definition": {
			[]any{definition("", "phase: Available, observedGeneration: 1"), `{kind: Component, metadata: {name: meta-etcd, generation: 2}}`},
			`^ComponentDefinition/etcd ControllerError .*generation 2`, "", 30 * time.Second,
		},
		"an unavailable definition": {
			[]any{definition("", "phase: Unavailable, observedGeneration: 2, message: immutable fields"), specOnly},
			`^ComponentDefinition/etcd ControllerError .*immutable fields`, "", 30 * time.Second,
		},
		"a postProvision that is due": {
			[]any{definition("postProvision: {}", "phase: Available, observedGeneration: 2"), pods(
				`}, status: {conditions: [{type: Ready, status: "True", lastTransitionTime: NOW}]}`, 0)},
			`^Component/meta-etcd ActionDue .*postProvision`, "created", -1,
		},
		"a member that has not joined": {
			[]any{`{kind: InstanceSet, metadata: {name: meta-etcd, annotations: {
			  apps.kubeblocks.io/replicas-status: '{"status": [{"name": "meta-etcd-1"}, {"name": "meta-etcd-2", "memberJoined": false}]}'}}}`},
			`^Pod/meta-etcd-2 ActionDue .*memberJoin.*\n$`, "created", -1,
		},
		"members that all follow, with no definition known": {
			[]any{pods(", labels: {kubeblocks.io/role: follower}}", 0)}, `^Component/meta-etcd NoRole .*leader`, "", 3 * time.Minute,
		},
		"a leader that is being scaled in": {
			[]any{votes, pods(", labels: {kubeblocks.io/role: follower}}", 0), pods(", labels: {kubeblocks.io/role: leader}}", 2),
				strings.Replace(gitOpsEdit, "replicas: 3", "replicas: 2", 1)},
			`^Component/meta-etcd ControllerSilent .*\n$`, "argocd", 2 * time.Minute,
		},
		"a member that has not left, with no definition known": {
			[]any{strings.Replace(gitOpsEdit, "replicas: 3", "replicas: 2", 1),
				`{kind: Component, metadata: {name: meta-etcd, annotations: {kubeblocks.io/generation: "2"}}}`},
			`^Pod/meta-etcd-2 ActionDue .*usual cause .*memberLeave`, "argocd", 2 * time.Minute,
		},
		"an edit under OnDelete": {
			[]any{strings.Replace(gitOpsEdit, "replicas: 3", "replicas: 3, instanceUpdateStrategy: {type: OnDelete}", 1)},
			`^InstanceSet/meta-etcd SpecMismatch .*OnDelete`, "argocd", 2 * time.Minute,
		},
		"a deletion that nobody begins": {[]any{deleted}, `Cluster/meta ControllerSilent .*has not begun`, "deletion", 2 * time.Minute},
		"a deletion that a finalizer holds": {
			[]any{tearingDown, componentOut, pods(", deletionTimestamp: NOW, finalizers: [example.com/hold]}", 1)},
			`^Pod/meta-etcd-1 Terminating .*example.com/hold`, "deletion", 5*time.Minute - 2*time.Second,
		},
		"a deletion whose preTerminate fails": {
			[]any{tearingDown, componentOut, warning("Component", "meta-etcd", "action: preTerminate, error: exit 1")},
			`^Component/meta-etcd ActionFailed .*skip-pre-terminate=true`, "deletion", time.Minute,
		},
		"a deletion under DoNotTerminate": {
			[]any{`{kind: Cluster, metadata: {name: meta}, spec: {terminationPolicy: DoNotTerminate}}`, deleted},
			`^Cluster/meta SpecMismatch .*DoNotTerminate`, "deletion", -1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sceneOf(t, c.steps...)
			at := func(after time.Duration) explain.Item {
				items := why(t, s.stream, "--now", explain.Stamp(s.now.Add(after))).Items
				if len(items) != 1 || items[0].Kind != "Cluster" || items[0].Name != "meta" {
					t.Fatalf("%+v", items)
				}
				return items[0]
			}
			item := at(0)
			if !regexp.MustCompile(c.waits).MatchString(waitsOf(item)) {
				t.Errorf("it waits for\n%s", waitsOf(item))
			}
			if by := item.Trigger; (by == nil) != (c.trigger == "") || by != nil && !regexp.MustCompile(c.trigger).MatchString(by.Text) {
				t.Errorf("the change is %+v", by)
			}
			switch {
			case c.after < 0 && !item.NeedsPerson, c.after == never && at(24*time.Hour).NeedsPerson:
				t.Errorf("the verdict is %s", item.Verdict)
			case c.after > 0 && (at(c.after-2*time.Second).NeedsPerson || !at(c.after+time.Second).NeedsPerson):
				t.Errorf("it does not come to need a person after %s: %s", c.after, item.Verdict)
			}
		})
	}
}

func TestAClusterThatIsWellHasNoItem(t *testing.T) {
	for name, steps := range map[string][]any{
		"at rest":                 {},
		"after an edit":           {gitOpsEdit, settles},
		"with an old Warning":     {warning("Component", "meta-etcd", "conflict")},
		"with a stale definition": {definition("", "phase: Available, observedGeneration: 1")},
		"with its action done": {
			`{kind: Component, metadata: {name: meta-etcd, annotations: {kubeblocks.io/post-provision-done: "then"}}}`,
			definition("postProvision: {}", "phase: Available, observedGeneration: 2"),
		},
		"stopped": {
			`{kind: Cluster, metadata: {name: meta}, spec: {componentSpecs: [{name: etcd, replicas: 3, stop: true}]},
			  status: {phase: Stopped, components: {etcd: {phase: Stopped}}}}`,
			pods("}, gone: true", 0, 1, 2),
		},
		"with a failed Parameter of an earlier Cluster": {
			task("Parameter", "old", "", "phase: MergeFailed, message: wrong"),
			`{kind: Parameter, metadata: {name: old, creationTimestamp: "2026-01-01T00:00:00Z"}}`,
		},
		"with no pods among the evidence": {`{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: other, generation: 1},
		  spec: {componentSpecs: [{name: db, replicas: 1}]}, status: {phase: Running, observedGeneration: 1, components: {db: {phase: Running}}}}`},
	} {
		s := sceneOf(t, steps...)
		for _, file := range [][]byte{s.stream, s.dump()} {
			if items := why(t, file, "--now", "2030-01-01").Items; len(items) > 0 {
				t.Errorf("%s: %s", name, waitsOf(items[0]))
			}
		}
	}
}

func TestWarningsOfHealthyWorkExplainNothing(t *testing.T) {
	for name, steps := range map[string][]any{
		"from before the edit": {warning("Cluster", "meta", "no template specified"), 5 * time.Minute, specOnly},
		"a requeue":            {specOnly, warning("Cluster", "meta", "requeue to waiting for post-provision annotation to be set")},
		"a conflict": {specOnly, `{kind: Cluster, metadata: {name: meta}, status: {conditions: [{type: ApplyResources, status: "False",
		  message: "Operation cannot be fulfilled on services: the object has been modified", lastTransitionTime: NOW}]}}`},
	} {
		if item := why(t, sceneOf(t, steps...).stream).Items[0]; item.NeedsPerson || item.Waits[0].Reason != "ControllerSilent" {
			t.Error(name, item.Verdict, waitsOf(item))
		}
	}
}

func TestOneLookDatesWhatNoControllerTakesIn(t *testing.T) {
	edit := strings.Replace(specOnly, "generation: 2", `generation: 2,
	  managedFields: [{manager: argocd, operation: Apply, time: NOW, fieldsType: FieldsV1, fieldsV1: {"f:spec": {}}}]`, 1)
	for _, step := range []string{edit, deleted} {
		s := sceneOf(t, step)
		asked := s.now
		s.see(3*time.Minute, "{kind: Service, metadata: {name: later}}")
		if item := why(t, s.dump()).Items[0]; !item.NeedsPerson || !item.Waits[len(item.Waits)-1].Since.Equal(asked) {
			t.Errorf("it was asked for at %s: %+v", asked, item.Waits)
		}
	}
}

func TestAnOpHidesNoMissingPodOfAnotherComponent(t *testing.T) {
	const proxy = `{kind: Cluster, metadata: {name: meta}, spec: {componentSpecs: [
	  {name: etcd, componentDef: etcd, replicas: 3, resources: {limits: {cpu: 200m}}}, {name: proxy, componentDef: proxy, replicas: 1}]}}`
	const onEtcd = `{kind: OpsRequest, metadata: {name: grow}, status: {components: {etcd: {phase: Updating}}}}`
	s := sceneOf(t, file("vscale"), onEtcd, proxy)
	items := why(t, s.stream, "--now", explain.Stamp(s.now.Add(3*time.Minute))).Items
	i := slices.IndexFunc(items, func(item explain.Item) bool { return item.Kind == "Cluster" })
	if i < 0 || !items[i].NeedsPerson || !strings.HasPrefix(waitsOf(items[i]), "Pod/meta-proxy-0 PodMissing") {
		t.Errorf("%+v", items)
	}
}

func TestASilentEngineIsNotTakenForKubeBlocks(t *testing.T) {
	const op = `{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: bounce},
	  spec: {type: Restart, clusterName: meta, restart: [{componentName: etcd}]}}`
	const service = `{kind: Service, metadata: {name: meta-etcd, annotations: {opslog.io/applied: x}}}`
	for _, step := range []string{specOnly, op, pods("}, gone: true", 2), deleted} {
		items := why(t, sceneOf(t, service, step).dump("Cluster", "OpsRequest", "Pod", "Service")).Items
		if len(items) != 1 || !strings.Contains(waitsOf(items[0]), "opslog's engine") || strings.Contains(waitsOf(items[0]), "KubeBlocks") {
			t.Errorf("%s: %+v", step, items)
		}
	}
}

func TestNewcomersCostNoQuorum(t *testing.T) {
	s := sceneOf(t, votes, strings.Replace(gitOpsEdit, "replicas: 3", "replicas: 7", 1))
	for i := 3; i < 7; i++ {
		s.see(0, fmt.Sprintf(`{kind: PersistentVolumeClaim, metadata: {name: data-meta-etcd-%d, labels: {apps.kubeblocks.io/vct-name: data}}}`, i))
		s.see(0, pods("}, spec: {nodeName: node-a}, status: {phase: Running}", i))
	}
	if item := why(t, s.stream, "--now", explain.Stamp(s.now.Add(4*time.Minute))).Items[0]; item.NeedsPerson {
		t.Error(waitsOf(item))
	}
}

func TestAnOpThatLeftItsClusterBroken(t *testing.T) {
	const timesOut = "{kind: OpsRequest, metadata: {name: grow}, status: {phase: Aborted, completionTimestamp: NOW}}"
	s := sceneOf(t, file("vscale"), file("unschedulable"), timesOut)
	for _, file := range [][]byte{s.stream, s.dump()} {
		op, cluster := why(t, file, "grow").Items[0], why(t, file).Items[0]
		if op.Ending == nil || !op.NeedsPerson || !strings.HasPrefix(waitsOf(op), "Pod/meta-etcd-2 Unschedulable") {
			t.Errorf("the op: %+v", op)
		}
		if cluster.Kind != "Cluster" || !cluster.NeedsPerson || cluster.Trigger.Op != "grow" || cluster.Cause != op.Cause {
			t.Errorf("the Cluster: %+v", cluster)
		}
	}

	// The cause is today's.
	s.see(time.Hour, `{kind: Pod, metadata: {name: meta-etcd-2}, spec: {nodeName: node-c},
	  status: {conditions: [], containerStatuses: [{name: etcd, state: {waiting: {reason: ErrImagePull}}}]}}`)
	if op := why(t, s.stream, "grow").Items[0]; !op.NeedsPerson || op.Waits[0].Reason != "ImagePull" {
		t.Errorf("%+v", op)
	}
	s.see(time.Second, `{kind: Pod, metadata: {name: meta-etcd-2, labels: {kubeblocks.io/role: follower}},
	  status: {phase: Running, containerStatuses: [], conditions: [{type: Ready, status: "True", lastTransitionTime: NOW}]}}`)
	s.see(time.Second, settles)
	if op := why(t, s.stream, "grow").Items[0]; op.NeedsPerson || len(op.Waits) > 0 {
		t.Errorf("once it is mended: %+v", op)
	}
}

func TestAnOutageJoinsTheOpThatShowsItsCause(t *testing.T) {
	s := sceneOf(t, votes, file("vscale"), file("unschedulable"), unready(1))
	items := why(t, s.stream, "--now", explain.Stamp(s.now.Add(20*time.Second))).Items
	if len(items) != 1 || items[0].Name != "grow" || !items[0].NeedsPerson || !strings.Contains(waitsOf(items[0]), "NoQuorum") {
		t.Errorf("%+v", items)
	}
}

func TestOneCauseIsToldOnce(t *testing.T) {
	s := sceneOf(t, file("vscale"), file("unschedulable"))
	for i := range 17 {
		s.see(time.Second, fmt.Sprintf(`{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: next-%d},
		  spec: {type: Restart, clusterName: meta, restart: [{componentName: etcd}]}, status: {phase: Pending}}`, i))
	}
	text := opslog(t.Context(), s.stream, "why", "--from", "-").stdout
	if strings.Count(text, "Insufficient cpu") != 1 || strings.Count(text, "prod/next-") != 17 || strings.Count(text, "\n") > 35 {
		t.Error(text)
	}
}
