package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// KubeBlocks names a build of the real manager, which is no part of this repository.
type KubeBlocks struct {
	Manager string // the binary
	CRDs    string // the folder of its CRDs
}

// KubeBlocksFromEnv reads KB_MANAGER and KB_CRDS, and reports whether both are set.
func KubeBlocksFromEnv() (KubeBlocks, bool) {
	kb := KubeBlocks{Manager: os.Getenv("KB_MANAGER"), CRDs: os.Getenv("KB_CRDS")}
	return kb, kb.Manager != "" && kb.CRDs != ""
}

// InstallKubeBlocksCRDs installs KubeBlocks' own CRDs, on a sandbox that does not have opslog's.
func (s *Sandbox) InstallKubeBlocksCRDs(ctx context.Context, kb KubeBlocks) error {
	return s.ApplyFS(ctx, os.DirFS(kb.CRDs))
}

// ManagerOptions say how to run the manager.
type ManagerOptions struct {
	Kubeconfig string   // default: the administrator's
	Args       []string // such as --operations=false
	Env        []string // such as KUBEBLOCKS_TOOLS_IMAGE=tools:1
}

// A Manager is a process of KubeBlocks' manager.
type Manager struct {
	LogFile string

	cmd    *exec.Cmd
	exited chan struct{}
}

// StartManager runs the manager against the sandbox, and waits until its
// Cluster controller works. It listens on loopback only, and installs no addon.
func (s *Sandbox) StartManager(ctx context.Context, kb KubeBlocks, opts ManagerOptions) (*Manager, error) {
	log, err := os.CreateTemp(s.Dir, "manager-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // the child has its own descriptor
	// Its defaults listen on every interface, as its webhooks would.
	args := append([]string{"--metrics-bind-address=127.0.0.1:0", "--health-probe-bind-address=127.0.0.1:0", "--extensions=false"}, opts.Args...)
	m := &Manager{LogFile: log.Name(), cmd: s.Command(context.WithoutCancel(ctx), kb.Manager, args...), exited: make(chan struct{})}
	m.cmd.Env = append(m.cmd.Env, "ENABLE_WEBHOOKS=false", "KUBECONFIG="+cmp.Or(opts.Kubeconfig, s.Kubeconfig))
	m.cmd.Env = append(m.cmd.Env, opts.Env...)
	m.cmd.Dir, m.cmd.Stdout, m.cmd.Stderr = s.Dir, log, log
	if err := m.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = m.cmd.Wait() // its log says why
		close(m.exited)
	}()
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startTimeout, true, m.ready); err != nil {
		m.Kill()
		text := m.Log()
		return nil, fmt.Errorf("the manager did not start: %w\n%s", err, text[max(0, len(text)-2000):])
	}
	return m, nil
}

func (m *Manager) ready(context.Context) (bool, error) {
	select {
	case <-m.exited:
		return false, errors.New("it exited")
	default:
	}
	for line := range bytes.Lines(m.Log()) {
		if bytes.Contains(line, []byte("Starting workers")) && bytes.Contains(line, []byte(`"Cluster"`)) {
			return true, nil
		}
	}
	return false, nil
}

// PID returns the process's id.
func (m *Manager) PID() int { return m.cmd.Process.Pid }

// Log returns what the manager has printed.
func (m *Manager) Log() []byte {
	text, _ := os.ReadFile(m.LogFile)
	return text
}

// Kill sends SIGKILL and waits for the process to end.
func (m *Manager) Kill() {
	_ = m.cmd.Process.Kill() // it may have ended already
	<-m.exited
}
