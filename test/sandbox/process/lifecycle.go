package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
)

func (c *runner) hooks() corev1.Lifecycle { return ptr.Deref(c.spec.Lifecycle, corev1.Lifecycle{}) }

func (c *runner) readyAtOnce() bool {
	return !c.isInit && c.spec.ReadinessProbe == nil && c.spec.StartupProbe == nil && c.hooks().PostStart == nil
}

// watch runs the postStart hook and the probes, for as long as the container lives.
func (c *runner) watch(alive context.Context) {
	grace := c.pod.object.Load().Spec.TerminationGracePeriodSeconds
	if c.isInit {
		return
	}
	if !c.startUp(alive) {
		if c.pod.pause(alive, 0) {
			c.stop(alive, grace)
		}
		return
	}
	setReady := func(ready bool) bool {
		c.pod.publish(alive, func() { c.status.Ready = ready })
		return true
	}
	var probing sync.WaitGroup
	if c.spec.ReadinessProbe != nil {
		probing.Go(func() { c.probe(alive, c.spec.ReadinessProbe, setReady) })
	} else if !c.readyAtOnce() {
		setReady(true)
	}
	if c.spec.LivenessProbe != nil {
		c.probe(alive, c.spec.LivenessProbe, func(healthy bool) bool {
			if !healthy {
				c.stop(alive, grace)
			}
			return healthy
		})
	}
	probing.Wait()
}

func (c *runner) startUp(alive context.Context) (started bool) {
	started = c.runHook(alive, c.hooks().PostStart) == nil
	if started && c.spec.StartupProbe != nil {
		c.probe(alive, c.spec.StartupProbe, func(healthy bool) bool {
			started = healthy
			return false
		})
	}
	return started
}

func (c *runner) stopWhenAsked(alive context.Context) {
	select {
	case <-alive.Done():
	case <-c.pod.terminating:
		c.stop(alive, c.pod.object.Load().DeletionGracePeriodSeconds)
	}
}

// stop gives the preStop hook and SIGTERM one grace period between them.
func (c *runner) stop(alive context.Context, graceSeconds *int64) {
	grace, cancel := context.WithTimeout(alive, seconds(ptr.Deref(graceSeconds, 0)))
	defer cancel()
	_ = c.runHook(grace, c.hooks().PreStop) // Its failure stops nothing.
	_ = c.signal(syscall.SIGTERM)           // It may have ended.
	if <-grace.Done(); alive.Err() == nil {
		_ = c.signal(os.Kill)
	}
}

func (c *runner) runHook(ctx context.Context, hook *corev1.LifecycleHandler) error {
	switch {
	case hook == nil:
		return nil
	case hook.Exec != nil:
		return c.exec(ctx, hook.Exec.Command)
	}
	return errors.ErrUnsupported
}

// exec runs a command in the container, and logs it if it fails. It needs a Network's privileges.
func (c *runner) exec(ctx context.Context, command []string) error {
	first := c.process.Load()
	if first == nil {
		return os.ErrProcessDone
	}
	if err := awaitSetUp(ctx, first.Pid); err != nil {
		return err
	}
	enter := []string{"--target", fmt.Sprint(first.Pid), "--preserve-credentials", "--user", "--mount", "--pid", "--uts", "--ipc", "--net",
		"--root", "--wd", "--"}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, command...)...)
	cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = c.env, &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if log, failed := c.openLog(".exec"); failed == nil {
		defer log.Close()
		fmt.Fprintf(log, "%s %q: %v\n%s", time.Now().Format(time.TimeOnly), command, err, out)
	}
	return err
}

// awaitSetUp waits until bubblewrap has given way to the container's program. Until then, the process may have the host's root folder.
func awaitSetUp(ctx context.Context, pid int) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		return strings.TrimSpace(string(name)) != "bwrap", err
	})
}
