package e2e

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/process"
)

func TestDemo(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	e := harness.Parallel(t)
	out, err := e.Command(t.Context(), harness.Built(t, "opslog-sandbox"), "demo", "--opslog", harness.Binary(t), "--start-delay", "0").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	mentions(t, string(out), "The node is simulated", "Unschedulable", "$ opslog replay -A", "Done")
	t.Run("real etcd", func(t *testing.T) {
		if _, err := process.Install(t.Context(), t.Logf, "", "etcd"); err != nil {
			t.Skip(err)
		}
		mentions(t, string(out), "real etcd has kept its data")
	})
}

func TestSandboxUp(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	e := harness.Parallel(t)
	up := e.Command(t.Context(), harness.Built(t, "opslog-sandbox"), "up", "--opslog", harness.Binary(t), "--start-delay", "0")
	up.Stderr = t.Output()
	stdout, err := up.StdoutPipe()
	e.Must(errors.Join(err, up.Start()))
	defer func() { _ = up.Wait() }()
	defer func() { _ = up.Process.Kill() }()

	// The indented lines are for the user to paste, so paste them.
	script := "set -ex\n"
	for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.HasPrefix(lines.Text(), "Ctrl-C"); {
		if strings.HasPrefix(lines.Text(), "  ") {
			script += lines.Text() + "\n"
		}
	}
	mentions(t, script, "export KUBECONFIG=", "export OPSLOG_SERVER=", "opslog-sandbox fault set")
	if t.Failed() {
		return
	}
	r := e.Run(nil, "sh", "-c", script+`echo "$KUBECONFIG"`)
	if r.Status != 0 {
		t.Fatalf("the suggested commands failed:\n%s", r.Output())
	}

	e.Must(up.Process.Signal(os.Interrupt))
	_, _ = io.Copy(io.Discard, stdout)
	if exit, failed := errors.AsType[*exec.ExitError](up.Wait()); failed {
		t.Errorf("after Ctrl-C: %v", exit)
	}
	lines := strings.Split(strings.TrimSpace(r.Stdout), "\n")
	if _, err := os.Stat(filepath.Dir(lines[len(lines)-1])); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the sandbox's folder remains: %v", err)
	}
}
