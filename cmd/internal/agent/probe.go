package agent

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/podkey"
)

// A Report is the result of a probe, or the state of a data load.
type Report struct {
	// Action is the name of what it reports on.
	Action string
	Time   time.Time
	// Output is a role probe's role. Failure, if set, says why the action failed.
	Output, Failure string
	// Note says more of an action that has not failed.
	Note string
	// Number orders the pod's reports on the action. Key signs this one, unless the pod has none.
	Number uint64
	Key    *podkey.Key
}

// A pace gives the pause after a probe that took some time.
type pace func(result reply, took time.Duration) time.Duration

func every(period time.Duration) pace {
	return func(reply, time.Duration) time.Duration { return period }
}

// repeat runs a probe until ctx ends, and also whenever early asks. It passes on each result that has met its threshold.
func repeat(ctx context.Context, probe appsv1.Probe, next pace, early <-chan struct{}, settled func(began time.Time, result reply)) {
	var successes, failures int64
	for pause := time.Duration(probe.InitialDelaySeconds) * time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-early:
		case <-time.After(pause):
		}
		began := time.Now()
		result := run(ctx, probe.Action, nil, apis.ActionTimeout(probe.TimeoutSeconds))
		pause = next(result, time.Since(began))
		if result.Error == "" {
			successes, failures = successes+1, 0
		} else {
			successes, failures = 0, failures+1
		}
		met := successes >= int64(max(1, probe.SuccessThreshold)) || failures >= int64(max(1, probe.FailureThreshold))
		if met && ctx.Err() == nil {
			settled(began, result)
		}
	}
}

func (a *agent) publish(ctx context.Context, report Report) error {
	if a.Keyed {
		key, err := a.key()
		if err != nil {
			return err
		}
		report.Key = &key
	}
	return a.Report(ctx, report)
}

// noteNumber keeps the number of a report for the container's next run.
func (a *agent) noteNumber(file string, number uint64) {
	if err := disk.WriteFile(filepath.Join(a.State, file), strconv.AppendUint(nil, number, 10)); err != nil {
		a.Logger.Error("cannot note the report's number", "error", err)
	}
}

// nextNumber returns that of a new report on an action other than the role probe.
func (a *agent) nextNumber(action string) uint64 {
	file := numberFile + "-" + action
	number := readNumber(a.State, file) + 1
	a.noteNumber(file, number)
	return number
}

// readNumber returns 0 for a file that is missing or empty.
func readNumber(folder, name string) uint64 {
	number, _ := strconv.ParseUint(readText(folder, name), 10, 64)
	return number
}

// readText returns "" for a file that is missing.
func readText(folder, name string) string {
	text, _ := os.ReadFile(filepath.Join(folder, name))
	return string(text)
}
