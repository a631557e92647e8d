package sandbox

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// RestartAPIServer kills the API server, and returns once a new one answers on the same port.
func (s *Sandbox) RestartAPIServer() error {
	server := s.env.ControlPlane.APIServer
	text, err := os.ReadFile(server.Path + pidSuffix)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return err
	}
	_ = server.Stop() // only waits; the process may be gone already
	return server.Start()
}
