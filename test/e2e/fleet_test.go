package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"k8s.io/client-go/rest"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A fleet is a hub whose one site is the shared engine.
type fleet struct {
	*harness.Env
	hub      *sandbox.Hub
	linkArgs []string
	dir      string
}

const fleetSite = "default"

// joinHub restarts the engine as a site that takes no commands, until the test ends.
func joinHub(t *testing.T) *fleet {
	f := &fleet{Env: harness.Serial(t), dir: t.TempDir()}
	var err error
	f.hub, err = f.StartHub(t.Context(), sandbox.HubOptions{Binary: harness.Binary(t), Args: []string{"--silent-after", "3s"}})
	f.Must(err)
	f.linkArgs, err = f.hub.Enrol(t.Context(), fleetSite)
	f.Must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the hub's log:\n%s", f.hub.Log())
		}
		f.Must(f.hub.Stop())
		f.StopEngine()
		exits(f.Env, 0, "no longer waits", "hub", "leave", "--data", f.Data)
	})
	f.StopEngine()
	f.StartEngine(f.linkArgs...)
	return f
}

func (f *fleet) awaitHub(commands bool) {
	f.T.Helper()
	f.Eventually("the hub to catch up", func() error {
		if site, err := f.hub.Site(f.T.Context(), fleetSite); err != nil || site.Commands != commands {
			return fmt.Errorf("%+v %w", site, err)
		}
		return f.hub.CheckCaughtUp(f.T.Context(), f.Engine)
	})
}

func (f *fleet) key(name string) string { return filepath.Join(f.dir, name+".key") }

// optIn makes three senders, of whom the site lists alice, and bob for another namespace.
func (f *fleet) optIn() {
	var lines []string
	for _, name := range []string{"alice", "bob", "carol"} {
		lines = append(lines, strings.TrimSpace(f.TryOpslog("hub", "sender", name, "--to", f.key(name)).Stdout))
	}
	senders := filepath.Join(f.dir, "senders")
	f.Must(os.WriteFile(senders, []byte(lines[0]+"\n"+lines[1]+" elsewhere\n"), 0o600))
	f.linkArgs = append(f.linkArgs, "--hub-senders", senders)
}

// via gives the arguments of a verb that goes through the hub, for someone with no way to Kubernetes.
func (f *fleet) via(sender string, args ...string) []string {
	return append(append([]string{"cluster"}, args...), "-n", f.Namespace, "--site", fleetSite, "--hub", f.hub.URL, "--sender-key", f.key(sender), "--kubeconfig", os.DevNull)
}

// sign makes by hand, in the documented format, a command that restarts etcd.
func (f *fleet) sign(sender, op string, edit func(command map[string]any)) []byte {
	site, err := f.hub.Site(f.T.Context(), fleetSite)
	f.Must(err)
	command := map[string]any{
		"site": fleetSite, "log": site.Log, "expires": time.Now().Add(time.Hour), "nonce": rand.Text(),
		"verb": "submit", "cluster": record.Key{Namespace: f.Namespace, Name: "meta"}, "op": op,
		"request": json.RawMessage(`{"kind": "OpsRequest", "spec": {"clusterName": "meta", "type": "Restart", "restart": [{"componentName": "etcd"}]}}`),
	}
	if edit != nil {
		edit(command)
	}
	body, err := json.Marshal(command)
	f.Must(err)
	key, err := os.ReadFile(f.key(sender))
	f.Must(err)
	signer, err := note.NewSigner(strings.TrimSpace(string(key)))
	f.Must(err)
	signed, err := note.Sign(&note.Note{Text: "opslog command 1\n" + string(body) + "\n"}, signer)
	f.Must(err)
	return signed
}

// post queues a command, and returns a function that waits for what the site records of it.
func (f *fleet) post(signed []byte) func() record.Delivery {
	f.T.Helper()
	return postCommand(f.Env, f.hub, fleetSite, signed)
}

