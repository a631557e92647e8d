package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// tick is the unit of times in /proc.
	tick = 10 * time.Millisecond
	// nsGetUserns is NS_GET_USERNS of ioctl_ns(2).
	nsGetUserns = 0xb701
)

// Usage is what a container has used since it started.
type Usage struct {
	// CPU includes that of the children that have ended.
	CPU time.Duration
	// Tasks counts the processes and threads that were started. Each reading adds one.
	Tasks int
	// Memory is the bytes that its processes hold now and no file backs, which a cgroup cannot reclaim.
	Memory int
}

// Usage reads a running container's usage. It needs nsenter.
func (n *Node) Usage(ctx context.Context, pod, container string) (u Usage, err error) {
	c, err := n.container(pod, container)
	if err != nil {
		return u, err
	}
	first := c.process.Load()
	if first == nil {
		return u, os.ErrProcessDone
	}
	// This is the container's own /proc, which lists only its processes.
	folders, _ := filepath.Glob(fmt.Sprintf("/proc/%d/root/proc/[0-9]*", first.Pid)) // The pattern is well formed.
	for _, folder := range folders {
		u.add(folder)
	}
	u.Tasks, err = nextPID(ctx, first.Pid)
	return u, err
}

// add counts nothing for a process that has just ended.
func (u *Usage) add(folder string) {
	const utime, cstime = 11, 14 // the first and last times, counted from the field after the name
	stat, _ := os.ReadFile(filepath.Join(folder, "stat"))
	if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > cstime {
		for _, field := range fields[utime : cstime+1] {
			ticks, _ := strconv.Atoi(field)
			u.CPU += time.Duration(ticks) * tick
		}
	}
	status, _ := os.ReadFile(filepath.Join(folder, "status"))
	_, anonymous, _ := strings.Cut(string(status), "RssAnon:")
	var kibibytes int
	if _, err := fmt.Sscan(anonymous, &kibibytes); err == nil {
		u.Memory += kibibytes << 10
	}
}

// nextPID starts a process beside the given one. Ids are given out in order, so its id counts all before it.
func nextPID(ctx context.Context, beside int) (int, error) {
	pids, err := os.Open(fmt.Sprintf("/proc/%d/ns/pid", beside))
	if err != nil {
		return 0, err
	}
	defer pids.Close()
	// Only the user namespace that owns it may enter it, and the process may be in one below that.
	fd, _, errno := syscall.Syscall(syscall.SYS_IOCTL, pids.Fd(), nsGetUserns, 0)
	if errno != 0 {
		return 0, errno
	}
	owner := os.NewFile(fd, "user namespace")
	defer owner.Close()
	cmd := exec.CommandContext(ctx, "nsenter", "--preserve-credentials", "--user=/dev/fd/3", "--pid=/dev/fd/4", "sh", "-c", "echo $$")
	cmd.ExtraFiles = []*os.File{owner, pids}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("nsenter: %w: %s", err, out)
	}
	return strconv.Atoi(strings.TrimSpace(string(out)))
}
