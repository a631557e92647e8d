package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestQueuedCommandsAllHold(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db)
	e.Kubectl("patch", "cluster", db.Cluster, "--type=json", "-p",
		`[{"op": "add", "path": "/spec/componentSpecs/0/resources/limits/ephemeral-storage", "value": "1Gi"}]`)
	limited := func() error {
		for _, pod := range e.Pods(db) {
			if limit := pod.Spec.Containers[0].Resources.Limits.StorageEphemeral(); limit.String() != "1Gi" {
				return fmt.Errorf("%s is limited to %s of ephemeral storage", pod.Name, limit)
			}
		}
		return nil
	}
	e.Eventually("the pods to have the limit", limited)
	e.AwaitRunning(db)
	cure := e.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(3)})
	running := e.Submit("scale-out", db, "--replicas", "1")
	e.AwaitWait(running, "Unschedulable", "Pod/"+db.Pod(3))

	e.Submit("vscale", db, "--memory", "4Gi")
	cancelled := e.Submit("vscale", db, "--memory", "5Gi")
	e.Submit("vscale", db, "--cpu", "2")
	e.Opslog("cluster", "cancel-ops", cancelled, "--auto-approve")
	candidate := slices.DeleteFunc(db.Pods(3), func(pod string) bool { return pod == e.Leader(db) })[0]
	e.Submit("restart", db)
	last := e.Submit("promote", db, "--candidate", candidate)
	cure()

	e.AwaitSucceed(last, "1/1")
	equal(t, "the leader", e.Leader(db), candidate)
	e.Must(sandbox.CheckResources(e.Pods(db), "2", "4Gi"))
	e.Must(limited())
	e.Replay("-n", e.Namespace)
}
