package notify

import (
	"testing"
	"time"

	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/model"
)

func TestAStoppedOpsRolloutIsPostedAndResolved(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start(first)
		stopped := cluster("patch", "!OpsRolloutStopped Cluster/a")
		stopped.Kind, stopped.Cluster = explain.KindOpsRollout, ""
		r.show(minute, stopped)
		posted := r.expect(first, "needs-person OpsRolloutStopped")[0].Data
		equal(t, "the title", posted.Title, "Needs a person: OpsRollout shop/patch at site eu (OpsRolloutStopped)")
		equal(t, "the command", posted.Command, "opslog why -n shop rollout/patch")
		equal(t, "the link", posted.Link, "http://127.0.0.1:7070/#/rollout/shop/patch")
		r.show(2 * quietFor)
		r.expect(first, "needs-person OpsRolloutStopped", "resolved OpsRolloutStopped")
	})
}

func TestAnOpsRolloutThatCanNeverWorkIsPostedOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		e := model.NewEngine(model.New(model.Options{Webhook: true, Start: time.Now().Add(time.Second)}))
		const manifest = "apiVersion: opslog.io/v1\nkind: OpsRollout\nmetadata: {name: patch}\nspec: {selector: {}, template: {spec: {type: Stop}}}"
		if err := e.World.Apply("alice", []byte(manifest)); err != nil {
			t.Fatal(err)
		}
		if err := e.Run(time.Minute); err != nil {
			t.Fatal(err)
		}
		r.views = e.Views
		r.start(first)
		r.show(minute)
		equal(t, "the cause", r.expect(first, "op-failed OpsRolloutFailed")[0].Data.Cause, "Its selector finds no Cluster.")
	})
}
