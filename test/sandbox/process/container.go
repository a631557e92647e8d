package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// A kubelet's back-off goes from 10 s to 5 minutes.
	firstBackOff, longestBackOff = time.Second, 10 * time.Second
	// lastWords is how much of a log a kubelet puts in a termination message.
	lastWords = 2048
)

// A runner runs one container of a pod.
type runner struct {
	pod    *pod
	spec   corev1.Container
	isInit bool
	status corev1.ContainerStatus
	// process is the container's first, once there has been one.
	process atomic.Pointer[os.Process]
	// env is that of the latest start.
	env []string
}

func newRunner(p *pod, spec corev1.Container, isInit bool) *runner {
	return &runner{pod: p, spec: spec, isInit: isInit, status: corev1.ContainerStatus{
		Name: spec.Name, Image: spec.Image, Resources: &spec.Resources, State: waiting("PodInitializing", ""),
	}}
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// keep starts the container again and again, until the pod ends or an init container succeeds.
func (c *runner) keep(ctx context.Context) {
	for backOff := time.Duration(0); c.pod.pause(ctx, backOff); backOff = min(max(2*backOff, firstBackOff), longestBackOff) {
		exit, err := c.runOnce(ctx)
		done := err == nil && c.isInit && exit.ExitCode == 0
		c.pod.publish(ctx, func() {
			switch c.status.Ready = done; {
			case err != nil:
				c.status.State = waiting("CreateContainerError", err.Error())
			case done || !c.pod.pause(ctx, 0):
				c.status.State = corev1.ContainerState{Terminated: exit}
			case backOff == 0:
				c.status.State, c.status.LastTerminationState.Terminated = corev1.ContainerState{Terminated: exit}, exit
			default:
				c.status.State, c.status.LastTerminationState.Terminated = waiting("CrashLoopBackOff", "back-off restarting failed container="+c.spec.Name), exit
			}
		})
		if done {
			return
		}
	}
}

func (c *runner) runOnce(ctx context.Context) (*corev1.ContainerStateTerminated, error) {
	cmd, err := c.command(ctx)
	if err != nil {
		return nil, err
	}
	log, err := c.openLog("")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	earlier, _ := log.Seek(0, io.SeekEnd) // A plain file can seek.
	cmd.Stdout, cmd.Stderr = log, log
	// The container dies with the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := c.start(cmd); err != nil {
		return nil, err
	}
	exit := &corev1.ContainerStateTerminated{StartedAt: metav1.Now(), Reason: "Completed"}
	c.pod.publish(ctx, func() {
		if c.status.ContainerID != "" {
			c.status.RestartCount++
		}
		c.status.ContainerID, c.status.Ready = fmt.Sprint("process://", cmd.Process.Pid), c.readyAtOnce()
		c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: exit.StartedAt}}
	})
	alive, died := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { c.watch(alive) })
	watching.Go(func() { c.stopWhenAsked(alive) })
	_ = cmd.Wait() // The exit code says it all.
	died()
	watching.Wait()
	if exit.FinishedAt, exit.ExitCode = metav1.Now(), int32(cmd.ProcessState.ExitCode()); exit.ExitCode != 0 {
		exit.Reason = "Error"
		if c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
			exit.Message = strings.ToValidUTF8(tail(log.Name(), int(earlier), lastWords), "")
		}
	}
	return exit, nil
}

func (c *runner) openLog(suffix string) (*os.File, error) {
	return os.OpenFile(filepath.Join(c.pod.dir, c.spec.Name+suffix+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// start learns the id of the container's first process, since bubblewrap passes no signal on.
func (c *runner) start(cmd *exec.Cmd) error {
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	defer from.Close()
	options := slices.Index(cmd.Args, c.pod.node.programs.bubblewrap) + 1
	cmd.ExtraFiles, cmd.Args = []*os.File{to}, slices.Insert(cmd.Args, options, "--info-fd", "3")
	if err := errors.Join(cmd.Start(), to.Close()); err != nil {
		return err
	}
	var info struct {
		PID int `json:"child-pid"`
	}
	// Without an answer bubblewrap has failed, and its log and exit code say so.
	if json.NewDecoder(from).Decode(&info) == nil && info.PID > 0 {
		process, _ := os.FindProcess(info.PID) // On Unix it cannot fail.
		c.process.Store(process)
	}
	return nil
}

func (c *runner) signal(signal os.Signal) error {
	if process := c.process.Load(); process != nil {
		return process.Signal(signal)
	}
	return os.ErrProcessDone
}
