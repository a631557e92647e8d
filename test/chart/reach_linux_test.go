package chart

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A scene is an installed engine, and two namespaces with an op each. The tenant may only list the OpsRequests of mine.
type scene struct {
	release
	engine        *process
	mine, theirs  *harness.Env
	myOp, theirOp string
	tenant        sandbox.User
}

// TestCommandsReachTheInstalledEngine goes through the real API server's proxy, with nothing but a kubeconfig.
func TestCommandsReachTheInstalledEngine(t *testing.T) {
	if testing.Short() {
		t.Skip("it installs three releases")
	}
	if !inOwnNetwork(t) {
		return
	}
	e := harness.Private(t, sandbox.Options{
		Audit: true, Definitions: true, APIServerFlags: map[string]string{"advertise-address": "192.0.2.1"},
		Node: node.Options{Elsewhere: func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "elsewhere" }},
	})
	s := &scene{release: newRelease(e), mine: e.Sub(t), theirs: e.Sub(t)}
	s.refuses(s.plugin(s.Kubeconfig, "audit"), "no installed engine")

	s.ip = "192.0.2.10"
	notes := s.install("mode=standalone")
	s.publish()
	s.engine = s.start()
	s.mine.Create(db)
	s.theirs.Create(db)
	s.myOp = s.mine.Submit("vscale", db, "--cpu", "200m", "--memory", "1Gi")
	s.theirOp = s.theirs.Submit("stop", db)
	s.mine.AwaitSucceed(s.myOp, "3/3")
	s.theirs.AwaitEnd(s.theirOp)
	s.mine.Kubectl("create", "role", "reader", "--verb=list", "--resource=opsrequests.operations.kubeblocks.io")
	s.mine.Kubectl("create", "serviceaccount", "robot")
	s.mine.Kubectl("create", "rolebinding", "reader", "--role=reader", "--group=tenants", "--serviceaccount="+s.mine.Namespace+":robot")
	var err error
	s.tenant, err = s.AddUser("tess", "tenants")
	s.Must(err)
	s.awaitAnswer(s.theirOp, "audit", "-A")
	s.followNotes(notes, map[string]string{"why": "Nothing waits", "audit": s.myOp})

	for _, step := range []struct {
		name string
		run  func(*scene)
	}{
		{"every command", everyCommand}, {"every credential", everyCredential},
		{"in the pod", inThePod}, {"several releases", severalReleases},
		{"down and back", downAndBack}, {"what the proxy passes", whatTheProxyPasses},
		{"the page renews its login", pageRenews}, {"no policy", noPolicy},
	} {
		t.Run(step.name, func(t *testing.T) {
			inner := *s
			inner.Env = s.With(t)
			step.run(&inner)
		})
	}
}

func (r release) plugin(kubeconfig string, args ...string) harness.Result {
	r.T.Helper()
	return r.Run([]string{"OPSLOG_SERVER=", "KUBECONFIG=" + kubeconfig}, harness.Built(r.T, "kubectl-opslog"), args...)
}

// awaitAnswer outwaits the seconds in which a new policy is not yet trusted.
func (r release) awaitAnswer(want string, args ...string) {
	r.T.Helper()
	r.Eventually(want, func() error {
		if got := r.plugin(r.Kubeconfig, args...); !strings.Contains(got.Output(), want) {
			return errors.New(got.Output())
		}
		return nil
	})
}

// followNotes runs the commands that Helm printed. It is given what each verb must say.
func (r release) followNotes(notes string, want map[string]string) {
	r.T.Helper()
	ran := 0
	for line := range strings.Lines(notes) {
		if command, found := strings.CutPrefix(line, "  kubectl opslog "); found && !strings.HasPrefix(command, "ui") {
			args := strings.Fields(command)
			r.answers(r.plugin(r.Kubeconfig, args...), want[args[0]])
			ran++
		}
	}
	if ran != len(want) {
		r.T.Errorf("the notes have %d commands, not %d:\n%s", ran, len(want), notes)
	}
}

func (s *scene) robotToken() string {
	return strings.TrimSpace(s.mine.Kubectl("create", "token", "robot"))
}

