package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// EngineOptions say how to run `opslog run`.
type EngineOptions struct {
	Binary     string
	Data       string
	Mode       string // default: standalone
	Listen     string // default: a free port on loopback
	Kubeconfig string // default: the administrator's
	Args       []string
	// Client asks the engine's API. One that serves TLS needs its own.
	Client *http.Client
}

// An Engine is an `opslog run` process.
type Engine struct {
	URL     string
	LogFile string

	client *http.Client
	cmd    *exec.Cmd
	exited chan struct{}
}

// StartEngine runs the engine against the sandbox and waits until it is ready.
// If it exits first, the error holds an *exec.ExitError and the engine's output.
func (s *Sandbox) StartEngine(ctx context.Context, opts EngineOptions) (*Engine, error) {
	args := append([]string{
		"run", "--mode", cmp.Or(opts.Mode, "standalone"), "--data", opts.Data,
		"--listen", cmp.Or(opts.Listen, "127.0.0.1:0"), "--kubeconfig", cmp.Or(opts.Kubeconfig, s.Kubeconfig),
	}, opts.Args...)
	return s.startServer(ctx, opts, args)
}

func (s *Sandbox) startServer(ctx context.Context, opts EngineOptions, args []string) (*Engine, error) {
	log, err := os.CreateTemp(s.Dir, "engine-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // the child has its own descriptor
	e := &Engine{LogFile: log.Name(), client: cmp.Or(opts.Client, http.DefaultClient), cmd: s.Command(context.WithoutCancel(ctx), opts.Binary, args...), exited: make(chan struct{})}
	e.cmd.Stdout, e.cmd.Stderr = log, log
	if err := e.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = e.cmd.Wait() // Err reads the result
		close(e.exited)
	}()
	if err := wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, Timeout, true, e.ready); err != nil {
		e.Kill()
		return nil, fmt.Errorf("the engine did not become ready: %w\n%s", err, e.Log())
	}
	return e, nil
}

func (e *Engine) ready(ctx context.Context) (bool, error) {
	if !e.Running() {
		return false, cmp.Or(e.Err(), errors.New("it exited with status 0"))
	}
	if e.URL == "" {
		for line := range bytes.Lines(e.Log()) {
			var entry struct{ Msg, Address, URL string }
			if json.Unmarshal(line, &entry) == nil && entry.Msg == "listening" {
				e.URL = cmp.Or(entry.URL, "http://"+entry.Address)
			}
		}
	}
	return e.URL != "" && e.Get(ctx, "/readyz", nil) == nil, nil
}

// Get asks the engine's HTTP API, and decodes the answer into a non-nil into.
func (e *Engine) Get(ctx context.Context, path string, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.URL+path, nil)
	if err != nil {
		return err
	}
	resp, err := e.client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(resp.Body) // The status is error enough.
		return fmt.Errorf("GET %s: %s: %s", path, resp.Status, body)
	}
	if into == nil {
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(into)
}

// Log returns what the engine has printed.
func (e *Engine) Log() []byte {
	text, _ := os.ReadFile(e.LogFile)
	return text
}

// PID returns the id of the process.
func (e *Engine) PID() int { return e.cmd.Process.Pid }

// Exited is closed when the process has ended.
func (e *Engine) Exited() <-chan struct{} { return e.exited }

// Running reports whether the process is still there.
func (e *Engine) Running() bool {
	select {
	case <-e.exited:
		return false
	default:
		return true
	}
}

// Err waits for the process to end, and is nil if its exit status was 0.
func (e *Engine) Err() error {
	<-e.exited
	if e.cmd.ProcessState.Success() {
		return nil
	}
	return &exec.ExitError{ProcessState: e.cmd.ProcessState}
}

// Signal sends a signal, and does not wait.
func (e *Engine) Signal(signal os.Signal) error { return e.cmd.Process.Signal(signal) }

// Kill sends SIGKILL and waits for the process to end.
func (e *Engine) Kill() {
	_ = e.cmd.Process.Kill() // it may have ended already
	<-e.exited
}

// Stop sends SIGTERM and returns Err.
func (e *Engine) Stop() error {
	_ = e.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	select {
	case <-e.exited:
		return e.Err()
	case <-time.After(Timeout):
		e.Kill()
		return errors.New("the engine ignored SIGTERM")
	}
}
