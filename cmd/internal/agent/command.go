package agent

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

const (
	maxOutput = 64 << 10
	// maxComplaint leaves room for the rest of a message in an Event or a record.
	maxComplaint = 700
)

// run runs an action, with env over the agent's own environment. A timeout of zero is none.
func run(ctx context.Context, action appsv1.Action, env []string, timeout time.Duration) reply {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	stdout, stderr := &tail{most: maxOutput}, &tail{most: maxComplaint}
	var err error
	if action.HTTP != nil {
		err = send(ctx, action.HTTP, env, stdout, stderr)
	} else {
		cmd := command(ctx, action.Exec, env)
		cmd.Stdout, cmd.Stderr = stdout, stderr
		if err = cmd.Start(); err == nil {
			err = await(ctx, cmd)
		}
	}
	var result reply
	switch {
	case err == nil:
		result.Output = stdout.bytes
	case errors.Is(err, errNoCommand):
		result = failure("notImplemented", "%v", err)
	case ctx.Err() != nil:
		result = failure("timedOut", "it was killed after %s%s", timeout, stderr.complaint())
	default:
		result = failure("failed", "%v%s", err, stderr.complaint())
	}
	result.stderr = stderr.bytes
	return result
}

var errNoCommand = errors.New("the action has no command")

// command returns one whose whole process group is killed when ctx ends.
func command(ctx context.Context, action *appsv1.ExecAction, env []string) *exec.Cmd {
	if action == nil || len(action.Command) == 0 {
		return &exec.Cmd{Err: errNoCommand}
	}
	cmd := exec.CommandContext(ctx, action.Command[0], action.Command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	// What a command leaves behind may hold its output open.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// await waits for a command that was started with ctx.
func await(ctx context.Context, cmd *exec.Cmd) error {
	switch err := cmd.Wait(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		go reap(cmd.Process.Pid)
		return context.Cause(ctx)
	default:
		return err
	}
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

var secretName = regexp.MustCompile(`(?i)PASSW|PASS$|_PWD$|SECRET|TOKEN|_KEY$`)

// shortestSecret keeps a value such as "on" from garbling every message.
const shortestSecret = 4

// conceal takes the values of secret variables out of what goes into an Event. Many scripts trace their commands.
func conceal(text string) string {
	var secrets []string
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); secretName.MatchString(name) && len(value) >= shortestSecret {
			secrets = append(secrets, value)
		}
	}
	// One may be a part of another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}
