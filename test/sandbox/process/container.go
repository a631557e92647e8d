package process

import (
	"cmp"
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
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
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
	log, err := os.OpenFile(filepath.Join(c.pod.dir, c.spec.Name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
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
		c.status.ContainerID, c.status.Ready = fmt.Sprint("process://", cmd.Process.Pid), !c.isInit && c.spec.ReadinessProbe == nil
		c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: exit.StartedAt}}
	})
	alive, died := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { c.probe(alive) })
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

// start learns the id of the container's first process, since bubblewrap passes no signal on.
func (c *runner) start(cmd *exec.Cmd) error {
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	defer from.Close()
	cmd.ExtraFiles, cmd.Args = []*os.File{to}, slices.Insert(cmd.Args, 1, "--info-fd", "3")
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

func (c *runner) stopWhenAsked(alive context.Context) {
	select {
	case <-alive.Done():
		return
	case <-c.pod.terminating:
	}
	_ = c.signal(syscall.SIGTERM) // It may have ended.
	select {
	case <-alive.Done():
	case <-time.After(time.Duration(ptr.Deref(c.pod.object.Load().DeletionGracePeriodSeconds, 0)) * time.Second):
		_ = c.signal(os.Kill)
	}
}

func (c *runner) command(ctx context.Context) (*exec.Cmd, error) {
	p, o := c.pod, c.pod.object.Load()
	if _, down := p.node.down.Load(o.Name); down {
		return nil, errors.New("the pod is being kept down")
	}
	folders, err := p.node.programs.of(c.spec.Image)
	if err != nil {
		return nil, err
	}
	if len(c.spec.Command) == 0 || c.spec.LivenessProbe != nil || c.spec.StartupProbe != nil || c.spec.Lifecycle != nil || c.spec.EnvFrom != nil ||
		c.spec.ReadinessProbe != nil && c.spec.ReadinessProbe.TCPSocket == nil && c.spec.ReadinessProbe.HTTPGet == nil {
		return nil, errors.New("the process node needs a command, and has no lifecycle, no envFrom, and no probe but of readiness by TCP or HTTP")
	}
	env, err := p.environment(ctx, c.spec.Env)
	if err = cmp.Or(err, p.fillVolumes(ctx), p.fillServiceAccount(ctx)); err != nil {
		return nil, err
	}
	env["PATH"] = strings.Join(slices.Concat(folders, hostPath(c.spec.Image)), ":")

	security := ptr.Deref(c.spec.SecurityContext, corev1.SecurityContext{})
	user := cmp.Or(security.RunAsUser, ptr.Deref(o.Spec.SecurityContext, corev1.PodSecurityContext{}).RunAsUser)
	args := append(isolation(), "--uid", fmt.Sprint(ptr.Deref(user, 0)), "--hostname", o.Name,
		// These are links, so that a file that is replaced is seen whole.
		"--ro-bind", filepath.Join(p.dir, "etc"), "/etc/node", "--symlink", "node/hosts", "/etc/hosts", "--symlink", "node/nsswitch.conf", "/etc/nsswitch.conf",
		"--ro-bind", filepath.Join(p.dir, "account"), "/var/run/secrets/kubernetes.io/serviceaccount")
	if !ptr.Deref(security.ReadOnlyRootFilesystem, false) {
		args = append(args, "--tmpfs", "/tmp")
	}
	for _, mount := range c.spec.VolumeMounts {
		volume := o.Spec.Volumes[slices.IndexFunc(o.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		folder, writable, err := p.folderOf(ctx, volume)
		if err != nil {
			return nil, err
		}
		bind := "--ro-bind"
		if writable && !mount.ReadOnly {
			bind = "--bind"
		}
		args = append(args, bind, filepath.Join(folder, mount.SubPath), mount.MountPath)
	}
	// These come last, since they may lie under /tmp.
	for _, folder := range folders {
		args = append(args, "--ro-bind", folder, folder, "--ro-bind-try", filepath.Join(folder, "../lib"), filepath.Join(folder, "../lib"),
			"--ro-bind-try", filepath.Join(folder, "../share"), filepath.Join(folder, "../share"))
	}
	args = append(args, "--remount-ro", "/", "--")
	for _, word := range slices.Concat(c.spec.Command, c.spec.Args) {
		args = append(args, expand(word, env))
	}
	cmd := exec.CommandContext(ctx, p.node.programs.bubblewrap, args...)
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}
