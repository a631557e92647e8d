package executor_test

import (
	"testing"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/store/view"
	"github.com/opslog/opslog/test/rig"
)

func TestOnlyADecisionThatDescribesLingers(t *testing.T) {
	r := withPod(t)
	r.Observe(rig.Op("x", 1))
	r.Appended()
	var now time.Time
	var next record.Plan
	e := &executor.Executor{Views: r.Views, Log: r.Gate, Actor: &actor{do: deleted}, Now: func() time.Time { return now }, Debounce: 10 * time.Second,
		Plan: func(*view.View, time.Time) plan.Result { return plan.Result{Plan: next, Changed: true} }}
	for _, c := range []struct {
		what     string
		at, wake int
		phase    opsv1.OpsPhase
		steps    int
	}{
		{"a new op", 0, 0, opsv1.OpsRunning, 0},
		{"a wait", 1, 11, opsv1.OpsRunning, 0},
		{"another, which gains no time", 9, 11, opsv1.OpsRunning, 0},
		{"the same, once due", 11, 0, opsv1.OpsRunning, 0},
		{"a later wait", 12, 22, opsv1.OpsRunning, 0},
		{"a step", 13, 0, opsv1.OpsRunning, 1},
		{"a wait after the step", 14, 24, opsv1.OpsRunning, 0},
		{"a wait after the clock was set back", 2, 0, opsv1.OpsRunning, 0},
		{"the end", 3, 0, opsv1.OpsSucceed, 0},
	} {
		now = rig.Start.Add(time.Duration(c.at) * time.Second)
		next = record.Plan{Ops: []record.OpState{{UID: "x", Status: opsv1.OpsRequestStatus{Phase: c.phase}}}, Steps: deletePod(r.View(), now).Steps[:c.steps]}
		wake, err := e.Turn(t.Context(), rig.Cluster)
		r.Must(err)
		if got, recorded := int(max(wake.Sub(rig.Start), 0).Seconds()), len(r.Appended()) > 0; got != c.wake || recorded != (c.wake == 0) {
			t.Errorf("%s: wakes at %d s and recorded is %t, want %d s", c.what, got, recorded, c.wake)
		}
	}
}
