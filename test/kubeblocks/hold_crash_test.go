package kubeblocks

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A tripwire stands between the engine and the API server, and answers no write to a Cluster or a pod.
// It drops the first, passes on the second, and so on. So the engine can be killed on both sides of each step.
type tripwire struct {
	api        http.Handler
	kubeconfig string

	mu sync.Mutex
	// tripped says that the engine waits for an answer that will not come. Writes counts them by method.
	tripped, pass bool
	writes        map[string]int
}

func newTripwire(e *harness.Env) *tripwire {
	config, err := clientcmd.BuildConfigFromFlags("", e.Account("operate"))
	e.Must(err)
	target, err := url.Parse(config.Host)
	e.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	e.Must(err)
	proxy.FlushInterval, proxy.ErrorHandler = -1, func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	w := &tripwire{api: proxy, kubeconfig: filepath.Join(e.T.TempDir(), "kubeconfig"), writes: map[string]int{}}
	server := httptest.NewServer(w)
	e.T.Cleanup(func() {
		e.KillEngine()
		server.Close()
	})
	const text = "{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: {server: %q}}], " +
		"contexts: [{name: c, context: {cluster: c}}]}"
	e.Must(os.WriteFile(w.kubeconfig, fmt.Appendf(nil, text, server.URL), 0o600))
	return w
}

func (w *tripwire) ServeHTTP(answer http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet || !strings.Contains(r.URL.Path, "/clusters/") && !strings.Contains(r.URL.Path, "/pods/") {
		w.api.ServeHTTP(answer, r)
		return
	}
	w.mu.Lock()
	if w.pass {
		w.api.ServeHTTP(httptest.NewRecorder(), r)
	} else {
		_, _ = httputil.DumpRequest(r, true) // The server notices that its client has gone only once the body is read.
	}
	w.tripped, w.pass = true, !w.pass
	w.writes[r.Method]++
	w.mu.Unlock()
	<-r.Context().Done()
}

// reset reports whether the wire was tripped.
func (w *tripwire) reset() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	tripped := w.tripped
	w.tripped = false
	return tripped
}

func (w *tripwire) count() map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.writes)
}

// TestKilledAtEachStepOfAHeldRoll kills the engine before and after each write to the Cluster or a pod, and during the switchover.
func TestKilledAtEachStepOfAHeldRoll(t *testing.T) {
	k := install(t, sandbox.Options{})
	k.restartManager(false)
	wire := newTripwire(k.Env)
	flags := []string{"--mode", "operate", "--kubeconfig", wire.kubeconfig}
	k.StartEngine(flags...)
	for _, name := range slices.Sorted(maps.Keys(rolls)) {
		h := prepare(k.Sub(t), rolls[name])
		cure := h.Fault(node.Fault{Kind: node.ActionHangs, Name: h.leader, Action: "switchover"})
		before, kills := wire.count(), 0
		h.submit("")
		for over := false; !over; {
			h.Eventually("the next step", func() error {
				switch queue := h.Cluster(db).Annotations[apis.AnnotationOpsQueue]; {
				case wire.reset():
				case cure != nil && len(h.Journal(h.mark).Calls("switchover")) > 0:
					defer cure()
					cure = nil
				case h.Op("roll").Status.Phase.Final() && queue == "":
					over = true
					return nil
				default:
					return fmt.Errorf("the op has %+v", h.Op("roll").Status)
				}
				k.KillEngine()
				return nil
			})
			if !over {
				kills++
				k.StartEngine(flags...)
			}
		}
		h.ends()
		after := wire.count()
		t.Logf("%s: %d kills", name, kills)
		equal(t, "kills at a pod's deletion", after[http.MethodDelete]-before[http.MethodDelete], 6)
		if patches := after[http.MethodPatch] - before[http.MethodPatch]; patches < 4 || cure != nil {
			t.Errorf("%s: only %d kills at a patch of the Cluster, or none in the switchover", name, patches)
		}
	}
	k.Replay("-A")
}
