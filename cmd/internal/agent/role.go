package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

const (
	firstRepeat   = 2 * time.Second
	slowestRepeat = time.Minute
	maxRole       = 256
)

// A Report is the result of one role probe.
type Report struct {
	Time time.Time
	// Output is the role. Failure, if set, says why there is none.
	Output, Failure string
}

// watchRole reports each change of role. It says nothing more, unless the pod's
// label goes on disagreeing: Events expire, and the engine may have been away.
func (a *agent) watchRole(ctx context.Context, probe appsv1.Probe) {
	var last Report
	var gap time.Duration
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

		next, due := firstRepeat, report.Time.Sub(last.Time) >= gap
		switch {
		case ctx.Err() != nil:
			return
		case last.Time.IsZero() || report.Output != last.Output || (report.Failure == "") != (last.Failure == ""):
		case due && report.Failure != last.Failure:
			next = 2 * gap // The words may differ only by a time, so they come ever more rarely.
		case due && report.Failure == "" && !a.labelled(report.Output):
			next = min(2*gap, slowestRepeat)
		default:
			continue
		}
		if err := a.Report(ctx, report); err != nil {
			a.Logger.Error("cannot report the role", "error", err)
			continue
		}
		a.Logger.Info("reported", "role", report.Output, "failure", report.Failure)
		last, gap = report, next
	}
}

// labelled reports whether the pod has the label that a probe's output calls for.
func (a *agent) labelled(output string) bool {
	if !slices.ContainsFunc(a.Roles, func(role string) bool { return strings.EqualFold(role, output) }) {
		output = ""
	}
	label, _ := os.ReadFile(filepath.Join(a.Inputs, apis.AgentRoleFile)) // No file is no label.
	return strings.EqualFold(string(label), output)
}
