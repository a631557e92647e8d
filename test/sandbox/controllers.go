package sandbox

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// StartControllersT runs some controllers of the real kube-controller-manager, such as garbagecollector, until the
// test ends. It listens on no port. The test is skipped if the control plane's folder lacks the program.
func (s *Sandbox) StartControllersT(t testing.TB, controllers ...string) {
	t.Helper()
	program := filepath.Join(filepath.Dir(s.Kubectl), "kube-controller-manager")
	if _, err := os.Stat(program); err != nil {
		t.Skipf("this test needs the real kube-controller-manager, which conda-forge's control plane has: %v", err)
	}
	cmd := s.Command(t.Context(), program, "--kubeconfig", s.Kubeconfig, "--controllers", strings.Join(controllers, ","),
		"--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=1000")
	log, err := os.CreateTemp(s.Dir, "controllers-*.log")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }() // the child has its own descriptor
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // The end of the test's context has killed it.
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of the controllers' log:\n%s", bytes.TrimSpace(text[max(0, len(text)-2000):]))
		}
	})
}
