package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestAnOpIsScheduledAndAnotherAborted(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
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

	// As in a folder that is applied, an op comes before its Cluster.
	e.AwaitWait(e.Request("early", db.Cluster, "type: Restart, restart: [{componentName: "+db.Component+"}]"), "Queued", "Cluster/"+db.Cluster)
	e.Create(db)
	e.AwaitSucceed("early", "3/3")

	restart := func(flags ...string) []string {
		return as("alice", append([]string{"cluster", "restart", db.Cluster, "--auto-approve"}, flags...)...)
	}
	saturday := time.Now().UTC().AddDate(0, 0, 5).Format(time.DateOnly)
	exits(e, 2, "has passed", restart("--at", "2020-01-01 02:00 UTC")...)
	exits(e, 0, "waits for its time", restart("--at", saturday+" 04:00 asia/tokyo", "--plan")...)
	exits(e, 0, saturday+" 04:00:00 +09:00", restart("--at", saturday+" 04:00 asia/tokyo", "--name", "later", "--require-approval", "before-start")...)
	e.AwaitWait("later", "Scheduled", "OpsRequest/later")
	exits(e, 0, "bob approved", as("bob", "approve", "later", "--auto-approve")...)
	reschedule := func(at string) harness.Result {
		return e.Run(nil, e.Sandbox.Kubectl, as("alice", "annotate", "--overwrite", "ops", "later", "opslog.io/not-before="+at)...)
	}
	mentions(t, reschedule(saturday+" 04:00").Stderr, "has no time zone")

	// The scheduled op holds up neither of these.
	e.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(3)})
	stuck := e.Submit("scale-out", db, "--replicas", "1")
	e.AwaitWait(stuck, "Unschedulable", "")
	behind := e.Submit("stop", db)
	e.AwaitWait(behind, "Queued", "OpsRequest/"+stuck)
	exits(e, 2, "needs --reason", as("bob", "abort", stuck)...)
	exits(e, 0, "Aborted by bob: <b>INC-7</b>. Nothing is rolled back: replicas: 4", as("bob", "abort", stuck, "--reason", "<b>INC-7</b>")...)
	exits(e, 2, "already Aborted", as("bob", "abort", stuck, "--reason", "again")...)
	e.AwaitOp(behind, opsv1.OpsSucceed)
	equal(t, "pods after the op behind", len(e.Pods(db)), 0)
	equal(t, "the edit that stays", e.Spec(db).Replicas, int32(4))
	command := awaitEntry(e, "--where", fmt.Sprintf("item.name == %q", stuck)).Commands[0]
	equal(t, "the audit", command.Type+" "+command.who(), "abort bob true")
	mentions(t, e.Opslog("audit"), "abort by bob: <b>INC-7</b>")
	mentions(t, e.Opslog("timeline", stuck), "abort asked for by bob: <b>INC-7</b>")

	// An approval was for the old time.
	equal(t, "the new time", reschedule(time.Now().Add(time.Hour).Format(time.RFC3339)).Status, 0)
	e.AwaitWait("later", "AwaitingApproval", "")
	exits(e, 0, "Nothing was changed", as("bob", "abort", "later", "--reason", "put off")...)

	// An op starts at its time with no event to wake the engine, even one that was restarted.
	at := time.Now().Add(8 * time.Second).Truncate(time.Second)
	start := e.Submit("start", db, "--at", at.Format(time.RFC3339))
	e.KillEngine()
	e.StartEngine(webhookFlags...)
	if started := e.AwaitOp(start, opsv1.OpsRunning).Status.StartTimestamp; started.Time.Before(at) {
		t.Errorf("it was scheduled for %s, and started at %s", at, started)
	}
	e.Eventually("the API server to call the webhook", func() error {
		r := e.Run(nil, e.Sandbox.Kubectl, as("bob", "annotate", "--overwrite", "--dry-run=server", "ops", start, "opslog.io/not-before=2099-01-01T00:00Z")...)
		if !strings.Contains(r.Stderr, "can no longer be scheduled") {
			return errors.New(r.Output())
		}
		return nil
	})
	e.Kubectl("annotate", "ops", start, "opslog.io/abort=the fourth pod fits no node")
	e.AwaitOp(start, opsv1.OpsAborted)
	e.Replay("-n", e.Namespace)
}
