package databases

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
	"github.com/opslog/opslog/test/sandbox/process"
)

// files is a database of one file, which founders make up. Its dump fails half way until the component's pods have a label.
const files = `
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: files}
spec:
  systemAccounts: [{name: root, initAccount: true}]
  vars: [{name: ROOT_PASSWORD, valueFrom: {credentialVarRef: {name: root, password: Required}}}]
  available: {withProbe: {condition: {all: {stdout: {equalTo: "green\n"}, strict: true}}}}
  runtime:
    terminationGracePeriodSeconds: 1
    volumes: [{name: pod, downwardAPI: {items: [{path: mended, fieldRef: {fieldPath: "metadata.labels['mended']"}}]}}]
    initContainers:
      - {name: tools, image: busybox, command: [sh, -c, "echo green >/out/colour"], volumeMounts: [{name: kubeblocks, mountPath: /out}]}
    containers:
      - name: files
        image: busybox
        command: [sh, -c, "[ -e /data/all ] || head -c 30000000 /dev/urandom >/data/all; echo sum $$(cat /data/* | cksum); exec sleep 9999"]
        volumeMounts: [{name: data, mountPath: /data}, {name: pod, mountPath: /pod}]
  lifecycleActions:
    availableProbe: {periodSeconds: 1, exec: {command: [sh, -c, "[ -s /pod/mended ] && cat /kubeblocks/colour || echo red"]}}
    dataDump:
      exec: {command: [sh, -c, "[ -s /pod/mended ] && exec cat /data/all; head -c 999999 /data/all; echo no $ROOT_PASSWORD >&2; exit 3"]}
    dataLoad: {exec: {command: [sh, -c, "cat >/data/all"]}}
---
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: c}
spec:
  terminationPolicy: Delete
  componentSpecs:
    - name: files
      componentDef: files
      replicas: 1
      volumeClaimTemplates: [{name: data, spec: {resources: {requests: {storage: 1Gi}}}}]
`

func TestANewMemberGetsACopyOfTheData(t *testing.T) {
	if len(chosen()) == 0 {
		t.Skip("run by make test-databases")
	}
	programs, err := process.Install(t.Context(), t.Logf, filepath.Join(filepath.Dir(harness.Binary(t)), "opslog-agent"))
	if err != nil {
		t.Fatal(err)
	}
	all := func(*corev1.Pod) bool { return true }
	e := harness.Private(t, sandbox.Options{Definitions: true, Audit: true, Node: node.Options{Elsewhere: all}})
	n, err := process.Start(e.Sandbox, programs, e.Namespace)
	e.Must(err)
	t.Cleanup(func() {
		if n.Stop(); t.Failed() {
			t.Log("the containers' logs:\n" + n.Logs(100))
		}
	})
	db := harness.Database{Cluster: "c", Component: "files"}
	awaitAvailable := func(status metav1.ConditionStatus, message string) {
		t.Helper()
		e.Eventually("the Cluster to be Available: "+string(status), func() error {
			c := meta.FindStatusCondition(e.Cluster(db).Status.Conditions, "Available")
			if c == nil || c.Status != status || !strings.Contains(c.Message, message) {
				return fmt.Errorf("the condition is %+v", c)
			}
			return nil
		})
	}
	sum := func(pod string) (line string) {
		t.Helper()
		e.Eventually(pod+" to start", func() error {
			_, rest, found := strings.Cut(n.Log(pod, "files"), "sum ")
			if line, _, _ = strings.Cut(rest, "\n"); !found {
				return fmt.Errorf("it has printed no sum")
			}
			return nil
		})
		return line
	}
	e.StartEngineIn("standalone")
	e.KubectlWith(files, "apply", "-f", "-")
	e.AwaitRunning(db)
	awaitAvailable(metav1.ConditionFalse, "from 1 of 1 pods")

	const grow = "type: HorizontalScaling, horizontalScaling: [{componentName: files, scaleOut: {replicaChanges: 1}}]"
	op := e.Request("grow", db.Cluster, grow)
	e.AwaitWait(op, "TaskFailing", "Pod/c-files-1")
	why := e.Opslog("why", op, "-n", e.Namespace)
	if !strings.Contains(why, "dataDump failed in c-files-0: exit status 3: no ***") || n.Log("c-files-1", "files") != "" {
		t.Errorf("the database printed %q, and why said:\n%s", n.Log("c-files-1", "files"), why)
	}

	// The load goes on without the engine, and the database waits for its return.
	e.StopEngine()
	e.Kubectl("label", "pod", "--all", "mended=true")
	e.Eventually("the load to end", func() error {
		if events := e.Kubectl("get", "events", "-o", "jsonpath={.items[*].message}"); !strings.Contains(events, `"output":"bG9hZGVk"`) {
			return fmt.Errorf("the Events say %s", events)
		}
		return nil
	})
	if log := n.Log("c-files-1", "files"); log != "" {
		t.Errorf("the database started on a claim that was marked as empty: %s", log)
	}
	e.StartEngineIn("standalone")
	e.AwaitSucceed(op, "1/1")
	if original, copied := sum("c-files-0"), sum("c-files-1"); copied != original || !strings.HasSuffix(copied, " 30000000") {
		t.Errorf("the copy has the sum %s, and the original %s", copied, original)
	}
	awaitAvailable(metav1.ConditionTrue, "")
	e.Settle()
	readers := e.Kubectl("get", "pods", "-o", `jsonpath={.items[*].metadata.annotations.opslog\.io/dump-to}`)
	if strings.Contains(readers, "/") {
		t.Errorf("dumps are still served to %s", readers)
	}
	e.Replay("-A")
}
