package e2e

import (
	"errors"
	"testing"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestTooLittleMemoryCostsOneMember(t *testing.T) {
	c := createStandard(harness.Parallel(t), "")
	order := c.rollOrder()
	for _, pod := range order {
		c.Fault(node.Fault{Kind: node.OutOfMemory, Name: pod})
	}
	op := c.submit("a", "verticalScaling: {requests: {cpu: 500m, memory: 64Mi}, limits: {cpu: 500m, memory: 64Mi}}")
	c.awaitShown(op, "0/3", "UpdateFailed", order[0], "OOMKilled")
	c.Eventually("the member to be Ready between two kills", func() error {
		if len(c.Journal(c.mark).Kind(node.PodReady)) < 2 {
			return errors.New("it is not")
		}
		return nil
	})
	c.Must(says(c.Opslog("why", op), []string{"NEEDS A PERSON", "OOMKilled", "opslog undo -n " + c.Namespace + " " + op}))
	c.wantTouched(order[0])

	c.Opslog("undo", "-n", c.Namespace, op, "--auto-approve", "--wait")
	c.AwaitOp(op, opsv1alpha1.OpsAborted)
	c.Must(sandbox.CheckResources(c.Env.Pods(c.Database), "500m", "512Mi"))
	c.wantTouched(order[0], order[0])
	equal(t, "fewest members Ready", c.Journal(c.mark).MinReady(), 2)
}

func TestAMemberThatRunsStaysWhileTheQuorumIsInDoubt(t *testing.T) {
	c := createStandard(harness.Parallel(t), "")
	order, uids := c.rollOrder(), c.PodUIDs(c.Database)
	follower, leader := order[0], order[2]
	c.Fault(node.Fault{Kind: node.NeverReady, Name: follower, OnlyUID: uids[follower]})
	cure := c.Fault(node.Fault{Kind: node.NodeLost, Name: leader})
	c.Eventually("the Cluster to show both members", func() error {
		return says(c.Opslog("why", "cluster/c"), []string{"Pod/" + follower, "Pod/" + leader})
	})
	op := c.submit("a", "restart: {}, force: true")
	c.awaitShown(op, "0/3", "QuorumInDoubt", follower, leader)
	c.wantTouched()

	cure()
	c.AwaitSucceed(op, "3/3")
	equal(t, "first pod replaced", c.Journal(c.mark).Kind(node.PodDeleted).Pods()[0], follower)
}
