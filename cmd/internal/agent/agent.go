// Package agent is the sidecar of the pods that standalone mode makes. It runs
// a definition's lifecycle actions for the engine, reports the results of its probes,
// and copies a member's data to a new one.
package agent

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/podkey"
)

const roleProbe = "roleProbe"

// Options say what an agent runs, and for whom.
type Options struct {
	// Pod is the name of its own.
	Pod string
	// Actions is JSON: for each action's name, its command, timeout and period.
	Actions string
	// Roles are those that the definition declares.
	Roles []string
	// Vars name the definition's vars, which a call may set beside its action's own parameters.
	Vars []string
	// OutputTests are those that the definition has for the output of its availableProbe.
	OutputTests []appsv1.ActionAssertion
	// Keyed is false in a pod that was made without a key, and has since pulled a newer agent.
	Keyed bool
	// Inputs is the folder with the pod's token, key and role label, and State one that outlives the container.
	Inputs, State string
	// Report publishes the result of a probe, or the state of a load.
	Report func(context.Context, Report) error
	Logger *slog.Logger
}

type agent struct {
	Options
	actions map[string]appsv1.Probe
	fence   *fence
	// turn is held while an action runs. A repeat waits for the first try to end, and then finds its work done.
	turn chan struct{}
	// acted asks for a role probe ahead of its time.
	acted chan struct{}
	// dumping is held while a dump runs, and stopping ends it.
	dumping  chan struct{}
	stopping context.Context
	running  sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*job
}

func newAgent(options Options) (*agent, error) {
	a := &agent{
		Options: options, jobs: map[string]*job{},
		turn: make(chan struct{}, 1), acted: make(chan struct{}, 1), dumping: make(chan struct{}, 1),
	}
	if err := json.Unmarshal([]byte(options.Actions), &a.actions); err != nil {
		return nil, fmt.Errorf("read the actions: %w", err)
	}
	return a, nil
}

// Serve answers on the listener until ctx ends, and then lets a running action finish.
func Serve(ctx context.Context, listener net.Listener, options Options) error {
	a, err := newAgent(options)
	if err != nil {
		return err
	}
	if a.fence, err = openFence(options.State); err != nil {
		return err
	}
	if options.Keyed {
		if _, err := a.key(); err != nil {
			return err
		}
		listener = tls.NewListener(listener, podkey.ServerTLS(a.key))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1.0/action", a.serveAction)
	mux.HandleFunc("POST "+dumpPath, a.serveDump)
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(a.Logger.Handler(), slog.LevelWarn)}

	defer a.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.stopping = ctx
	if probe, defined := a.actions[roleProbe]; defined {
		a.running.Go(func() { a.watchRole(ctx, probe) })
	}
	if probe, defined := a.actions[apis.ActionAvailableProbe]; defined {
		a.running.Go(func() { a.watchAvailability(ctx, probe) })
	}
	a.running.Go(func() {
		<-ctx.Done()
		_ = server.Shutdown(context.WithoutCancel(ctx)) // Serve reports what matters.
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// key reads the pod's key each time, since the kubelet replaces the file when the Secret changes.
func (a *agent) key() (podkey.Key, error) {
	text, err := os.ReadFile(filepath.Join(a.Inputs, apis.AgentPrivateKey))
	if err != nil {
		return podkey.Key{}, fmt.Errorf("read the pod's key: %w", err)
	}
	return podkey.New(text)
}

// Install copies the running program into a folder, from which containers of other images can run it.
func Install(folder string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.Open(self)
	if err != nil {
		return err
	}
	defer program.Close()
	return disk.Copy(filepath.Join(folder, "opslog-agent"), program, 0o755)
}