func everyCommand(s *scene) {
	bundle := filepath.Join(s.T.TempDir(), "op.bundle")
	for command, want := range map[string]string{
		"why " + s.myOp:                        "Succeed",
		"timeline " + s.myOp:                   db.Pod(0),
		"timeline --follow " + s.myOp:          db.Pod(0),
		"replay " + s.myOp:                     "decisions",
		"audit -o csv":                         s.myOp,
		"undo --plan " + s.myOp:                db.Pod(0),
		"export " + s.myOp + " --to " + bundle: "of op " + s.mine.Namespace + "/" + s.myOp,
	} {
		s.answers(s.plugin(s.tenant.Kubeconfig, append(strings.Fields(command), "-n", s.mine.Namespace)...), want, s.theirOp)
	}
	s.answers(s.plugin(s.tenant.Kubeconfig, "timeline", s.myOp, "--from", bundle), db.Pod(0))
	s.answers(s.plugin(s.Kubeconfig, "cluster", "restart", db.Cluster, "--plan", "-n", s.mine.Namespace), db.Pod(0))
	s.answers(s.plugin(s.Kubeconfig, "verify"), "Verified log")

	// A context that is not the current one.
	config, err := clientcmd.LoadFromFile(s.tenant.Kubeconfig)
	s.Must(err)
	meant, path := config.CurrentContext, filepath.Join(s.T.TempDir(), "kubeconfig")
	config.Clusters["other"], config.Contexts["other"] = &api.Cluster{Server: "https://192.0.2.99"}, &api.Context{Cluster: "other"}
	config.CurrentContext = "other"
	s.Must(clientcmd.WriteToFile(*config, path))
	s.refuses(s.plugin(path, "audit"), "192.0.2.99")
	s.answers(s.plugin(path, "audit", "-A", "--context", meant), s.myOp)
}

func everyCredential(s *scene) {
	token := s.robotToken()
	credential := `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "` + token + `"}}`
	plugin := &api.ExecConfig{Command: "echo", Args: []string{credential},
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: api.NeverExecInteractiveMode}
	for _, flags := range [][]string{
		{"--kubeconfig", s.tenant.Kubeconfig},
		{"--kubeconfig", s.kubeconfigOf(&api.AuthInfo{Token: token})},
		{"--kubeconfig", s.kubeconfigOf(&api.AuthInfo{Exec: plugin})},
		{"--as=ann", "--as-group=tenants", "--as-uid=7", "--as-user-extra=scopes=a", "--as-user-extra=scopes=b", "--as-user-extra=site=c"},
	} {
		s.answers(s.plugin(s.Kubeconfig, append(flags, "audit", "-A")...), s.myOp, s.theirOp, s.theirs.Namespace)
		s.refuses(s.plugin(s.Kubeconfig, append(flags, "timeline", s.theirOp, "-n", s.theirs.Namespace)...), "may not list OpsRequests")
	}
	for _, command := range []string{"why", "why -A", "audit -A", "timeline " + s.myOp, "export --to -", "verify"} {
		s.refuses(s.plugin(s.Kubeconfig, append(strings.Fields(command), "--as=stranger")...), "in no namespace")
	}
	s.refuses(s.plugin(s.Kubeconfig, "audit", "--as=stranger", "-n", s.mine.Namespace), "may not list OpsRequests")
	s.refuses(s.plugin(s.tenant.Kubeconfig, "verify"), "every namespace")

	// A group whose name has a line break must not become two.
	odd, err := s.AddUser("odd", "guests\ntenants")
	s.Must(err)
	s.refuses(s.plugin(odd.Kubeconfig, "audit", "-A"), "exactly the user")
}

// background starts the plugin as the tenant, and returns what it prints.
func (s *scene) background(args ...string) (*exec.Cmd, *bufio.Reader) {
	ctx, cancel := context.WithTimeout(s.T.Context(), sandbox.Timeout)
	cmd := s.Command(ctx, harness.Built(s.T, "kubectl-opslog"), args...)
	cmd.Env = append(cmd.Env, "OPSLOG_SERVER=", "KUBECONFIG="+s.tenant.Kubeconfig)
	out, err := cmd.StdoutPipe()
	s.Must(err)
	cmd.Stderr = cmd.Stdout
	s.Must(cmd.Start())
	s.T.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // It was killed, or has been waited for.
	})
	return cmd, bufio.NewReader(out)
}

