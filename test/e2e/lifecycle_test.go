package e2e

import (
	"fmt"
	"testing"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func awaitEmptyNamespace(e *harness.Env) {
	e.T.Helper()
	e.Eventually("everything to go", func() error {
		if left := e.Kubectl("get", "clusters,opsrequests,pods,pvc,services,configmaps,secrets", "-o", "name"); left != "" {
			return fmt.Errorf("these remain:\n%s", left)
		}
		return nil
	})
}

func TestTerminationPolicyDelete(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db)
	op := e.AwaitSucceed(e.Submit("restart", db), "3/3").Name

	e.Kubectl("delete", "cluster", db.Cluster)
	awaitEmptyNamespace(e)
	checkHistory(e, op, db.Pod(0)) // the log outlives them
}

func TestTerminationPolicyDoNotTerminate(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db, "terminationPolicy: Delete", "terminationPolicy: DoNotTerminate")
	mark, claims, follower := e.Node.Mark(), e.ClaimUIDs(db), followerOf(e, db)

	e.Kubectl("delete", "cluster", db.Cluster, "--wait=false")
	// A repair shows that the engine has gone on with the Cluster since.
	e.Kubectl("delete", "pod", follower, "--wait=false")
	e.Eventually("the pod to be replaced", func() error {
		if len(e.Journal(mark).Kind(node.PodReady)) == 0 {
			return fmt.Errorf("%s is not back", follower)
		}
		return nil
	})
	equal(t, "pods deleted", e.Journal(mark).Kind(node.PodDeleted).Pods(), []string{follower})
	equal(t, "claims", e.ClaimUIDs(db), claims)

	e.Kubectl("patch", "cluster", db.Cluster, "--type=merge", "-p", `{"spec":{"terminationPolicy":"Delete"}}`)
	awaitEmptyNamespace(e)
}

func TestOpsQueuePerCluster(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db)
	e.Create(harness.MySQL)
	mark, leader, follower := e.Node.Mark(), e.Leader(db), followerOf(e, db)

	cure := e.Fault(node.Fault{Kind: node.ImagePull, Name: follower})
	first := e.Submit("restart", db)
	e.AwaitWait(first, "ImagePull", "Pod/"+follower)
	second := e.Submit("scale-out", db, "--replicas", "1")
	e.AwaitWait(second, "Queued", "OpsRequest/"+first)

	e.AwaitSucceed(e.Submit("stop", harness.MySQL), "1/1") // another Cluster is not held up
	e.AwaitOp(second, opsv1alpha1.OpsPending)
	equal(t, "replicas while queued", e.Spec(db).Replicas, 3)

	cure()
	e.AwaitSucceed(first, "3/3")
	e.AwaitSucceed(second, "1/1")
	journal := e.Journal(mark).Cluster(e.Namespace, db.Cluster)
	e.Must(sandbox.CheckRoll(journal, db.Pods(3), leader))
	if created := journal.Kind(node.PodCreated); len(created) != 4 || created[3].Pod != db.Pod(3) || created[3].Ready != 3 {
		t.Errorf("the scale-out did not wait for the restart:\n%s", created)
	}
}
