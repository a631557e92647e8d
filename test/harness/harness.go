// Package harness drives the built opslog binary against a sandbox, as a user
// would. A test package calls Main from TestMain, and its tests share one
// control plane, engine and log, each in a namespace of its own.
//
// Go runs a package's serial tests one by one before any parallel test goes on.
// So a test that uses Serial has the engine to itself, and may kill it.
//
// It is not a supported API.
package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/test/sandbox"
)

// The engine has its own identity, so the audit log tells its writes from the CLI's.
const engineUser = "opslog-engine"

// A site is a sandbox and the engine that runs on it.
type site struct {
	*sandbox.Sandbox
	Data   string          // the engine's data folder
	Engine *sandbox.Engine // the latest one started, if any
	// Installed says that the engine runs in a pod, so that commands must find it by the kubeconfig.
	Installed bool

	engineUser sandbox.User
	engineMu   sync.Mutex
	stopped    *sandbox.Engine // the latest one that a test stopped
}

// An Env is one test's view of a site. Its methods fail the test on any error.
type Env struct {
	*site
	T         *testing.T
	Namespace string
	// Timeout, if set, replaces sandbox.Timeout in waits.
	Timeout time.Duration

	parallel bool
	nowhere  string
}

var (
	scratch    string // removed by Main
	shared     *site
	namespaces atomic.Int64
)

// Main runs a package's tests and removes what they shared.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "opslog-harness-"); err == nil {
		m.Run()
		if shared != nil {
			err = shared.Stop()
		}
		err = errors.Join(err, os.RemoveAll(scratch))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var startShared = sync.OnceValue(func() (err error) {
	shared, err = startSite(context.Background(), sandbox.Options{Audit: true, Definitions: true})
	return err
})

func startSite(ctx context.Context, opts sandbox.Options) (*site, error) {
	box, err := sandbox.Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	s := &site{Sandbox: box, Data: filepath.Join(box.Dir, "data")}
	if s.engineUser, err = box.AddUser(engineUser, "system:masters"); err != nil {
		return nil, errors.Join(err, box.Stop())
	}
	return s, nil
}

// Parallel joins the shared site, beside other tests. When the test ends, every
// decision about its namespace must replay.
func Parallel(t *testing.T) *Env {
	t.Helper()
	t.Parallel()
	return join(t, true)
}

// Serial is Parallel for a test that stops the engine, or needs it undisturbed.
// Neither the test nor its parents may call t.Parallel.
func Serial(t *testing.T) *Env {
	t.Helper()
	return join(t, false)
}

func join(t *testing.T, parallel bool) *Env {
	t.Helper()
	Binary(t)
	if err := startShared(); err != nil {
		t.Fatal(err)
	}
	e := newEnv(t, shared)
	e.ensureEngine()
	e.parallel = parallel
	t.Cleanup(func() {
		if !t.Failed() && e.Engine.Running() {
			e.Replay("-n", e.Namespace)
		}
	})
	return e
}

// Private gives the test a control plane of its own, with no engine running.
func Private(t *testing.T, opts sandbox.Options) *Env {
	t.Helper()
	Binary(t)
	s, err := startSite(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Stop(); err != nil {
			t.Error(err)
		}
	})
	return newEnv(t, s)
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

func newEnv(t *testing.T, s *site) *Env {
	t.Helper()
	name := notInAName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	e := &Env{site: s, T: t, Namespace: fmt.Sprintf("%.40s-%d", name, namespaces.Add(1))}
	e.Must(s.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}}))

	// This stands in for default addresses, which could be a real engine's or cluster's.
	nowhere := httptest.NewServer(http.NotFoundHandler())
	e.nowhere = nowhere.URL
	t.Cleanup(func() {
		nowhere.Close()
		if t.Failed() {
			e.logState()
		}
	})
	return e
}

// Must fails the test if err is not nil.
func (e *Env) Must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// Eventually waits until check returns nil. It gives up at once if the engine has crashed.
func (e *Env) Eventually(what string, check func() error) {
	e.T.Helper()
	engine := e.Engine
	if engine != nil && e.stopped == engine {
		engine = nil
	}
	sandbox.Within(e.T, cmp.Or(e.Timeout, sandbox.Timeout), what, func() error {
		e.T.Helper()
		if engine != nil && !engine.Running() {
			e.T.Fatalf("the engine exited while waiting for %s: %v", what, engine.Err())
		}
		return check()
	})
}

func (e *Env) logState() {
	e.T.Log("objects:\n" + e.run(e.Sandbox.Kubectl, nil, "", "get", "-n", e.Namespace, "clusters,opsrequests,pods,pvc").Output())
	if e.Node != nil {
		e.T.Log("the node's journal:\n" + e.Journal(0).String())
	}
	if e.Engine == nil {
		return
	}
	if e.Engine.Running() {
		e.T.Log("opslog why:\n" + e.TryOpslog("why", "-n", e.Namespace).Output())
	}
	log := e.Engine.Log()
	e.T.Logf("the end of the engine's log:\n%s", log[max(0, len(log)-4000):])
}
