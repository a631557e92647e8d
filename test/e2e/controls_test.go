package e2e

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestControlsSurviveAKill(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
	e.Create(db)
	webhookFlags := e.StartWebhook()
	users := map[string]sandbox.User{}
	for _, name := range []string{"alice", "bob"} {
		var err error
		users[name], err = e.AddUser(name, "system:masters")
		e.Must(err)
	}
	as := func(user string, args ...string) []string {
		return append(args, "--kubeconfig", users[user].Kubeconfig, "-n", e.Namespace)
	}
	do := func(user string, args ...string) {
		t.Helper()
		exits(e, 0, "", as(user, args...)...)
	}
	kubectl := func(user string, args ...string) harness.Result {
		return e.Run(nil, e.Sandbox.Kubectl, as(user, args...)...)
	}
	webhookUp := func() {
		e.Eventually("the API server to call the webhook", func() error {
			if r := kubectl("alice", "annotate", "cluster", db.Cluster, "--overwrite", "--dry-run=server", "opslog.io/window=weekends"); !strings.Contains(r.Stderr, "cannot be read") {
				return errors.New(r.Output())
			}
			return nil
		})
	}
	// stays checks that an op waits, and still does with no pod replaced once the engine was killed and has come to rest.
	stays := func(op, reason string, whileDown func()) {
		t.Helper()
		e.AwaitWait(op, reason, "")
		pods := e.PodUIDs(db)
		e.KillEngine()
		whileDown()
		e.StartEngine(webhookFlags...)
		webhookUp()
		e.Settle()
		e.AwaitWait(op, reason, "")
		if !maps.Equal(pods, e.PodUIDs(db)) {
			t.Fatalf("%s replaced a pod while it waited for %s", op, reason)
		}
	}

	leader, mark := e.Leader(db), e.Node.Mark()
	do("alice", "cluster", "restart", db.Cluster, "--components", db.Component, "--name", "guarded", "--auto-approve", "--force", "--require-approval", "before-leader")
	e.AwaitWait("guarded", "AwaitingApproval", "OpsRequest/guarded")
	equal(t, "pods replaced before the approval", len(e.Journal(mark).Kind(node.PodDeleted).Pods()), 2)
	exits(e, 1, "another user has to approve it", as("alice", "approve", "guarded", "--auto-approve")...)
	approval := "opslog.io/approve=" + string(e.Op("guarded").UID)
	stays("guarded", "AwaitingApproval", func() {
		// Without the webhook, the policy refuses another's name, and one's own gets no seal.
		if r := kubectl("alice", "annotate", "ops", "guarded", approval, "opslog.io/approved-by=bob"); !strings.Contains(r.Stderr, "is forged") {
			t.Errorf("a forged approval: %+v", r)
		}
		equal(t, "an unsealed approval", kubectl("bob", "annotate", "ops", "guarded", approval, "opslog.io/approved-by=bob").Status, 0)
	})
	equal(t, "leader", e.Leader(db), leader)
	exits(e, 0, "leadership moves from "+leader, as("bob", "plan", "guarded")...)
	do("bob", "approve", "guarded", "--auto-approve")
	e.AwaitSucceed("guarded", "3/3")
	e.Must(sandbox.CheckRoll(e.Journal(mark), db.Pods(3), leader))

	closed := time.Now().UTC().AddDate(0, 0, 3).Format("Mon") + " 02:00-03:00 Europe/Berlin"
	do("bob", "cluster", "controls", db.Cluster, "--window", closed, "--soak", "1h")
	before := e.Spec(db).Resources.Limits
	do("alice", "cluster", "vscale", db.Cluster, "--components", db.Component, "--name", "paced", "--auto-approve", "--cpu", "200m", "--memory", "1Gi")
	stays("paced", "OutsideWindow", func() {})
	equal(t, "phase outside the window", e.Op("paced").Status.Phase, opsv1.OpsPending)
	exits(e, 0, "open now", as("bob", "cluster", "controls", db.Cluster, "--window", "00:00-24:00 UTC")...)
	stays("paced", "Soaking", func() {})

	first := db.Pod(2)
	if e.Leader(db) == first {
		first = db.Pod(1)
	}
	cure := e.Fault(node.Fault{Kind: node.NeverReady, Name: first, ExceptUID: e.PodUIDs(db)[first]})
	do("alice", "override", "paced", "--reason", "INC-7")
	e.AwaitWait("paced", "NotReady", "Pod/"+first)
	do("bob", "pause", "paced")
	stays("paced", "Paused", cure)
	e.Eventually("the member under way to be finished", func() error {
		if progress := e.Op("paced").Status.Progress; progress != "1/3" {
			return fmt.Errorf("it is at %s", progress)
		}
		return nil
	})
	do("alice", "resume", "paced")
	e.AwaitSucceed("paced", "3/3")

	exits(e, 1, "a restart has no inverse", as("bob", "undo", "guarded", "--auto-approve")...)
	exits(e, 0, "200m → "+before.Cpu().String(), as("bob", "undo", "paced", "--name", "back", "--auto-approve", "--wait", "--ignore-window", "INC-7")...)
	e.Must(sandbox.CheckResources(e.Pods(db), before.Cpu().String(), before.Memory().String()))

	commands := func(op string) (all []string) {
		for _, c := range awaitEntry(e, "--where", fmt.Sprintf("item.name == %q", op)).Commands {
			all = append(all, c.Type+" "+c.who())
		}
		return all
	}
	equal(t, "commands", commands("guarded"), []string{"configure alice true", "approve kubectl-annotate false", "approve bob true"})
	approved := awaitEntries(e, 1, "--actor", "bob", "--type", "Restart")[0]
	when := approved.Approval.Time.UTC().Format(time.RFC3339)
	equal(t, "the op that bob approved", []string{approved.Name, approved.Who(), approved.Approver()}, []string{"guarded", "alice", "bob"})
	mentions(t, e.Opslog("audit", "--type", "Restart"), when+" by bob")
	rows := csvRows(e, "--type", "Restart")
	row := rows[len(rows)-1]
	equal(t, "the approval in CSV", []string{row["approver"], row["approved"], row["approver_verified"]}, []string{"bob", when, "true"})
	equal(t, "commands", commands("paced"), []string{"override alice true", "pause bob true", "resume alice true"})
	do("alice", "cluster", "controls", db.Cluster, "--window", "none", "--soak", "none")
	equal(t, "the removal", fmt.Sprint(awaitEntry(e, "--type", "ClusterConfigured", "--actor", "alice").Changes), "[{opslog.io/window 00:00-24:00 UTC } {opslog.io/soak 1h }]")
	equal(t, "changes of the Cluster's controls", len(audit(e, "--type", "ClusterConfigured").Changes), 3)
	mentions(t, e.Opslog("timeline", "paced"), "override of window and soak set by alice: INC-7", "pause asked for by bob", "resumed by alice", "controls set by bob")
	mentions(t, e.Opslog("audit"), "submitted to undo op paced", "override by alice: INC-7")
}