func postCommand(e *harness.Env, hub *sandbox.Hub, site string, signed []byte) func() record.Delivery {
	e.T.Helper()
	answer, err := http.Post(hub.URL+"/api/v1/commands?site="+site, "text/plain", bytes.NewReader(signed))
	e.Must(err)
	defer answer.Body.Close()
	var sent struct{ Command, Parcel string }
	if e.Must(json.NewDecoder(answer.Body).Decode(&sent)); sent.Parcel == "" {
		e.T.Fatalf("the hub answered %s", answer.Status)
	}
	return func() (d record.Delivery) {
		e.T.Helper()
		e.Eventually("the command's result", func() error {
			err := hub.Get(e.T.Context(), "/api/v1/delivery?site="+site+"&command="+sent.Command+"&parcel="+sent.Parcel, &d)
			if err == nil && d.Result == record.DeliveryAccepted {
				err = fmt.Errorf("%+v", d)
			}
			return err
		})
		return d
	}
}

func (f *fleet) opNames() string {
	return f.Kubectl("get", "opsrequests", "-o", "jsonpath={.items[*].metadata.name}")
}

func TestCommandsFromAHub(t *testing.T) {
	f, db := joinHub(t), harness.Etcd
	f.Create(db)
	f.optIn()
	f.awaitHub(false)
	atHub := []string{"--server", f.hub.URL}
	grow := []string{"vscale", db.Cluster, "--components", db.Component, "--cpu", "200m", "--memory", "1Gi", "--auto-approve"}

	exits(f.Env, 2, "has not opted in", f.via("alice", grow...)...)
	equal(t, "a command for a site that has not opted in", f.post(f.sign("alice", "uninvited", nil))().Reason, record.DeliveryNotOptedIn)
	f.StopEngine()
	f.StartEngine(f.linkArgs...)
	f.awaitHub(true)

	mark, leader := f.Node.Mark(), f.Leader(db)
	exits(f.Env, 0, "Succeed 3/3", f.via("alice", append(grow, "--name", "grow", "--wait")...)...)
	f.Must(sandbox.CheckResources(f.Pods(db), "200m", "1Gi"))
	f.Must(sandbox.CheckRoll(f.Journal(mark), db.Pods(3), leader))
	equal(t, "who asked", awaitEntry(f.Env, append(atHub, "--type", "VerticalScaling")...).who(), "hub:alice true")
	exits(f.Env, 0, "hub:alice", append([]string{"timeline", "grow", "-n", f.Namespace}, atHub...)...)
	exits(f.Env, 0, "3/3", "cluster", "describe-ops", "grow", "-n", f.Namespace, "--site", fleetSite, "--hub", f.hub.URL)

	// These read pods, claims and definitions from the hub, and must build what they build from Kubernetes.
	f.awaitHub(true)
	follower := slices.DeleteFunc(db.Pods(3), func(pod string) bool { return pod == f.Leader(db) })[0]
	for _, verb := range [][]string{
		{"promote", db.Cluster, "--candidate", follower},
		{"volume-expand", db.Cluster, "--components", db.Component, "--volume-claim-templates", "data", "--storage", "30Gi"},
		{"scale-in", db.Cluster, "--components", db.Component, "--replicas", "1"},
		{"expose", db.Cluster, "--components", db.Component, "--type", "internet", "--enable", "true", "--role-selector", "leader"},
	} {
		verb = append(verb, "--dry-run")
		equal(t, verb[0], f.TryOpslog(f.via("alice", verb...)...).Stdout, f.Opslog(append([]string{"cluster"}, verb...)...))
	}
	exits(f.Env, 0, f.Leader(db), f.via("nobody", "restart", db.Cluster, "--plan")...)
	exits(f.Env, 2, "cannot shrink", f.via("alice", "volume-expand", db.Cluster, "--components", db.Component, "--volume-claim-templates", "data", "--storage", "1Gi")...)
	exits(f.Env, 2, "not found", f.via("alice", "stop", "nothing")...)
	exits(f.Env, 2, "--site is empty", append(f.via("alice", grow...), "--site", "")...)

	// A replay is refused even when its op is gone.
	once := f.sign("alice", "once", nil)
	equal(t, "a command made by hand", f.post(once)().Result, record.DeliveryApplied)
	f.AwaitSucceed("once", "3/3")
	f.Kubectl("delete", "opsrequests", "once")
	f.KillEngine()
	f.StartEngine(f.linkArgs...)
	mark = f.Node.Mark()
	text, _, _ := bytes.Cut(f.sign("alice", "unsigned", nil), []byte("\n\n"))
	want := []string{"NotOptedIn"}
	for _, c := range []struct {
		signed []byte
		reason record.DeliveryReason
	}{
		{once, record.DeliveryReplayed},
		{f.sign("alice", "expired", func(c map[string]any) { c["expires"] = time.Now().Add(-time.Second) }), record.DeliveryExpired},
		{f.sign("alice", "eternal", func(c map[string]any) { c["expires"] = time.Now().AddDate(1, 0, 0) }), record.DeliveryMalformed},
		{text, record.DeliveryUnsigned},
		{bytes.Replace(f.sign("alice", "changed", nil), []byte("Restart"), []byte("Stop"), 1), record.DeliveryUnsigned},
		{f.sign("carol", "stranger", nil), record.DeliveryUnknownSender},
		{f.sign("bob", "confined", nil), record.DeliveryForbidden},
		{f.sign("alice", "astray", func(c map[string]any) { c["site"] = "other" }), record.DeliveryWrongSite},
		{f.sign("alice", "old-log", func(c map[string]any) { c["log"] = "other" }), record.DeliveryWrongSite},
		{f.sign("alice", "grow", nil), record.DeliveryRejected},
		{f.sign("alice", "invalid", func(c map[string]any) {
			c["request"] = json.RawMessage(`{"kind": "OpsRequest", "spec": {"clusterName": "meta", "type": "Restart", "force": "hunter2"}}`)
		}), record.DeliveryRejected},
	} {
		d := f.post(c.signed)()
		if want = append(want, string(c.reason)); d.Result != record.DeliveryRefused || d.Reason != c.reason || strings.Contains(d.Detail, "hunter2") {
			t.Errorf("want %s, got %+v", c.reason, d)
		}
	}
	exits(f.Env, 1, "refused the command: UnknownSender", f.via("carol", grow...)...)
	equal(t, "ops", f.opNames(), "grow")
	equal(t, "pods that were touched", len(f.Journal(mark).Kind(node.PodDeleted, node.PodResized)), 0)
	var refused struct{ Changes []struct{ Cause string } }
	f.Must(json.Unmarshal([]byte(f.TryOpslog("audit", "-A", "--type", "CommandRefused", "--limit", "13", "-o", "json", "--server", f.hub.URL).Stdout), &refused))
	var got []string
	for _, entry := range slices.Backward(refused.Changes) {
		got = append(got, strings.Split(entry.Cause, ":")[0])
	}
	equal(t, "refusals in the audit", fmt.Sprint(got), fmt.Sprint(append(want, "UnknownSender")))

	// The webhook names the engine as the author of what it writes for a sender.
	f.StartWebhook(f.linkArgs...)
	f.awaitHub(true)
	cure := f.Fault(node.Fault{Kind: node.Unschedulable, Name: db.Pod(3)})
	exits(f.Env, 0, "created", f.via("alice", "scale-out", db.Cluster, "--components", db.Component, "--replicas", "1", "--name", "more", "--auto-approve")...)
	f.AwaitWait("more", "Unschedulable", "")
	f.awaitHub(true)
	exits(f.Env, 0, "Unschedulable", append([]string{"why", "-n", f.Namespace}, atHub...)...)
	exits(f.Env, 0, "Cancelled", f.via("alice", "cancel-ops", "more", "--auto-approve", "--wait")...)
	cure()
	equal(t, "pods after the cancellation", len(f.Pods(db)), 3)
	equal(t, "who cancelled", awaitEntry(f.Env, append(atHub, "--type", "HorizontalScaling")...).Commands[0].who(), "hub:alice true")
	equal(t, "who asked, past the webhook", awaitEntry(f.Env, append(atHub, "--type", "HorizontalScaling")...).who(), "hub:alice true")

	exits(f.Env, 0, "created", f.via("alice", "stop", db.Cluster, "--at", "2099-01-01 02:00 UTC", "--name", "later", "--auto-approve")...)
	f.AwaitWait("later", "Scheduled", "")
	f.awaitHub(true)
	abort := func(sender string) []string { return f.via(sender, "abort", "later", "--reason", "put off")[1:] }
	exits(f.Env, 1, "refused the command: Forbidden", abort("bob")...)
	exits(f.Env, 0, "Aborted by hub:alice: put off. Nothing was changed.", abort("alice")...)
	aborted := awaitEntry(f.Env, append(atHub, "--type", "Stop")...).Commands
	equal(t, "who aborted", aborted[len(aborted)-1].who(), "hub:alice true")

	if f.Replay(append([]string{"-n", f.Namespace}, atHub...)...) == 0 {
		t.Error("the hub replayed nothing")
	}
	exits(f.Env, 0, fleetSite+": verified", "verify", "--server", f.hub.URL)
}

