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
	shortestPause = 2 * time.Second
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
	repeat(ctx, probe, a.rolePace(probe), a.acted, func(began time.Time, result reply) {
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

// rolePace keeps to a period that the definition names. KubeBlocks' default of a minute would leave the leader's Service empty
// for as long after each election. So without one, probing gets a fiftieth of the time, or a tenth while the pod has no role.
func (a *agent) rolePace(probe appsv1.Probe) pace {
	if probe.PeriodSeconds > 0 {
		return every(probe.Period())
	}
	return func(result reply, took time.Duration) time.Duration {
		pause := 10 * took
		if a.isRole(a.roleIn(result.Output)) {
			pause = 50 * took
		}
		return min(max(pause, shortestPause), probe.Period())
	}
}

func (a *agent) isRole(output string) bool {
	return slices.ContainsFunc(a.Roles, func(role string) bool { return strings.EqualFold(role, output) })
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
	if !a.isRole(output) {
		output = ""
	}
	return strings.EqualFold(readText(a.Inputs, apis.AgentRoleFile), output)
}
