package embedded

import (
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// The pause between restarts that nobody is waiting for grows while they do not help.
	firstRevivePause = time.Second
	maxRevivePause   = 10 * time.Second
	// failureMemory bridges a restart, so that a server that keeps failing is not called well in between.
	failureMemory = 3 * time.Second
)

// A writeFailure has made a stream refuse every write until its server restarts.
type writeFailure struct {
	message string
	// revived is when the server had been restarted for it, or zero.
	revived time.Time
}

func (f *writeFailure) recent() bool {
	return f.revived.IsZero() || time.Since(f.revived) < failureMemory
}

// Refusing returns why the server takes no writes, or took none a moment ago.
func (e *Server) Refusing() error {
	if f := e.failure.Load(); f != nil && f.recent() {
		return fmt.Errorf("the embedded server has failed to write: %s", f.message)
	}
	return nil
}

// keepWritable restarts the server after any of its streams has failed, until it is closed.
func (e *Server) keepWritable() {
	for pause := firstRevivePause; ; {
		time.Sleep(pause)
		switch closed, restarted := e.restartIfFailed(); {
		case closed:
			return
		case restarted:
			pause = min(2*pause, maxRevivePause)
		default:
			pause = firstRevivePause
		}
	}
}

func (e *Server) restartIfFailed() (closed, restarted bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return true, false
	}
	if !e.server.JetStreamEnabled() {
		e.failure.Store(&writeFailure{message: "it has given up JetStream"})
	}
	f := e.failure.Load()
	if f == nil || !f.revived.IsZero() || e.config.Room() != nil {
		return false, false
	}
	e.restart(f.message)
	return false, true
}

// Revive restarts the server at once if a stream that has refused a commit is unwell.
func (e *Server) Revive(stream string) (restarted bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return false
	}
	health := e.server.Healthz(&server.HealthzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Stream: stream})
	if health.Error == "" && e.server.JetStreamEnabled() {
		return false
	}
	e.restart(health.Error)
	return true
}

func (e *Server) restart(cause string) {
	e.config.Logger.Warn("restarting the embedded server", "cause", cause)
	e.stop()
	cured := e.failure.Load()
	if err := e.start(); err != nil {
		e.config.Logger.Error("the embedded server did not start", "error", err)
		return
	}
	// A server starts even if it cannot load a stream.
	if cured != nil && cured.revived.IsZero() && e.server.Healthz(&server.HealthzOptions{}).Error == "" {
		// The new server may have failed already.
		e.failure.CompareAndSwap(cured, &writeFailure{message: cured.message, revived: time.Now()})
	}
}