func (s *scene) readUntil(out *bufio.Reader, want string) string {
	s.T.Helper()
	for seen := ""; ; {
		line, err := out.ReadString('\n')
		if strings.Contains(line, want) {
			return strings.TrimSpace(line)
		}
		if seen += line; err != nil {
			s.T.Fatalf("no %q in:\n%s", want, seen)
		}
	}
}

// pageRenews takes the login away under a page that is open.
func pageRenews(s *scene) {
	s.engine.stop()
	engine := s.start()
	_, out := s.background("ui")
	page := strings.TrimPrefix(s.readUntil(out, "Open "), "Open ")
	engine.stop()
	s.Kubectl("delete", "--raw", "/api/v1/namespaces/"+s.Namespace+"/events")
	s.start()
	trail, err := fetch(s.T.Context(), http.DefaultClient, page+"api/v1/audit.csv", "the browser's")
	if err != nil || !strings.Contains(trail, s.myOp) || strings.Contains(trail, s.theirOp) {
		s.T.Errorf("the page's download: %v %s", err, trail)
	}
	if logins := s.Kubectl("get", "events", "-o", "name"); strings.Count(logins, "opslog-login-") != 1 {
		s.T.Errorf("ui should have made one new login:\n%s", logins)
	}
	if answer, err := fetch(s.T.Context(), http.DefaultClient, page+"api/v1/..%2f..%2f..%2f..%2fpods", ""); err == nil ||
		!strings.Contains(err.Error(), "not in the engine's API") {
		s.T.Errorf("ui relays a path outside the API: %v %s", err, answer)
	}
}

// inThePod has no kubeconfig, but the account's files where a kubelet puts them, in a mount namespace of its own.
func inThePod(s *scene) {
	const mount = `d=/var/run/secrets/kubernetes.io/serviceaccount; mount -t tmpfs tmpfs /var/run; mkdir -p $d
		printf %s "$TOKEN" > $d/token; printf %s "$CA" > $d/ca.crt; exec "$@"`
	server, err := url.Parse(s.Config.Host)
	s.Must(err)
	pod := append(environment(s.engine.container), "KUBECONFIG=", "HOME=/nonexistent", "KUBERNETES_MASTER=",
		"KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port(),
		"TOKEN="+s.token("opslog"), "CA="+string(s.Config.CAData))
	s.answers(s.Run(pod, "unshare", "--mount", "sh", "-ec", mount, "sh", harness.Binary(s.T), "timeline", s.myOp), db.Pod(0))
	s.refuses(s.plugin(s.Kubeconfig, "timeline", s.myOp, "--server", s.ip+":7070"), "serves HTTPS, and was asked in plain HTTP")
}

func severalReleases(s *scene) {
	narrow, hub := newRelease(s.Env), newRelease(s.Env)
	narrow.ip, hub.ip = "192.0.2.11", "192.0.2.12"
	narrow.install("site=narrow", "namespaces={"+s.theirs.Namespace+"}")
	notes := hub.install("role=hub")
	narrow.publish()
	hub.publish()
	narrowEngine, hubEngine := narrow.start(), hub.start()
	s.awaitAnswer("No site is enrolled", "hub", "sites")
	s.followNotes(notes, map[string]string{"hub": "No site is enrolled"})
	s.refuses(s.plugin(s.Kubeconfig, "cluster", "stop", db.Cluster, "--site", "eu"), `"eu"`)

	s.answers(s.plugin(s.Kubeconfig, "audit", "-A"), s.myOp)
	s.answers(s.plugin(s.Kubeconfig, "audit", "-n", s.mine.Namespace), s.myOp)
	narrowURL := "kube://" + narrow.Namespace + "/opslog"
	s.refuses(s.plugin(s.Kubeconfig, "audit", "-n", s.theirs.Namespace), narrowURL+" (site narrow, only "+s.theirs.Namespace+")")
	s.answers(s.plugin(s.Kubeconfig, "audit", "-A", "--server", narrowURL), s.theirOp, s.myOp)
	s.answers(s.plugin(s.Kubeconfig, "audit", "-A", "--site", "narrow"), s.theirOp, s.myOp)
	s.refuses(s.plugin(s.Kubeconfig, "audit", "--site", "narrow", "-n", s.mine.Namespace), "no release in this cluster watches")

	writes, err := s.Writes()
	s.Must(err)
	for _, w := range writes {
		stored := w.Code < http.StatusBadRequest && !strings.HasSuffix(w.Resource, "reviews")
		if stored && w.User == "system:serviceaccount:"+narrow.Namespace+":opslog" {
			s.T.Errorf("the engine that observes wrote: %s", w)
		}
	}
	for _, p := range []*process{narrowEngine, hubEngine} {
		p.stop()
		s.Must(p.helm("uninstall", "opslog").Run())
	}
}

