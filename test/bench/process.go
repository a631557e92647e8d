package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// A process is measured from outside, through /proc.
type process int

// cpu returns the time for which its threads have run. /proc/PID/stat counts only in steps of 10 ms.
func (p process) cpu() (total time.Duration) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p))
	for _, file := range files {
		var nanoseconds int64
		text, _ := os.ReadFile(file) // the thread may have ended
		_, _ = fmt.Sscan(string(text), &nanoseconds)
		total += time.Duration(nanoseconds)
	}
	return total
}

// peakMiB returns its highest resident memory so far.
func (p process) peakMiB() float64 {
	var kib float64
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p))
	_, rest, _ := strings.Cut(string(text), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kib)
	return kib / 1024
}

// awaitQuiet waits for the work that trails an op, so that it counts and disturbs no other contender.
func (p process) awaitQuiet(ctx context.Context) error {
	const window, most = 300 * time.Millisecond, 2 * time.Millisecond
	last := p.cpu()
	return wait.PollUntilContextTimeout(ctx, window, timeout, false, func(context.Context) (bool, error) {
		before := last
		last = p.cpu()
		return last-before < most, nil
	})
}