// refusesControls is a part of TestOperate. No roll can be held there, since there is no InstanceSet.
func refusesControls(e *harness.Env) {
	restart := func(name string, flags ...string) string {
		e.Opslog(append([]string{"cluster", "restart", "orders", "--components", "mysql", "--auto-approve", "--name", name}, flags...)...)
		return name
	}
	for name, control := range map[string]string{"leader": "require-approval: before-leader", "window": "window: 00:00-24:00 UTC"} {
		e.Put(fmt.Sprintf(`{apiVersion: %s, kind: OpsRequest, metadata: {name: %s, annotations: {opslog.io/%s}},
			spec: {clusterName: orders, type: Restart, restart: [{componentName: mysql}]}}`, opsv1.GroupVersion, name, control))
		if name == "window" {
			failsWith(e, name, "opslog cannot keep to the window")
			continue
		}
		e.AwaitWait(name, "AwaitingApproval", "")
		equal(e.T, "the phase of an unapproved op that cannot stop at the leader", e.Op(name).Status.Phase, opsv1.OpsPending)
		e.Kubectl("delete", "opsrequest", name)
	}
	generation := e.Cluster(harness.MySQL).Generation
	e.AwaitWait(restart("paused", "--paused"), "Paused", "")
	equal(e.T, "edits while paused", e.Cluster(harness.MySQL).Generation, generation)
	e.Opslog("resume", "paused")
	e.AwaitOp("paused", opsv1.OpsRunning)
	exits(e, 1, "cannot be paused", "pause", "paused", "-n", e.Namespace)
}
