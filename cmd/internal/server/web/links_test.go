package web_test

import (
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/test/browser"
)

func TestALinkNeverShowsAnotherOp(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.healthy("orders")
	s.stuck("meta", "again", "no room")
	e := newEngine(t, s)
	byName := e.url + "#/op/prod/again"
	p := browser.Open(t, byName)
	p.Shows(".inspector", "Record")
	p.Click(".why .seq", "")
	address, link := p.Address(), p.Copy(".scrubber > button")

	e.removeOp("meta", "again", "Running")
	e.op("orders", "again", "Succeed")
	e.publish()
	first := func() {
		t.Helper()
		p.Shows(".notice", "This OpsRequest has been deleted")
		p.Shows(".facts", "of Cluster meta")
	}
	first()
	for _, old := range []string{address, link} {
		p.Go(old)
		first()
	}
	if commands := p.Text(".share"); strings.Contains(commands, "again") {
		t.Errorf("the commands name the later op: %s", commands)
	}

	t.Log("the name alone is the latest op, also in a tab that has shown the first")
	p.Run("location.href = $1", byName)
	p.Shows(".facts", "of Cluster orders")
	p.Await(`location.hash.includes("uid=uid-again-1")`)

	p.Expect("status of 404")
	p.Go(byName + "?uid=uid-again-0")
	p.Shows("main [role=alert]", "is not the one of this link")
}

func TestWhatIsDeletedSaysSo(t *testing.T) {
	t.Parallel()
	s := newStream()
	s.stuck("meta", "wake", "no room")
	e := newEngine(t, s)
	p := browser.Open(t, e.url)
	lists(p, "^wake$")

	e.see(time.Second, "OpsRequest", "meta", "wake", e.deleting()+e.opBody("meta", "Start", "Running"))
	e.see(time.Second, "Cluster", "meta", "meta", e.deleting()+e.clusterBody(1, "kubectl-create", "Running"))
	e.publish()
	p.Await(`$(".lead", "wake")?.textContent.includes("Being deleted")`)
	p.Click(".name", "wake")
	p.Shows(".notice", "This OpsRequest is being deleted", "Its Cluster meta is being deleted")
	p.Click("nav a", "Clusters")
	p.Shows(".clusters", "Being deleted")
	p.Click(".name", "meta")
	p.Shows(".notice", "This Cluster is being deleted")

	e.removeOp("meta", "wake", "Running")
	e.removeCluster("meta")
	e.publish()
	p.Shows(".why h2", "This Cluster does not exist")
	p.Shows(".trail .badge", "Deleted")
	p.Look("cluster-gone")
	p.Click(".name", "wake")
	p.Shows(".notice", "This OpsRequest has been deleted", "Its Cluster meta does not exist")
}
