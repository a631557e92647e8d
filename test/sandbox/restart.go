package sandbox

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// SignalAPIServer sends a signal to the API server. SIGSTOP makes it hang, until SIGCONT.
func (s *Sandbox) SignalAPIServer(signal syscall.Signal) error {
	text, err := os.ReadFile(s.env.ControlPlane.APIServer.Path + pidSuffix)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	return syscall.Kill(pid, signal)
}

// RestartAPIServer kills the API server, and returns once a new one answers on the same port.
func (s *Sandbox) RestartAPIServer() error {
	server := s.env.ControlPlane.APIServer
	if err := s.SignalAPIServer(syscall.SIGKILL); err != nil {
		return err
	}
	_ = server.Stop() // only waits; the process may be gone already
	return server.Start()
}
