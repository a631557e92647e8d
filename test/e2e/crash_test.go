package e2e

import (
	"fmt"
	"slices"
	"testing"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// killDuring submits an op, kills the engine once the fault holds the op at the
// journal entry given, and lets a new engine finish it. The fault is cured while
// no engine runs. It returns what the node saw of the whole op.
func killDuring(e *harness.Env, fault node.Fault, heldAt node.EntryKind, progress string, submit func() string) node.Journal {
	t, db := e.T, harness.Etcd
	t.Helper()
	mark, generation := e.Node.Mark(), e.Cluster(db).Generation
	cure := e.Fault(fault)
	name := submit()
	e.Eventually("the op to be held", func() error {
		if !slices.ContainsFunc(e.Journal(mark).Kind(heldAt), func(entry node.Entry) bool {
			if fault.Action == "" {
				return entry.Pod == fault.Name
			}
			return entry.Action == fault.Action && (entry.Pod == fault.Name || fault.Action != "switchover")
		}) {
			return fmt.Errorf("nothing %s yet for %s", heldAt, fault.Name)
		}
		return nil
	})
	started := e.AwaitOp(name, opsv1alpha1.OpsRunning).Status.StartTimestamp

	e.KillEngine()
	cure()
	e.StartEngine()

	op := e.AwaitSucceed(name, progress)
	if started == nil || !started.Equal(op.Status.StartTimestamp) {
		t.Errorf("the op's start moved from %v to %v", started, op.Status.StartTimestamp)
	}
	equal(t, "edits of the Cluster", e.Cluster(db).Generation-generation, 1)
	return e.Journal(mark)
}

func TestKilledDuringEachOp(t *testing.T) {
	db := harness.Etcd
	run := func(name string, test func(*testing.T, *harness.Env)) {
		t.Run(name, func(t *testing.T) {
			e := harness.Serial(t)
			e.Create(db)
			test(t, e)
		})
	}

	run("vscale", func(t *testing.T, e *harness.Env) {
		leader := e.Leader(db)
		journal := killDuring(e, node.Fault{Kind: node.ActionHangs, Name: leader, Action: "switchover"}, node.ActionCalled, "3/3",
			func() string { return e.Submit("vscale", db, "--cpu", "200m", "--memory", "1Gi") })
		e.Must(sandbox.CheckRoll(journal, db.Pods(3), leader))
		e.Must(sandbox.CheckResources(e.Pods(db), "200m", "1Gi"))
	})

	run("restart", func(t *testing.T, e *harness.Env) {
		leader := e.Leader(db)
		follower := followerOf(e, db)
		journal := killDuring(e, node.Fault{Kind: node.NeverReady, Name: follower, ExceptUID: e.PodUIDs(db)[follower]}, node.PodCreated, "3/3",
			func() string { return e.Submit("restart", db) })
		e.Must(sandbox.CheckRoll(journal, db.Pods(3), leader))
		equal(t, "pods created", sorted(journal.Kind(node.PodCreated).Pods()), db.Pods(3))
	})

	run("scale-out", func(t *testing.T, e *harness.Env) {
		journal := killDuring(e, node.Fault{Kind: node.Unschedulable, Name: db.Pod(3)}, node.PodCreated, "1/1",
			func() string { return e.Submit("scale-out", db, "--replicas", "1") })
		equal(t, "replicas", e.Spec(db).Replicas, 4)
		equal(t, "pods created or deleted", journal.Kind(node.PodCreated, node.PodDeleted).Pods(), []string{db.Pod(3)})
		joins := journal.Calls("memberJoin")
		if len(joins) == 0 {
			t.Error("memberJoin was not called")
		}
		for _, join := range joins { // an action may run more than once, but never for another pod
			equal(t, "pod that joined", join.Parameters["KB_JOIN_MEMBER_POD_NAME"], db.Pod(3))
		}
	})

	run("scale-in", func(t *testing.T, e *harness.Env) {
		journal := killDuring(e, node.Fault{Kind: node.ActionHangs, Name: db.Pod(2), Action: "memberLeave"}, node.ActionCalled, "1/1",
			func() string { return e.Submit("scale-in", db, "--replicas", "1") })
		equal(t, "replicas", e.Spec(db).Replicas, 2)
		equal(t, "pods created or deleted", journal.Kind(node.PodCreated, node.PodDeleted).Pods(), []string{db.Pod(2)})
		equal(t, "members", e.Node.Members(e.Namespace, db.Cluster, db.Component), db.Pods(2))
	})

	run("stop and start", func(t *testing.T, e *harness.Env) {
		claims := e.ClaimUIDs(db)
		journal := killDuring(e, node.Fault{Kind: node.StuckTerminating, Name: db.Pod(1)}, node.PodDeleted, "3/3",
			func() string { return e.Submit("stop", db) })
		equal(t, "pods while stopped", len(e.Pods(db)), 0)
		equal(t, "pods created or deleted by the stop", sorted(journal.Kind(node.PodCreated, node.PodDeleted).Pods()), db.Pods(3))

		journal = killDuring(e, node.Fault{Kind: node.ImagePull, Name: db.Pod(1)}, node.PodCreated, "3/3",
			func() string { return e.Submit("start", db) })
		equal(t, "pods created or deleted by the start", sorted(journal.Kind(node.PodCreated, node.PodDeleted).Pods()), db.Pods(3))
		equal(t, "claims", e.ClaimUIDs(db), claims)
		e.AwaitRunning(db)
	})
}

func followerOf(e *harness.Env, db harness.Database) string {
	if e.Leader(db) == db.Pod(1) {
		return db.Pod(0)
	}
	return db.Pod(1)
}

func TestChangesWhileDownAreNoticed(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
	e.Create(db)
	e.Create(harness.MySQL)
	claims, follower := e.ClaimUIDs(db), followerOf(e, db)
	e.StopEngine()

	mark := e.Node.Mark()
	e.Kubectl("delete", "pod", follower) // waits until it is gone
	stop := e.Submit("stop", harness.MySQL)
	e.StartEngine()

	e.AwaitSucceed(stop, "1/1")
	e.AwaitRunning(db)
	journal := e.Journal(mark).Cluster(e.Namespace, db.Cluster)
	equal(t, "pods deleted and created", journal.Kind(node.PodDeleted, node.PodCreated).Pods(), []string{follower, follower})
	equal(t, "claims", e.ClaimUIDs(db), claims)
}
