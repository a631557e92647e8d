package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

const scaleOut = "type: HorizontalScaling, horizontalScaling: [{componentName: mysql, scaleOut: {replicaChanges: 1}}]"

func awaitQueue(e *harness.Env, want string) {
	e.T.Helper()
	e.Eventually("the queue to be "+want, func() error {
		if got := e.Cluster(harness.MySQL).Annotations[apis.AnnotationOpsQueue]; got != want {
			return fmt.Errorf("it is %s", got)
		}
		return nil
	})
}

func patchCluster(e *harness.Env, replicas int, queue string) {
	e.T.Helper()
	cluster := e.Cluster(harness.MySQL)
	cluster.Spec.ComponentSpecs[0].Replicas, cluster.Annotations = int32(replicas), map[string]string{apis.AnnotationOpsQueue: queue}
	e.Must(e.Client.Update(e.T.Context(), cluster))
}

func readyToHandBack(e *harness.Env) {
	e.AwaitOp(e.Request("first", "orders", scaleOut), opsv1.OpsRunning)
	e.AwaitOp(e.Request("second", "orders", scaleOut), opsv1.OpsPending)
	awaitQueue(e, `[{"name":"first","type":"HorizontalScaling"},{"name":"second","type":"HorizontalScaling","inQueue":true}]`)

	writes, err := e.Writes()
	e.Must(err)
	first := func(resource, text string) int {
		return slices.IndexFunc(writes, func(w sandbox.Write) bool {
			return w.Namespace == e.Namespace && w.User == "operate" && w.Resource == resource && strings.Contains(string(w.Body), text)
		})
	}
	if saved, edited := first("opsrequests", `"lastConfiguration"`), first("clusters", "/replicas"); saved < 0 || !writes[saved].Time.Before(writes[edited].Time) {
		e.T.Errorf("the status must hold what the edit replaces before the edit is made: writes %d and %d of %v", saved, edited, writes)
	}

	for _, op := range []string{"second", "first"} {
		e.Opslog("cluster", "cancel-ops", op, "--auto-approve")
		e.AwaitOp(op, opsv1.OpsCancelled)
	}
	awaitQueue(e, "")
}

func takeOver(e *harness.Env) {
	const started = `{phase: %s, startTimestamp: "2026-01-01T00:00:00Z", lastConfiguration: {components: {mysql: {replicas: 1}}}}`
	e.T.Log("at each point at which KubeBlocks can stop")
	for i, at := range []struct {
		phase    string
		replicas int
	}{{"Creating", 1}, {"Creating", 2}, {"Running", 2}} {
		name := fmt.Sprint("half-done-", i)
		e.StopEngine()
		e.Request(name, "orders", scaleOut)
		e.SetStatus(stock, record.KindOpsRequest, name, fmt.Sprintf(started, at.phase))
		patchCluster(e, at.replicas, `[{"name":"`+name+`","type":"HorizontalScaling"}]`)
		e.StartEngineIn("operate")
		e.AwaitOp(name, opsv1.OpsRunning)
		e.AwaitWait(name, "ControllerSilent", "Cluster/orders")
		equal(e.T, fmt.Sprintf("replicas after %+v", at), e.Spec(harness.MySQL).Replicas, 2)
		e.Opslog("cluster", "cancel-ops", name, "--auto-approve")
		e.AwaitOp(name, opsv1.OpsCancelled)
		equal(e.T, "replicas after the cancel", e.Spec(harness.MySQL).Replicas, 1)
	}

	e.T.Log("its queue, its finalizer, and an op that only it can finish")
	e.StopEngine()
	for _, name := range []string{"arrived-first", "queued-first"} {
		e.SetStatus(stock, record.KindOpsRequest, e.Request(name, "orders", scaleOut), "{phase: Pending}")
	}
	e.SetStatus(stock, record.KindOpsRequest, e.Request("in-place", "orders", rebuildInPlace), fmt.Sprintf(started, "Running"))
	patchCluster(e, 1, `[{"name":"in-place","type":"RebuildInstance"},{"name":"queued-first","type":"HorizontalScaling","inQueue":true},`+
		`{"name":"arrived-first","type":"HorizontalScaling","inQueue":true}]`)
	old := e.Op(e.Request("old", "orders", scaleOut+", ttlSecondsAfterSucceed: 1"))
	old.Finalizers = []string{apis.FinalizerOps}
	e.Must(e.Client.Update(e.T.Context(), old))
	e.SetStatus(stock, record.KindOpsRequest, "old", `{phase: Succeed, completionTimestamp: "2020-01-01T00:00:00Z"}`)
	e.StartEngineIn("observe")
	e.AwaitWait("arrived-first", "Queued", "OpsRequest/in-place")
	e.StopEngine()
	e.StartEngineIn("operate")

	e.Eventually("the old op to go at its TTL", func() error {
		if _, err := e.Object(record.KindOpsRequest, "old"); !apierrors.IsNotFound(err) {
			return fmt.Errorf("reading it gives %w", err)
		}
		return nil
	})
	e.AwaitWait("in-place", "SpecMismatch", "OpsRequest/in-place")
	e.AwaitWait("queued-first", "Queued", "OpsRequest/in-place")
	equal(e.T, "doctor", doctor(e, "--mode", "operate").says("ops in flight"), "fail")
	e.Kubectl("delete", "opsrequest", "in-place")
	e.AwaitOp("queued-first", opsv1.OpsRunning)
	e.AwaitWait("arrived-first", "Queued", "OpsRequest/queued-first")
	equal(e.T, "replicas", e.Spec(harness.MySQL).Replicas, 2)
}

