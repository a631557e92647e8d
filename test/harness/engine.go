package harness

import (
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/test/sandbox"
)

// settleWindow is longer than the engine may hold back an op's status.
const settleWindow = 1500 * time.Millisecond

// StartEngine starts the engine on the site's data folder, with extra flags,
// and waits until it is ready.
func (e *Env) StartEngine(args ...string) {
	e.T.Helper()
	e.ownEngine()
	engine, err := e.Sandbox.StartEngine(e.T.Context(), sandbox.EngineOptions{
		Binary: Binary(e.T), Data: e.Data, Kubeconfig: e.engineUser.Kubeconfig, Args: args,
	})
	e.Must(err)
	e.Engine = engine
}

// StopEngine sends SIGTERM, and fails the test unless the engine exits with 0.
func (e *Env) StopEngine() {
	e.T.Helper()
	e.ownEngine()
	e.stopped = e.Engine
	e.Must(e.Engine.Stop())
}

// KillEngine sends SIGKILL.
func (e *Env) KillEngine() {
	e.T.Helper()
	e.ownEngine()
	e.stopped = e.Engine
	e.Engine.Kill()
}

func (e *Env) ownEngine() {
	e.T.Helper()
	if e.parallel {
		e.T.Fatal("other tests are using this engine: use harness.Serial or harness.Private")
	}
}

func (e *Env) ensureEngine() {
	e.T.Helper()
	e.engineMu.Lock()
	defer e.engineMu.Unlock()
	if e.Engine != nil && e.Engine != e.stopped && !e.Engine.Running() {
		e.T.Errorf("the engine exited by itself before this test: %v\n%s", e.Engine.Err(), e.Engine.Log())
	}
	if e.Engine == nil || !e.Engine.Running() {
		e.StartEngine()
	}
}

// Head returns the sequence number of the log's last record.
func (e *Env) Head() uint64 {
	e.T.Helper()
	var status struct{ Head uint64 }
	e.Must(e.Engine.Get(e.T.Context(), "/api/v1/status", &status))
	if status.Head == 0 {
		e.T.Fatal("the engine's status has no head")
	}
	return status.Head
}

// EngineWrites returns every write that an engine has sent to the API server, but for those to its Lease.
func (e *Env) EngineWrites() []sandbox.Write {
	e.T.Helper()
	writes, err := e.Writes()
	e.Must(err)
	return slices.DeleteFunc(writes, func(w sandbox.Write) bool { return w.User != engineUser || w.OnLease() })
}

// Settle waits until the engine has stopped writing, to the log and to Kubernetes.
func (e *Env) Settle() {
	e.T.Helper()
	e.ownEngine()
	var head uint64
	var writes int
	var since time.Time
	e.Eventually("the engine to go quiet", func() error {
		if h, w := e.Head(), len(e.EngineWrites()); h != head || w != writes {
			head, writes, since = h, w, time.Now()
		}
		if time.Since(since) < settleWindow {
			return fmt.Errorf("it is still going, at record %d and write %d", head, writes)
		}
		return nil
	})
}
