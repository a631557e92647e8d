package agent

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

const (
	maxOutput = 64 << 10
	// maxComplaint leaves room for the rest of a message in an Event or a record.
	maxComplaint = 700
)

// run runs an action's command, with env over the agent's own environment.
func run(ctx context.Context, action appsv1.Action, env []string) reply {
	if action.Exec == nil || len(action.Exec.Command) == 0 {
		return failure("notImplemented", "the action has no command")
	}
	timeout := apis.ActionTimeout(action.TimeoutSeconds)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	stdout, stderr := &tail{most: maxOutput}, &tail{most: maxComplaint}
	cmd := exec.CommandContext(ctx, action.Exec.Command[0], action.Exec.Command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), stdout, stderr
	// What a command leaves behind may hold its output open.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return reply{Output: stdout.bytes}
	case ctx.Err() != nil && cmd.Process != nil:
		go reap(cmd.Process.Pid)
		return failure("timedOut", "it was killed after %s%s", timeout, stderr.complaint())
	}
	return failure("failed", "%v%s", err, stderr.complaint())
}

// reap collects a killed group's orphans, which fall to the agent as its container's first process.
func reap(group int) {
	for {
		if _, err := syscall.Wait4(-group, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// A tail keeps the end of what is written to it.
type tail struct {
	most  int
	bytes []byte
	cut   bool
}

func (t *tail) Write(p []byte) (int, error) {
	if t.bytes = append(t.bytes, p...); len(t.bytes) > t.most {
		t.bytes, t.cut = t.bytes[len(t.bytes)-t.most:], true
	}
	return len(p), nil
}

// complaint drops a line that was cut: the engine could not recognise half a password, to hide it.
func (t *tail) complaint() string {
	text := string(t.bytes)
	if t.cut {
		_, text, _ = strings.Cut(text, "\n")
		text = "…" + text
	}
	if text = strings.TrimSpace(text); text == "" {
		return ""
	}
	return ": " + text
}