func downAndBack(s *scene) {
	leader := s.mine.Leader(db)
	cure := s.mine.Fault(node.Fault{Kind: node.Unschedulable, Name: leader, ExceptUID: s.mine.PodUIDs(db)[leader]})
	op := s.mine.Submit("restart", db)
	s.awaitAnswer("kubectl opslog timeline -n", "why", op)
	follower, out := s.background("timeline", "--follow", op)
	s.readUntil(out, op)

	s.engine.stop()
	s.readUntil(out, "waiting for it")
	s.refuses(s.plugin(s.tenant.Kubeconfig, "timeline", op), "is installed, but it is down")
	if got := s.plugin(s.Kubeconfig, "why", op); got.Status != 0 || !strings.Contains(got.Stdout, op) ||
		!strings.Contains(got.Stderr, "is installed, but it is down") {
		s.T.Errorf("why should read the cluster, and say why: %+v", got)
	}

	s.start()
	cure()
	rest, _ := io.ReadAll(out)
	if err := follower.Wait(); err != nil {
		s.T.Errorf("timeline --follow: %v\n%s", err, rest)
	}
}

// whatTheProxyPasses puts a server in the engine's place, which notes the headers and breaks off a download.
func whatTheProxyPasses(s *scene) {
	s.engine.stop()
	var mu sync.Mutex
	var seen strings.Builder
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_ = r.Header.Write(&seen)
		switch filepath.Base(r.URL.Path) {
		case "export":
			_, _ = w.Write(make([]byte, 1<<20))
			panic(http.ErrAbortHandler)
		case "timeline":
			http.Redirect(w, r, "https://192.0.2.1/elsewhere", http.StatusFound)
		default:
			_, _ = io.WriteString(w, "{}")
		}
	}))
	s.Must(server.Listener.Close())
	var err error
	server.Listener, err = net.Listen("tcp", s.ip+":7070")
	s.Must(err)
	server.StartTLS()
	defer server.Close()

	token := s.robotToken()
	s.refuses(s.plugin(s.kubeconfigOf(&api.AuthInfo{Token: token}), "timeline", s.myOp), "302 Found")
	_, out := s.background("ui")
	page := strings.TrimPrefix(s.readUntil(out, "Open "), "Open ")
	if half, err := fetch(s.T.Context(), http.DefaultClient, page+"api/v1/export", ""); err == nil {
		s.T.Errorf("%d bytes of a broken download pass for the whole", len(half))
	}
	mu.Lock()
	defer mu.Unlock()
	if headers := seen.String(); strings.Contains(headers, token) || !strings.Contains(headers, "Opslog-Login") {
		s.T.Errorf("the engine is sent:\n%s", headers)
	}
}

func noPolicy(s *scene) {
	s.engine.stop()
	s.start()
	name := "opslog." + s.Namespace + "-login"
	setAction := func(action string) {
		s.Kubectl("patch", "validatingadmissionpolicybinding", name, "--type=merge", "-p", `{"spec": {"validationActions": ["`+action+`"]}}`)
	}
	setAction("Audit")
	s.awaitAnswer("would accept a false login", "audit")
	setAction("Deny")
	s.awaitAnswer(s.myOp, "audit", "-A")
	s.Kubectl("delete", "validatingadmissionpolicy", name)
	s.awaitAnswer("is not in force", "audit")
}
