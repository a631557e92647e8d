package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/test/browser"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// ui runs opslog ui until the test ends, and returns the page's address.
func ui(e *harness.Env, args ...string) string {
	e.T.Helper()
	cmd := e.Command(e.T.Context(), harness.Binary(e.T), append([]string{"ui", "-o", "json"}, args...)...)
	stdout, err := cmd.StdoutPipe()
	e.Must(err)
	e.Must(cmd.Start())
	e.T.Cleanup(func() { _ = cmd.Wait() }) // The test's context has ended it.
	var printed struct{ URL string }
	e.Must(json.NewDecoder(stdout).Decode(&printed))
	return printed.URL
}

// spoil makes the next pod of that name fail to pull its image.
func spoil(e *harness.Env, db harness.Database, pod string) (cure func()) {
	return e.Fault(node.Fault{Kind: node.ImagePull, Name: pod, ExceptUID: e.PodUIDs(db)[pod]})
}

func TestPageFollowsALiveOp(t *testing.T) {
	browser.Find(t)
	e, db := harness.Parallel(t), harness.Etcd
	p := browser.Open(t, e.Engine.URL+"/#/?namespace="+e.Namespace)
	p.Shows(".empty", "Nothing that waits fits")
	p.Run("window.neverReloaded = true")

	e.Create(db)
	e.Kubectl("patch", "cluster", db.Cluster, "--type", "merge", "-p", `{"spec":{"terminationPolicy":"WipeOut"}}`)
	cure := spoil(e, db, db.Pod(1))
	op := e.Submit("restart", db)
	p.Shows(".ops", "ImagePull")
	p.Look("ops-live")
	p.Click(".name", op)
	p.Shows(".why .root", "Pod/"+db.Pod(1)+": ImagePull")
	p.Shows(`.lane[data-lane="`+db.Pod(1)+`"] .mark.replaced`, "")
	p.Shows(".chart .bar.leader", "")
	p.Look("op-live")

	cure()
	p.Shows("h1", "Succeed 3/3")
	p.Shows(".why h2", "ended Succeed")
	p.Shows(".story", "Succeed")
	p.Shows(".inspector", "Replay agrees")
	p.Await("window.neverReloaded")
	e.AwaitSucceed(op, "3/3")
	p.Look("op-ended")
	bundle := p.Download("Bundle", op+".bundle")

	p.Click(".facts a", db.Cluster)
	p.Shows(".trail", op, "terminationPolicy: Delete → WipeOut")
	p.Shows(".chart .mark.edit", "")
	p.Shows(".inspector", "Record")
	p.Look("cluster")
	p.Click("a", "Open in the audit")
	p.Shows(".proof", "Verified the log")
	p.Shows(".trail", op)
	p.Look("audit")

	t.Log("the bundle that the page saved opens with no engine")
	p.Go(ui(e, "--from", bundle))
	p.Click(".name", op)
	p.Shows(".why h2", "ended Succeed")
	p.Shows(".inspector", "Replay agrees")
	p.Type(browser.Home)
	p.Shows(".inspector", "Restart submitted")
}

func TestPageOutlastsItsEngine(t *testing.T) {
	browser.Find(t)
	e := harness.Serial(t)
	e.Create(harness.MySQL)
	p := browser.Open(t, e.Engine.URL+"/#/clusters?namespace="+e.Namespace)
	p.Shows(".clusters", harness.MySQL.Cluster)
	p.Expect("net::ERR_", "status of 503")
	e.StopEngine()
	p.Shows(".banners", "Disconnected")
	p.Shows(".clusters", harness.MySQL.Cluster)
	p.Look("disconnected")

	e.StartEngine("--listen", strings.TrimPrefix(e.Engine.URL, "http://"))
	e.Create(harness.Etcd)
	p.Shows(".clusters", harness.Etcd.Cluster)
	p.Await(`$(".live") && !$(".banners", "Disconnected")`)
}

func TestPageLogin(t *testing.T) {
	browser.Find(t)
	e, other := harness.Serial(t), harness.Serial(t)
	e.Create(harness.MySQL)
	other.Create(harness.MySQL)
	op := e.Submit("restart", harness.MySQL)
	e.AwaitSucceed(op, "1/1")
	token, stranger := tokenOf(e, "tenant", "rolebinding"), tokenOf(e, "stranger", "")
	g := guard(e)

	p := browser.Open(t, g.url)
	p.Expect("status of 401", "status of 403")
	p.Shows("h1", "Log in")
	p.Type("wrong" + browser.Enter)
	p.Shows("[role=alert]", "was not accepted")
	p.Look("login")
	p.Run(`$("input").select()`)
	p.Paste(token)
	p.Type(browser.Enter)
	p.Click(".name", op)
	p.Shows(".inspector", "Replay agrees")
	p.Click("nav a", "Audit")
	p.Shows(".proof", "Verified the log")
	if trail := p.Text(".trail"); strings.Contains(trail, other.Namespace) {
		t.Errorf("the trail shows another namespace: %s", trail)
	}
	p.Look("audit-tenant")
	p.Go(g.url + "/#/cluster/" + other.Namespace + "/orders")
	p.Shows("[role=alert]", "Not yours to see")
	p.Click("button", "Log out")
	p.Shows("h1", "Log in")

	t.Log("a user without rights is told so on every list")
	p.Paste(stranger)
	p.Type(browser.Enter)
	for _, tab := range []string{"Overview", "Clusters", "Audit"} {
		p.Click("nav a", tab)
		p.Shows("nav [aria-current]", tab)
		p.Shows("main [role=alert]", "Not yours to see", "in no namespace")
	}

	t.Log("opslog ui logs in for the page")
	t.Setenv("OPSLOG_TOKEN", token)
	p.Go(ui(e, "--server", g.url, "--server-ca", g.caFile))
	p.Shows(".ops", op)
}

// TestScreenshot makes the README's picture: a roll that has hung at its last pod, seen 40 minutes on.
func TestScreenshot(t *testing.T) {
	path := os.Getenv("OPSLOG_README_SCREENSHOT")
	if path == "" {
		t.Skip("make screenshot runs it")
	}
	e, db := harness.Private(t, sandbox.Options{Definitions: true, Audit: true, Node: node.Options{StartDelay: 1500 * time.Millisecond}}), harness.Etcd
	e.Namespace = "prod"
	e.Kubectl("create", "namespace", e.Namespace)
	e.StartEngine()
	e.Create(db)
	leader := e.Leader(db)
	spoil(e, db, leader)
	e.Opslog("cluster", "vscale", db.Cluster, "--components", db.Component, "--cpu", "200m", "--memory", "1Gi", "--name", "more-memory", "--auto-approve")
	e.AwaitWait("more-memory", "ImagePull", "Pod/"+leader)
	e.Settle()
	p := browser.Open(t, ui(e, "--server", e.Engine.URL, "--now", time.Now().Add(40*time.Minute).Format(time.RFC3339))+"#/op/prod/more-memory")
	p.Shows(".why h2", "NEEDS A PERSON")
	p.Shows(".inspector", "Replay agrees")
	p.Resize(browser.Size{Width: 1366, Height: 1000})
	p.Screenshot(path)
}