// withholdAnswers returns a kubeconfig through which an OpsRequest is created or read, but the answer is lost.
func (f *fleet) withholdAnswers() string {
	target, err := url.Parse(f.Config.Host)
	f.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(f.Config)
	f.Must(err)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(answer *http.Response) error {
		r := answer.Request
		if strings.Contains(r.URL.Path, f.Namespace+"/opsrequests") && r.Method != http.MethodPatch && !r.URL.Query().Has("dryRun") {
			return http.ErrAbortHandler
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	f.T.Cleanup(server.Close)
	path := filepath.Join(f.dir, "kubeconfig")
	f.Must(os.WriteFile(path, fmt.Appendf(nil, `{"kind": "Config", "apiVersion": "v1", "current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL), 0o600))
	return path
}

// The engine dies after it has made the op and before it has recorded that, and the hub dies holding the command.
func TestACommandRunsOnceThroughCrashes(t *testing.T) {
	f, db := joinHub(t), harness.Etcd
	f.Create(db)
	f.optIn()
	f.awaitHub(false)
	f.StopEngine()
	f.Eventually("the hub to miss the site", func() error {
		if site, err := f.hub.Site(t.Context(), fleetSite); site.State != "SiteSilent" {
			return fmt.Errorf("%+v %w", site, err)
		}
		return nil
	})
	mark, generation := f.Node.Mark(), f.Cluster(db).Generation
	result := f.post(f.sign("alice", "once", nil))
	f.hub.Kill()
	f.Must(f.hub.Restart(t.Context()))

	f.StartEngine(append(f.linkArgs, "--kubeconfig", f.withholdAnswers())...)
	f.Eventually("the op", func() error { return f.Get("once", &opsv1alpha1.OpsRequest{}) })
	// The op runs to its end and is deleted, so only the log can tell that it was made.
	f.AwaitOp("once", opsv1alpha1.OpsSucceed)
	f.KillEngine()
	f.Kubectl("patch", "opsrequests", "once", "--type", "merge", "-p", `{"metadata": {"finalizers": null}}`)
	f.Kubectl("delete", "opsrequests", "once")
	f.StartEngine(f.linkArgs...)

	equal(t, "the result", result().Result, record.DeliveryApplied)
	equal(t, "ops", f.opNames(), "")
	equal(t, "edits of the Cluster", f.Cluster(db).Generation-generation, 1)
	equal(t, "pods that were restarted", len(f.Journal(mark).Kind(node.PodDeleted)), 3)
	equal(t, "who asked", awaitEntry(f.Env, "--server", f.hub.URL, "--type", "Restart").who(), "hub:alice true")
}

func TestFleetDemo(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	e := harness.Parallel(t)
	out, err := e.Command(t.Context(), harness.Built(t, "opslog-sandbox"), "fleet", "--opslog", harness.Binary(t), "--start-delay", "0").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	mentions(t, string(out), "checked: that is one op at each site", "none diverged", "eu-1: verified", "us-1: verified", "ap-1: verified")
}
