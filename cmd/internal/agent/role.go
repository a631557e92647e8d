package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/podkey"
)

const (
	firstRepeat   = 2 * time.Second
	slowestRepeat = time.Minute
	maxRole       = 256
	// numberFile holds the number of the last report, for the container's next run.
	numberFile = "reported"
)

// A Report is the result of one role probe.
type Report struct {
	Time time.Time
	// Output is the role. Failure, if set, says why there is none.
	Output, Failure string
	// Number orders the pod's reports. Key signs this one, unless the pod has none.
	Number uint64
	Key    *podkey.Key
}

// watchRole reports each change of role. It says nothing more, unless the pod's
// label goes on disagreeing: Events expire, and the engine may have been away.
func (a *agent) watchRole(ctx context.Context, probe appsv1.Probe) {
	var last Report
	var gap time.Duration
	number := readNumber(a.State, numberFile)
	for pause := time.Duration(probe.InitialDelaySeconds) * time.Second; ; pause = probe.Period() {
		select {
		case <-ctx.Done():
			return
		case <-a.acted:
		case <-time.After(pause):
		}
		report := Report{Time: time.Now()}
		result := run(ctx, probe.Action, nil)
		report.Output, report.Failure = strings.TrimSpace(string(result.Output)), result.Message
		report.Output = report.Output[:min(len(report.Output), maxRole)]

		next, due, repeat := firstRepeat, report.Time.Sub(last.Time) >= gap, false
		switch {
		case ctx.Err() != nil:
			return
		case last.Time.IsZero() || report.Output != last.Output || (report.Failure == "") != (last.Failure == ""):
		case due && report.Failure != last.Failure:
			next = 2 * gap // The words may differ only by a time, so they come ever more rarely.
		case due && report.Failure == "" && !a.labelled(report.Output):
			next, repeat = min(2*gap, slowestRepeat), true
		default:
			continue
		}
		// Until the engine has taken a report, its repeats keep its number, so that no copy of one is ever news.
		if taken := readNumber(a.Inputs, apis.AgentReportFile); !repeat || taken >= number || number != last.Number {
			number = max(number, taken) + 1
			if err := disk.WriteFile(filepath.Join(a.State, numberFile), strconv.AppendUint(nil, number, 10)); err != nil {
				a.Logger.Error("cannot note the report's number", "error", err)
			}
		}
		report.Number = number
		if err := a.publish(ctx, report); err != nil {
			a.Logger.Error("cannot report the role", "error", err)
			continue
		}
		a.Logger.Info("reported", "role", report.Output, "failure", report.Failure)
		last, gap = report, next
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

// readNumber returns 0 for a file that is missing or empty.
func readNumber(folder, name string) uint64 {
	text, _ := os.ReadFile(filepath.Join(folder, name))
	number, _ := strconv.ParseUint(string(text), 10, 64)
	return number
}

// labelled reports whether the pod has the label that a probe's output calls for.
func (a *agent) labelled(output string) bool {
	if !slices.ContainsFunc(a.Roles, func(role string) bool { return strings.EqualFold(role, output) }) {
		output = ""
	}
	label, _ := os.ReadFile(filepath.Join(a.Inputs, apis.AgentRoleFile)) // No file is no label.
	return strings.EqualFold(string(label), output)
}
