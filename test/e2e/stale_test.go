package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A laggingServer is the API server as one whose caches stand at an old
// version: it lists what was then, and its watches say nothing until caughtUp is closed.
type laggingServer struct {
	kubeconfig string
	caughtUp   chan struct{}
	oldLists   atomic.Int64
}

func lagAt(e *harness.Env, version string) *laggingServer {
	s := &laggingServer{kubeconfig: filepath.Join(e.T.TempDir(), "kubeconfig"), caughtUp: make(chan struct{})}
	target, err := url.Parse(e.Config.Host)
	e.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(e.Config)
	e.Must(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			http.Error(w, "list first", http.StatusBadRequest)
			return
		// Only an informer sets these. The engine's checks and live reads are answered truly.
		case query.Has("watch") && query.Has("timeoutSeconds"):
			select {
			case <-s.caughtUp:
			case <-r.Context().Done():
			}
		case query.Get("limit") == "500":
			query.Set("resourceVersion", version)
			query.Set("resourceVersionMatch", "Exact")
			r.URL.RawQuery = query.Encode()
			s.oldLists.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	e.T.Cleanup(func() {
		e.KillEngine()
		server.Close()
	})
	e.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"lag": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"lag": {Cluster: "lag"}}, CurrentContext: "lag",
	}, s.kubeconfig))
	return s
}

// This is the scenario fc22.
func TestStaleListsUndoNothing(t *testing.T) {
	c := createStandard(harness.Serial(t), "")
	c.AwaitSucceed(c.submit("in", "horizontalScaling: {scaleIn: {replicaChanges: 1}}"), "1/1")
	var between corev1.PodList
	c.Must(c.Client.List(t.Context(), &between, client.InNamespace(c.Namespace)))
	c.AwaitSucceed(c.submit("out", "horizontalScaling: {scaleOut: {replicaChanges: 1}}"), "1/1")
	c.AwaitRunning(c.Database)
	pods, claims, mark := c.PodUIDs(c.Database), c.ClaimUIDs(c.Database), c.Node.Mark()

	c.StopEngine()
	server := lagAt(c.Env, between.ResourceVersion)
	c.StartEngine("--kubeconfig", server.kubeconfig)
	c.Settle()
	if server.oldLists.Load() == 0 {
		t.Fatal("the engine was shown nothing old")
	}
	close(server.caughtUp)

	// An op that ends shows that the watches have caught up.
	c.AwaitSucceed(c.submit("same", "horizontalScaling: {scaleOut: {replicaChanges: 0}}"), "0/0")
	equal(t, "pods", c.PodUIDs(c.Database), pods)
	equal(t, "claims", c.ClaimUIDs(c.Database), claims)
	equal(t, "replicas", c.Spec(c.Database).Replicas, 3)
	equal(t, "actions", c.Journal(mark).Kind(node.ActionCalled).String(), "")
	c.AwaitSucceed("in", "1/1")
	c.AwaitSucceed("out", "1/1")
	c.Replay("-n", c.Namespace)
}
