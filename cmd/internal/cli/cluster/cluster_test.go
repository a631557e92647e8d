package cluster

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/test/sandbox"
)

// One sandbox serves the package. No engine runs in it, so tests write status themselves.
func TestCommands(t *testing.T) {
	s := sandbox.StartT(t, sandbox.Options{Definitions: true, NoNode: true})
	for name, test := range map[string]func(*testing.T, world){
		"requests":     testRequests,
		"data":         testDataVerbs,
		"bad-data":     testBadDataVerbs,
		"queued":       testQueued,
		"intranet":     testIntranet,
		"bad-input":    testBadInput,
		"confirmation": testConfirmation,
		"claims":       testDeletedClaims,
		"partial":      testPartialViews,
		"dry-run":      testDryRunAndEdit,
		"cancel":       testCancel,
		"wait":         testWait,
		"lists":        testLists,
		"describe":     testDescribe,
	} {
		t.Run(name, func(t *testing.T) { test(t, newWorld(t, s, name)) })
	}
	t.Run("missing CRDs", func(t *testing.T) {
		w := newWorld(t, s, "no-crds")
		for crd, line := range map[string]string{"opsrequests.operations.kubeblocks.io": "list-ops", "clusters.apps.kubeblocks.io": "start c"} {
			w.kubectl("delete", "crd", crd)
			sandbox.Eventually(t, "the CRD to go", func() error {
				if r := w.run(line); !strings.Contains(fmt.Sprint(r.err), "has no CRD for "+crd) {
					return fmt.Errorf("got %w", r.err)
				}
				return nil
			})
		}
	})
}

// A world is a namespace that holds testdata/world.yaml.
type world struct {
	t         *testing.T
	sandbox   *sandbox.Sandbox
	namespace string
}

func newWorld(t *testing.T, s *sandbox.Sandbox, namespace string) world {
	w := world{t, s, namespace}
	manifest, err := os.ReadFile("testdata/world.yaml")
	if err == nil {
		_, err = s.Clientset.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	}
	if err == nil {
		_, err = s.Apply(t.Context(), namespace, manifest)
	}
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func (w world) kubectl(args ...string) string {
	w.t.Helper()
	out, err := w.sandbox.Command(w.t.Context(), w.sandbox.Kubectl, append(args, "-n", w.namespace)...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("kubectl %v: %v: %s", args, err, out)
	}
	return string(out)
}

func (w world) setStatus(kind, name, status string) {
	w.t.Helper()
	w.kubectl("patch", kind, name, "--subresource=status", "--type=merge", "-p", "status: {"+status+"}")
}

// specs returns the spec of every op, by name.
func (w world) specs() map[string]object {
	w.t.Helper()
	list, err := dynamic.NewForConfigOrDie(w.sandbox.Config).Resource(opsv1.GroupVersion.WithResource("opsrequests")).Namespace(w.namespace).List(w.t.Context(), metav1.ListOptions{})
	if err != nil {
		w.t.Fatal(err)
	}
	specs := map[string]object{}
	for _, op := range list.Items {
		specs[op.GetName()] = op.Object["spec"].(object)
	}
	return specs
}

type result struct {
	stdout, stderr string
	err            error
}

// output is a buffer that a test can read while a command writes.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func execute(ctx context.Context, line, stdin string, stderr *output) result {
	var stdout strings.Builder
	cmd := Command()
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetArgs(strings.Fields(line))
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&stdout)
	cmd.SetErr(stderr)
	err := cmd.ExecuteContext(ctx)
	return result{stdout.String(), stderr.String(), err}
}

func (w world) line(line string) string {
	return line + " --kubeconfig " + w.sandbox.Kubeconfig + " -n " + w.namespace
}

func (w world) answer(line, stdin string) result {
	return execute(w.t.Context(), w.line(line), stdin, &output{})
}

func (w world) run(line string) result { return w.answer(line, "") }

func (w world) must(line string) result {
	w.t.Helper()
	r := w.run(line)
	if r.err != nil {
		w.t.Fatalf("%s: %v", line, r.err)
	}
	return r
}

func wantError(t *testing.T, r result, code int, text string) {
	t.Helper()
	if console.ExitCode(r.err) != code || !strings.Contains(fmt.Sprint(r.err), text) {
		t.Errorf("got exit %d, %v; want exit %d, %q", console.ExitCode(r.err), r.err, code, text)
	}
}

// wantText looks for each part, with runs of spaces taken as one.
func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	squeezed := regexp.MustCompile(` +`).ReplaceAllString(text, " ")
	for _, part := range parts {
		if !strings.Contains(squeezed, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestExamplesParse(t *testing.T) {
	for _, verb := range Command().Commands() {
		if verb.Example == "" {
			t.Errorf("%s has no example", verb.Name())
		}
		for line := range strings.Lines(verb.Example) {
			if args, ok := strings.CutPrefix(line, "  opslog cluster "); ok {
				cmd, rest, err := Command().Find(regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(args, -1))
				if err != nil || cmd.Name() != verb.Name() || cmd.ParseFlags(rest) != nil || cmd.ValidateArgs(cmd.Flags().Args()) != nil {
					t.Errorf("cannot parse the example %q", line)
				}
			}
		}
	}
}

func TestConnectionErrors(t *testing.T) {
	// Its certificate is untrusted, and it stands in for client-go's fallback address.
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	fallback := clientcmd.ClusterDefaults.Server
	clientcmd.ClusterDefaults.Server = server.URL
	defer func() { clientcmd.ClusterDefaults.Server = fallback }()
	path := filepath.Join(t.TempDir(), "config")
	t.Setenv("KUBECONFIG", path)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	run := func(line string) result { return execute(t.Context(), line, "", &output{}) }

	wantError(t, run("list"), 2, "no kubeconfig")
	wantError(t, run("list --kubeconfig "+path), 2, "cannot load the kubeconfig")
	wantError(t, run("list --token t --server "+server.URL), 2, "cannot reach the API server at "+server.URL)
	config := "clusters: [{name: a, cluster: {server: '" + server.URL + "'}}]\ncontexts: [{name: a, context: {cluster: a}}]\n"
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	wantError(t, run("list --token t"), 2, "no kubeconfig")
	wantError(t, run("list --token t --context a"), 2, "cannot reach the API server")
	wantError(t, run("list --context b"), 2, `context "b" does not exist`)
}
