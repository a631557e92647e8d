package e2e

import (
	"net/url"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/browser"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestPageShowsWhatHoldsAnOp(t *testing.T) {
	browser.Find(t)
	e, db, other := harness.Parallel(t), harness.Etcd, harness.MySQL
	e.Create(db)
	e.Create(other)
	// The leader goes last, and would leave no step for the pause to hold.
	cure := spoil(e, db, followerOf(e, db))
	stuck := e.Submit("restart", db)
	e.AwaitWait(stuck, "ImagePull", "")
	queued := e.Submit("vscale", db, "--cpu", "200m")
	unapproved := e.Submit("restart", other, "--require-approval", "before-start")
	e.Opslog("pause", stuck)

	overview := e.Engine.URL + "/#/?namespace=" + e.Namespace
	p := browser.Open(t, overview)
	for state, op := range map[string]string{"Paused": stuck, "Queued": queued, "Awaiting approval": unapproved} {
		p.Run("location.href = $1", overview+"&phase="+url.QueryEscape(strings.ToLower(state)))
		p.Await(`[...document.querySelectorAll(".ops .name")].map((a) => a.textContent).join() === $1`, op)
		p.Shows(".ops .badge", state)
	}
	p.Go(overview)
	p.Shows(".ops", "behind "+stuck)
	p.Look("overview-holds")

	t.Log("the link to the op ahead has its UID")
	p.Click(".name", queued)
	p.Shows(".why a[href*='uid="+string(e.Op(stuck).UID)+"']", stuck)

	t.Log("what is copied is the command alone, and mends")
	p.Click(".why a", stuck)
	p.Shows("h1", stuck)
	cure()
	p.Shows(".why", "continues with opslog resume")
	words := strings.Fields(p.Copy(`.why [data-copy*="resume"]`))
	if len(words) == 0 || words[0] != "opslog" {
		t.Fatalf("copied %q", words)
	}
	e.Opslog(words[1:]...)
	p.Shows("h1", "Succeed")
}

func TestPageShowsAClusterThatCrashesWithNoOp(t *testing.T) {
	browser.Find(t)
	e, db := harness.Parallel(t), harness.MySQL
	e.Create(db)
	const lastWords = "[ERROR] unknown variable <b>innodb_pool</b>"
	pod := e.Pods(db)[0]
	e.Logs.Set(e.Namespace, pod.Name, pod.Spec.Containers[0].Name, node.Log{Previous: "starting\n" + lastWords + "\n"})
	e.Fault(node.Fault{Kind: node.CrashLoop, Name: pod.Name})

	p := browser.Open(t, e.Engine.URL+"/#/?namespace="+e.Namespace)
	p.Shows(".ops", "CrashLoop", "Down")
	p.Click(".ops .name", db.Cluster)
	p.Shows(".why .root", "Pod/"+pod.Name+": CrashLoop")
	p.Shows(".tail[open] pre", lastWords)
	p.Look("cluster-crashing")
}
