package agent

import (
	"context"
	"encoding/json"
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
	// numberFile holds the number of the last report, for the container's next run.
	numberFile = "reported"
)

// watchRole reports each change of role. It says nothing more, unless the pod's
// label goes on disagreeing: Events expire, and the engine may have been away.
func (a *agent) watchRole(ctx context.Context, probe appsv1.Probe) {
	var last Report
	var gap time.Duration
	number := readNumber(a.State, numberFile)
	repeat(ctx, probe, a.acted, func(began time.Time, result reply) {
		report := Report{Action: roleProbe, Time: began, Output: a.roleIn(result.Output), Failure: conceal(result.Message)}
		next, due, again := firstRepeat, report.Time.Sub(last.Time) >= gap, false
		switch {
		case last.Time.IsZero() || differs(report, last):
		case due && report.Failure != last.Failure:
			next = 2 * gap // The words may differ only by a time, so they come ever more rarely.
		case due && report.Failure == "" && !a.labelled(report.Output):
			next, again = min(2*gap, slowestRepeat), true
		default:
			return
		}
		// Until the engine has taken a report, its repeats keep its number, so that no copy of one is ever news.
		if taken := readNumber(a.Inputs, apis.AgentReportFile); !again || taken >= number || number != last.Number {
			number = max(number, taken) + 1
			a.noteNumber(numberFile, number)
		}
		report.Number = number
		if err := a.publish(ctx, report); err != nil {
			a.Logger.Error("cannot report the role", "error", err)
			return
		}
		a.Logger.Info("reported", "role", report.Output, "failure", report.Failure)
		last, gap = report, next
	})
}

// roleIn returns the pod's role in what its probe printed. KubeBlocks takes three forms: the role, the role
// and a number, and the roles of several pods in JSON. A pod speaks only for itself here.
func (a *agent) roleIn(output []byte) string {
	role := strings.TrimSpace(string(output))
	var snapshot struct {
		PodRoleNamePairs []struct{ PodName, RoleName string }
	}
	if json.Unmarshal(output, &snapshot) == nil {
		for _, pair := range snapshot.PodRoleNamePairs {
			if pair.PodName == a.Pod {
				role = pair.RoleName
			}
		}
	}
	if words := strings.Fields(role); len(words) == 2 && strings.Trim(words[1], "0123456789") == "" {
		role = words[0]
	}
	return role[:min(len(role), maxRole)]
}

// labelled reports whether the pod has the label that a probe's output calls for.
func (a *agent) labelled(output string) bool {
	if !slices.ContainsFunc(a.Roles, func(role string) bool { return strings.EqualFold(role, output) }) {
		output = ""
	}
	return strings.EqualFold(readText(a.Inputs, apis.AgentRoleFile), output)
}
