package kubeblocks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// awaitCause waits until the first thing that why says of an op is this.
func awaitCause(e *harness.Env, op, reason, object, words string) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("%s to wait first for %s %s", op, reason, object), func() error {
		waits, err := e.Why(op)
		if err != nil || len(waits) == 0 || waits[0].Reason != reason || waits[0].Object != object || !strings.Contains(waits[0].Detail, words) {
			return fmt.Errorf("it waits for %+v: %w", waits, err)
		}
		e.T.Logf("%s: %s: %s", object, reason, waits[0].Detail)
		return nil
	})
}

func follower(e *harness.Env) string {
	return slices.DeleteFunc(db.Pods(3), func(name string) bool { return name == e.Leader(db) })[0]
}

func TestObserveNamesTheCause(t *testing.T) {
	k := install(t, sandbox.Options{Audit: true})
	// With every right, so that a write would not be turned away unseen.
	k.StartEngine("--mode", "observe")
	roll := func(kind node.FaultKind, reason, words string) func(*harness.Env) {
		return func(e *harness.Env) {
			create(e, plain)
			pod := follower(e)
			cure := e.Fault(node.Fault{Kind: kind, Name: pod, ExceptUID: e.PodUIDs(db)[pod]})
			awaitCause(e, e.Request("grow", db.Cluster, vscale), reason, "Pod/"+pod, words)
			// KubeBlocks gives up on a pod that crashes.
			if kind != node.CrashLoop {
				cure()
				e.AwaitOp("grow", opsv1.OpsSucceed)
			}
		}
	}
	together(k.Env, "live", map[string]func(*harness.Env){
		"unschedulable": roll(node.Unschedulable, "Unschedulable", "nodes are available"),
		"crash loop":    roll(node.CrashLoop, "CrashLoop", "db"),
		"no role":       roll(node.NoRole, "NoRole", "role"),
		"finalizer": func(e *harness.Env) {
			create(e, plain)
			pod := follower(e)
			e.Kubectl("patch", "pod", pod, "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
			awaitCause(e, e.Request("grow", db.Cluster, vscale), "Terminating", "Pod/"+pod, "example.com/hold")
		},
		"quota and queue": func(e *harness.Env) {
			create(e, plain)
			e.Put("apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: team}\nspec: {hard: {pods: 3}}")
			e.SetStatus("kube-controller-manager", record.KindQuota, "team", "{hard: {pods: 3}, used: {pods: 3}}")
			awaitCause(e, e.Request("add", db.Cluster, scaleOut), "Refused", "Pod/"+db.Pod(3), "team")
			// The root cause comes first, and the queue after it.
			awaitCause(e, e.Request("grow", db.Cluster, vscale), "Refused", "Pod/"+db.Pod(3), "team")
			e.AwaitWait("grow", "Queued", "OpsRequest/add")
		},
	})
	t.Run("dead manager", func(t *testing.T) {
		e := k.Sub(t)
		create(e, plain)
		pod := follower(e)
		cure := e.Fault(node.Fault{Kind: node.NeverReady, Name: pod, ExceptUID: e.PodUIDs(db)[pod]})
		awaitCause(e, e.Request("grow", db.Cluster, vscale), "NotReady", "Pod/"+pod, "")
		k.manager.Kill()
		awaitCause(e, e.Request("add", db.Cluster, scaleOut), "ControllerSilent", "OpsRequest/add", "no ops controller has picked it up")
		cure()
		// The manager also writes the role labels.
		awaitCause(e, "grow", "NoRole", "Pod/"+pod, "reported")
	})

	k.Replay("-A")
	writes, err := k.Writes()
	k.Must(err)
	if i := slices.IndexFunc(writes, func(w sandbox.Write) bool { return w.OnLease() && strings.HasPrefix(w.UserAgent, "opslog") }); i >= 0 {
		t.Errorf("the engine wrote %v", writes[i])
	}
	theirs := slices.DeleteFunc(writes, func(w sandbox.Write) bool { return !strings.HasPrefix(w.UserAgent, "KubeBlocks") })
	t.Logf("the audit log has %d writes of KubeBlocks, and %d of opslog", len(theirs), len(k.EngineWrites()))
	if len(theirs) == 0 || len(k.EngineWrites()) > 0 {
		t.Errorf("the engine wrote %v", k.EngineWrites())
	}
}
