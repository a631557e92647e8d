package agent

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// refresh is how often an unchanged result is sent again, since Events expire. It keeps its number, so the engine records nothing.
const refresh = 10 * time.Minute

// watchAvailability reports each change in whether the probe succeeds, and in which of the tests its output passes.
// The output itself stays in the pod, so it may be long, hold a secret, or change all the time.
func (a *agent) watchAvailability(ctx context.Context, probe appsv1.Probe) {
	var last Report
	repeat(ctx, probe, every(probe.Period()), nil, func(began time.Time, result reply) {
		report := Report{Action: apis.ActionAvailableProbe, Time: began, Failure: conceal(result.Message), Number: last.Number}
		var passed []string
		for i, test := range a.OutputTests {
			if test.Passes(string(result.Output), string(result.stderr)) {
				passed = append(passed, strconv.Itoa(i))
			}
		}
		report.Output = strings.Join(passed, " ")
		if last.Number == 0 || differs(report, last) {
			report.Number = a.nextNumber(report.Action)
		} else if began.Sub(last.Time) < refresh {
			return
		}
		if err := a.publish(ctx, report); err != nil {
			a.Logger.Error("cannot report the availability", "error", err)
			return
		}
		last = report
	})
}

// differs pays no heed to the words of a failure.
func differs(a, b Report) bool { return a.Output != b.Output || (a.Failure == "") != (b.Failure == "") }