// awaitMode waits until the engine is in a mode, and returns why it has yielded, if it has.
func awaitMode(e *harness.Env, mode string) string {
	e.T.Helper()
	var status struct {
		Mode, Yielded string
		Ready         bool
	}
	e.Eventually("the engine to "+mode, func() error {
		status.Yielded = ""
		if err := e.Engine.Get(e.T.Context(), "/api/v1/status", &status); err != nil || status.Mode != mode || !status.Ready {
			return fmt.Errorf("its status is %+v: %w", status, err)
		}
		return nil
	})
	return status.Yielded
}

func yieldToPod(e *harness.Env) {
	manager := func(name string, operations bool) {
		e.Put(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app.kubernetes.io/name: kubeblocks}},
			spec: {containers: [{name: manager, image: kubeblocks, args: [--operations=%t]}]}}`, name, operations))
	}
	equal(e.T, "doctor with no manager", doctor(e).Modes["operate"], "unconfirmed")
	manager("old", true)
	if cause := awaitMode(e, "observe"); !strings.Contains(cause, e.Namespace+"/old") || !strings.Contains(string(e.Engine.Log()), cause) {
		e.T.Errorf("the status and the log should name the pod: %q", cause)
	}
	e.AwaitWait(e.Request("grow", "orders", scaleOut), "ControllerSilent", "OpsRequest/grow")
	if r := e.TryOpslog("why", "-n", e.Namespace); !strings.Contains(r.Stderr, "only observes") {
		e.T.Errorf("why should say that the engine has yielded: %+v", r)
	}
	manager("new", false)
	equal(e.T, "doctor in a rollout", doctor(e).Modes, map[string]string{"observe": "safe", "operate": "unsafe", "standalone": "unsafe"})
	equal(e.T, "the phase while it yields", e.Op("grow").Status.Phase, "")

	e.Kubectl("delete", "pod", "old")
	e.AwaitOp("grow", opsv1.OpsRunning)
	equal(e.T, "the cause", awaitMode(e, "operate"), "")
	equal(e.T, "doctor as the engine", doctor(e, "--mode", "operate", "--as", "operate").Modes, map[string]string{"operate": "safe"})
	equal(e.T, "doctor as an observer", doctor(e, "--as", "observe").Modes, map[string]string{"observe": "safe", "operate": "unsafe", "standalone": "unsafe"})
}

func yieldToWrite(e *harness.Env) {
	e.AwaitOp(e.Request("first", "orders", scaleOut), opsv1.OpsRunning)
	e.AwaitOp(e.Request("second", "orders", scaleOut), opsv1.OpsPending)
	e.SetStatus(stock, record.KindOpsRequest, "first", "{phase: Succeed}")
	if cause := awaitMode(e, "observe"); !strings.Contains(cause, "wrote the op "+e.Namespace+"/first") {
		e.T.Errorf("the status should name the op: %q", cause)
	}
	e.Settle()
	equal(e.T, "the next op's phase", e.Op("second").Status.Phase, opsv1.OpsPending)
	equal(e.T, "replicas", e.Spec(harness.MySQL).Replicas, 2)
}

type diagnosis struct {
	Checks []struct{ Name, Result string }
	Modes  map[string]string
}

func (d diagnosis) says(check string) string {
	for _, c := range d.Checks {
		if c.Name == check {
			return c.Result
		}
	}
	return ""
}

func doctor(e *harness.Env, args ...string) (d diagnosis) {
	e.T.Helper()
	r := e.TryOpslog(append([]string{"doctor", "-o", "json"}, args...)...)
	if err := json.Unmarshal([]byte(r.Stdout), &d); err != nil {
		e.T.Fatalf("%v: %s", err, r.Output())
	}
	equal(e.T, "doctor's success", r.Status == 0, strings.Contains(r.Stdout, `"safe"`))
	return d
}

func doctorAlone(e *harness.Env) {
	equal(e.T, "modes", doctor(e).Modes, map[string]string{"observe": "safe", "operate": "unsafe", "standalone": "safe"})
	if r := e.TryOpslog("doctor", "--mode", "Operate"); r.Status != 1 || !strings.Contains(r.Stdout, "not served: Component v1, InstanceSet v1") {
		e.T.Errorf("got %+v", r)
	}
	refused(e.T, e.TryOpslog("doctor", "--mode", "solo"), "observe, operate or standalone")
}
