package convert

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// fromJSON is Object for the JSON of an object, which need not name its kind.
func fromJSON(cv *Converter, kind record.Kind, raw []byte) (*record.Object, error) {
	u := &unstructured.Unstructured{}
	if err := kjson.Unmarshal(raw, &u.Object); err != nil {
		return nil, err
	}
	if u.GetKind() == "" {
		u.SetKind(kind.Name())
	}
	return cv.Object(u)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fromYAML(cv *Converter, kind record.Kind, manifest string) *record.Object {
	return must(fromJSON(cv, kind, must(yaml.YAMLToJSON([]byte(manifest)))))
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

// rememberPassword has the Converter see a Cluster whose password is hunter2.
func rememberPassword(cv *Converter) {
	fromYAML(cv, record.KindCluster, `{metadata: {name: orders}, spec: {componentSpecs: [{env: [{name: PASSWORD, value: hunter2}]}]}}`)
}

// everyWay converts an object from JSON, unstructured and typed, and expects one result.
func everyWay(t *testing.T, cv *Converter, kind record.Kind, raw []byte) *record.Object {
	t.Helper()
	o := must(fromJSON(cv, kind, raw))
	u := &unstructured.Unstructured{}
	if err := kjson.Unmarshal(raw, &u.Object); err != nil {
		t.Fatal(err)
	}
	u.SetKind(kind.Name())
	before := u.DeepCopy()
	if other := must(cv.Object(u)); !reflect.DeepEqual(o, other) || !reflect.DeepEqual(u, before) {
		t.Fatalf("unstructured gives %+v, JSON %+v", other, o)
	}
	if typed := kinds.NewTyped(kind); typed != nil {
		if err := json.Unmarshal(raw, typed); err != nil {
			t.Fatal(err)
		}
		if other := must(cv.Object(typed)); !reflect.DeepEqual(o, other) {
			t.Fatalf("typed gives %+v, JSON %+v", other, o)
		}
	}
	return o
}

func TestSummaries(t *testing.T) {
	cv := New(nil)
	rememberPassword(cv)
	for name, c := range map[string]struct {
		kind     record.Kind
		in, want string
	}{
		"pod": {record.KindPod, `
metadata:
  name: a
  deletionTimestamp: "2026-01-01T02:00:30+02:00"
  deletionGracePeriodSeconds: 30
  labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: orders, kubeblocks.io/role: leader, notkubeblocks.io/a: b, team: x}
  annotations: {opslog.io/env: "A, B,C", other: x}
  ownerReferences: [{kind: Cluster, name: orders}]
spec:
  nodeName: n1
  initContainers: [{name: init}]
  containers:
  - {name: db, image: "db:2", resources: {limits: {cpu: "0.5"}}, env: [{name: A, value: old}, {name: A, value: hunter2}, {name: B}, {name: D, value: x}]}
  - {name: kbagent, ports: [{name: streaming, containerPort: 3502}, {name: http, containerPort: 3501}]}
status:
  conditions:
  - {type: Ready, status: "False", lastTransitionTime: "2026-01-01T00:00:00Z"}
  - {type: PodScheduled, status: "False", reason: Unschedulable, message: full}
  - {type: PodResizePending, status: "True", reason: Deferred}
  - {type: PodResizeInProgress, status: "True"}
  containerStatuses:
  - {name: kbagent, ready: true, lastState: {terminated: {exitCode: 1}}}
  - {name: db, image: "db:1", restartCount: 2, resources: {}, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 3, reason: Error, message: bad hunter2}}}`, `
cluster: orders
deleting: "2026-01-01T00:00:00Z"
labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: orders, kubeblocks.io/role: leader}
annotations: {opslog.io/env: "A, B,C"}
pod:
  node: n1
  agentPort: 3501
  readyChanged: "2026-01-01T00:00:00Z"
  unschedulable: {reason: Unschedulable, message: full}
  resize: {reason: Deferred}
  env: {A: "` + cv.Digest("hunter2") + `", B: ""}
  containers:
  - {name: db, image: "db:2", resources: {limits: {cpu: 500m}}, runningImage: "db:1", runningResources: {}, restarts: 2, waiting: {reason: CrashLoopBackOff}, crash: {reason: Error, message: "bad [redacted]"}, exitCode: 3,
     lastRun: {reason: Error, exitCode: 3}}
  - {name: kbagent, lastRun: {exitCode: 1}}
  - {name: init, init: true}`},
		"claim": {record.KindClaim,
			`{metadata: {name: a}, spec: {storageClassName: fast, resources: {requests: {storage: 2Gi}}}, status: {phase: Bound, capacity: {storage: 1Gi},
			  conditions: [{type: FileSystemResizePending, status: "True"}, {type: Resizing, status: "True"}]}}`,
			`claim: {phase: Bound, storageClass: fast, request: 2Gi, capacity: 1Gi, resize: {reason: FileSystemResizePending}}`},
		"service": {record.KindService,
			`{metadata: {name: a, ownerReferences: [{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, name: orders}]}, spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{ip: 192.0.2.1}, {hostname: lb}]}}}`,
			`{cluster: orders, service: {type: LoadBalancer, addresses: [192.0.2.1, lb]}}`},
		"quota": {record.KindQuota, `{metadata: {name: a}, spec: {hard: {pods: "2"}, scopes: [BestEffort]}}`, `quota: {hard: {pods: "2"}, scoped: true}`},
		"limit range": {record.KindLimitRange,
			`{metadata: {name: a}, spec: {limits: [{type: Container, min: {cpu: 50m}}, {type: PersistentVolumeClaim, min: {storage: 1Gi}}]}}`,
			`limitRange: {limits: [{type: Container, min: {cpu: 50m}}]}`},
		"budget": {record.KindBudget,
			`{metadata: {name: a}, spec: {minAvailable: 2, selector: {matchLabels: {app: db}}}, status: {currentHealthy: 3}}`,
			`budget: {selector: app=db, minAvailable: 2}`},
		"budget of all pods": {record.KindBudget, `{metadata: {name: a}, spec: {minAvailable: 50%, selector: {}}}`, `budget: {selector: ""}`},
		"class":              {record.KindStorageClass, `{metadata: {name: a}}`, `storageClass: {}`},
		"role": {record.KindEvent,
			`{metadata: {name: a}, reason: roleProbe, involvedObject: {kind: Pod, name: p, uid: u}, message: '{"code":0,"output":"IExlYWRlcgo="}', eventTime: "2026-01-01T00:00:00.000007Z", lastTimestamp: "2026-01-01T00:00:00Z"}`,
			`event: {about: {kind: Pod, name: p}, aboutUID: u, reason: roleProbe, role: leader, first: "2026-01-01T00:00:00.000007Z", last: "2026-01-01T00:00:00.000007Z"}`},
		"a role with a version": {record.KindEvent,
			`{metadata: {name: a}, reason: roleProbe, involvedObject: {kind: Pod, name: p, uid: u}, message: '{"code":0,"output":"bGVhZGVyIDEyCg=="}', eventTime: "2026-01-01T00:00:00.000007Z", lastTimestamp: "2026-01-01T00:00:00Z"}`,
			`event: {about: {kind: Pod, name: p}, aboutUID: u, reason: roleProbe, role: leader, first: "2026-01-01T00:00:00.000007Z", last: "2026-01-01T00:00:00.000007Z"}`},
		"failed probe": {record.KindEvent,
			`{metadata: {name: a}, reason: roleProbe, message: '{"code":-1,"message":"denied: hunter2"}', firstTimestamp: "2026-01-01T00:00:00Z", series: {lastObservedTime: "2026-01-02T00:00:00.000000Z"}}`,
			`event: {about: {kind: "", name: ""}, aboutUID: "", reason: roleProbeFailed, message: "denied: [redacted]", first: "2026-01-01T00:00:00Z", last: "2026-01-02T00:00:00Z"}`},
		"roles by priority": {record.KindInstanceSet,
			`{metadata: {name: a, annotations: {kubeblocks.io/generation: "4"}}, spec: {replicas: 3, roles: [{name: follower, updatePriority: 1}, {name: leader, updatePriority: 2}]}, status: {observedGeneration: 2}}`,
			`workload: {observedGeneration: 2, parentGeneration: 4, replicas: 3, roles: [leader, follower]}`},
		"roles before priorities": {record.KindInstanceSet,
			`{metadata: {name: a}, spec: {roles: [{name: learner}, {name: follower, canVote: true}, {name: leader, isLeader: true}]}}`,
			`workload: {roles: [leader, follower, learner]}`},
		"op": {record.KindOpsRequest, `
kind: OpsRequest
metadata:
  name: a
  managedFields:
  - {manager: editor, time: "2026-01-02T00:00:00Z", fieldsV1: {"f:spec": {}}}
  - {manager: creator, time: "2026-01-01T00:00:00Z", fieldsV1: {"f:spec": {}}}
  - {manager: labeller, time: "2026-01-03T00:00:00Z", fieldsV1: {"f:metadata": {}}}
spec: {clusterName: orders}`,
			`{cluster: orders, writer: editor, redaction: 1, manifest: {kind: OpsRequest, metadata: {name: a}, spec: {clusterName: orders}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			got := must(json.Marshal(everyWay(t, cv, c.kind, must(yaml.YAMLToJSON([]byte(c.in))))))
			want := map[string]any{"kind": c.kind, "name": "a", "uid": ""}
			if err := yaml.Unmarshal([]byte(c.want), &want); err != nil || !sameJSON(got, must(json.Marshal(want))) {
				t.Errorf("got %s (%v)", got, err)
			}
		})
	}
}

func TestEventMessages(t *testing.T) {
	cv := New(nil)
	rememberPassword(cv)
	if o := must(cv.Object(&corev1.Event{Type: corev1.EventTypeNormal})); o != nil {
		t.Errorf("a Normal Event gave %+v", o)
	}
	for pad := 1010; pad < 1026; pad++ {
		message := strings.Repeat("x", pad%2) + strings.Repeat("é", pad/2) + "hunter2" + strings.Repeat("é", 20)
		got := must(cv.Object(&corev1.Event{Type: corev1.EventTypeWarning, Message: message})).Event.Message
		if len(got) > 1024 || !utf8.ValidString(got) || strings.Contains(got, "h") {
			t.Errorf("%d bytes, ending %q", len(got), got[1000:])
		}
	}
}

func TestAnotherGroupsKindIsNotTakenForOurs(t *testing.T) {
	for reference, want := range map[string]record.Kind{
		`apiVersion: apps.kubeblocks.io/v1, kind: Cluster`:          record.KindCluster,
		`apiVersion: postgresql.cnpg.io/v1, kind: Cluster`:          "Cluster.postgresql.cnpg.io",
		`apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster`:       "Cluster.cluster.x-k8s.io",
		`apiVersion: notkubeblocks.io/v1, kind: Cluster`:            "Cluster.notkubeblocks.io",
		`apiVersion: velero.io/v1, kind: Backup`:                    "Backup.velero.io",
		`apiVersion: serving.knative.dev/v1, kind: Service`:         "Service.serving.knative.dev",
		`apiVersion: apps.kubeblocks.io/v1alpha1, kind: OpsRequest`: record.KindOpsRequest,
	} {
		event := fromYAML(New(nil), record.KindEvent, `{metadata: {name: e}, type: Warning, involvedObject: {name: orders, `+reference+`}}`)
		if got := event.Event.About.Kind; got != want {
			t.Errorf("an Event about {%s} is about a %s", reference, got)
		}
		owned := fromYAML(New(nil), record.KindService, `{metadata: {name: s, ownerReferences: [{name: orders, `+reference+`}]}}`)
		if (owned.Cluster == "orders") != (want == record.KindCluster) {
			t.Errorf("a Service of {%s} belongs to %q", reference, owned.Cluster)
		}
	}
}

func TestBadInput(t *testing.T) {
	for _, raw := range []string{``, `null`, `[]`, `{}`, `{"kind":"Status"}`, `{"apiVersion":"cluster.x-k8s.io/v1","metadata":{"name":"a"}}`} {
		if o, err := fromJSON(New(nil), record.KindCluster, []byte(raw)); err == nil {
			t.Errorf("%s gave %+v", raw, o)
		}
	}
	if _, err := New(nil).Object(&corev1.Namespace{}); err == nil {
		t.Error("a Namespace was converted")
	}
	if o := fromYAML(New(nil), record.KindCluster, `{metadata: {name: a}, spec: {componentSpecs: 7}}`); o.Unreadable == nil {
		t.Error("a malformed Cluster is not marked unreadable")
	}
}

func TestShippedManifests(t *testing.T) { convertFolder(t, "../../deploy") }

func TestCorpus(t *testing.T) {
	const corpus = "../../../shared/corpus"
	if _, err := os.Stat(corpus); err != nil {
		t.Skip("the corpus is not beside the repository")
	}
	convertFolder(t, corpus)
}

func convertFolder(t *testing.T, root string) {
	counts := map[record.Kind]int{}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "chart" {
			return filepath.SkipDir // Templates are no manifests.
		}
		if ext := filepath.Ext(path); err != nil || ext != ".yaml" && ext != ".jsonl" {
			return err
		}
		cv := New(nil)
		decoder := kyaml.NewYAMLOrJSONDecoder(bufio.NewReader(bytes.NewReader(must(os.ReadFile(path)))), 4096)
		for {
			var document map[string]any
			if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if watched, ok := document["object"].(map[string]any); ok {
				document = watched
			}
			u := &unstructured.Unstructured{Object: document}
			row, recorded := kinds.Find(u.GetAPIVersion(), u.GetKind())
			if !recorded {
				continue
			}
			kind := row.Kind
			counts[kind]++
			o := everyWay(t, cv, kind, must(json.Marshal(document)))
			if o == nil || o.Manifest == nil {
				continue
			}
			u.SetManagedFields(nil)
			if o.Typed == nil || !sameJSON(must(cv.Fill(record.Step{Target: o.Ref}, o.Manifest)), must(json.Marshal(document))) {
				t.Errorf("%s: %s does not decode, or fill back: %v", path, o.Ref, o.Unreadable)
			}
		}
	})
	if err != nil || counts[record.KindCluster] == 0 {
		t.Fatalf("converted %v: %v", counts, err)
	}
	t.Logf("converted %v", counts)
}
