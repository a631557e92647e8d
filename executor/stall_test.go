package executor_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
	"github.com/opslog/opslog/test/rig"
)

func TestATurnThatKeepsFailingIsAWaitAndTimeoutsFire(t *testing.T) {
	huge := json.RawMessage(`"` + strings.Repeat("x", log.MaxPayload) + `"`)
	for cause, planner := range map[string]func(*view.View, time.Time) plan.Result{
		"a bug in opslog": func(*view.View, time.Time) plan.Result { panic("oops") },
		"too large": func(*view.View, time.Time) plan.Result {
			return plan.Result{Plan: record.Plan{Steps: []record.Step{{Verb: record.VerbCreate, Body: huge}}}, Changed: true}
		},
	} {
		t.Run(cause, func(t *testing.T) {
			r, a, now := rig.New(t), &actor{do: deleted}, time.Now()
			timeout := func(op *opsv1.OpsRequest) { op.Spec.TimeoutSeconds = 60 }
			r.Observe(rig.Op("running", 1, timeout))
			running := record.OpState{UID: "running", Ticket: 1, Started: now, Status: opsv1.OpsRequestStatus{Phase: opsv1.OpsRunning}}
			_, err := r.Gate.Append(t.Context(), &record.Record{Decision: &record.Decision{Cluster: rig.Cluster, Plan: record.Plan{Ops: []record.OpState{running}}}})
			r.Must(err)
			r.Appended()

			e := &executor.Executor{Views: r.Views, Log: r.Gate, Actor: a, Now: func() time.Time { return now }, Plan: planner}
			turn := func(after time.Duration) (states []record.OpState) {
				t.Helper()
				now = now.Add(after)
				if _, err := e.Turn(t.Context(), rig.Cluster); err == nil {
					t.Fatal("the turn did not fail, so it would not be tried again")
				}
				for _, made := range r.Appended() {
					states = append(states, made.Decision.Ops...)
					r.Must(r.Views.Read(func(tx *store.Tx) error {
						verdict, err := replay.Current().Check(tx, made)
						if verdict.Diff != "" {
							t.Errorf("the decision does not replay:\n%s", verdict.Diff)
						}
						return err
					}))
				}
				return states
			}
			if s := turn(0); len(s) != 1 || len(s[0].Waits) != 1 || s[0].Waits[0].Reason != "TurnFailing" || !strings.Contains(wait.Worded(s[0].Waits[0]).Detail, cause) {
				t.Fatalf("the op's state is %+v", s)
			}
			if s := turn(20 * time.Second); len(s) > 0 {
				t.Errorf("the same failure was recorded again: %+v", s)
			}
			if s := turn(41 * time.Second); len(s) != 1 || s[0].Status.Phase != opsv1.OpsAborted {
				t.Errorf("after its timeout the op's state is %+v", s)
			}
			a.wantVerbs(t)
		})
	}
}

func TestAnOpCanBeAbortedWhileEveryTurnFails(t *testing.T) {
	r, now := rig.New(t), time.Now()
	running := rig.Op("running", 1, func(op *opsv1.OpsRequest) { op.Spec.Restart = []opsv1.ComponentOps{{ComponentName: "db"}} })
	running.Annotations = map[string]string{apis.AnnotationAbort: "nothing moves", apis.AnnotationSoak: "1h"}
	scheduled := rig.Op("scheduled", 2, func(op *opsv1.OpsRequest) { op.Spec.TimeoutSeconds = 1 })
	scheduled.Name = "scheduled"
	scheduled.Annotations = map[string]string{apis.AnnotationNotBefore: now.Add(time.Hour).Format(time.RFC3339)}
	r.Observe(running, scheduled)
	before := record.Plan{
		Ops:    []record.OpState{{UID: "running", Ticket: 1, Started: now, Status: opsv1.OpsRequestStatus{Phase: opsv1.OpsRunning}}},
		Memory: record.Memory{Components: map[string]record.ComponentMemory{"db": {}, "proxy": {}}},
	}
	_, err := r.Gate.Append(t.Context(), &record.Record{Decision: &record.Decision{Cluster: rig.Cluster, Plan: before}})
	r.Must(err)
	r.Appended()

	broken := func(*view.View, time.Time) plan.Result { panic("oops") }
	e := &executor.Executor{Views: r.Views, Log: r.Gate, Actor: &actor{do: deleted}, Now: func() time.Time { return now }, Plan: broken}
	_, _ = e.Turn(t.Context(), rig.Cluster)
	d := r.Appended()[0].Decision
	if len(d.Ops) != 2 || d.Ops[0].Status.Phase != opsv1.OpsAborted || d.Ops[1].Status.Phase != opsv1.OpsPending {
		t.Fatalf("the ops' states are %+v", d.Ops)
	}
	if memory := d.Memory.Components; memory["db"].Hold == nil || memory["proxy"].Hold != nil {
		t.Errorf("the op had a soak, so its own component should be held, and no other: %+v", memory)
	}
	now = now.Add(time.Minute)
	_, _ = e.Turn(t.Context(), rig.Cluster)
	if states := r.Appended()[0].Decision.Ops; len(states) != 1 || states[0].Status.Phase != opsv1.OpsPending {
		t.Errorf("the timeout of the scheduled op should not run before its time: %+v", states)
	}
}

func TestAnOpCanBeAbortedWhileItsClusterCannotBeRead(t *testing.T) {
	r := rig.New(t)
	cluster := &record.Object{
		Ref: record.Ref{Kind: record.KindCluster, Namespace: rig.Cluster.Namespace, Name: rig.Cluster.Name}, Cluster: rig.Cluster.Name,
		UID: "cluster", ResourceVersion: "1", Manifest: []byte(`{"spec": {"componentSpecs": "many"}}`),
	}
	cluster.Parse()
	running := func(op *opsv1.OpsRequest) { op.Status.Phase = opsv1.OpsRunning }
	decide := func(objects ...*record.Object) record.OpState {
		t.Helper()
		r.Observe(objects...)
		r.Appended()
		r.Must(turn(t.Context(), r, &actor{do: deleted}, nil))
		return wait.WordedState(r.Appended()[0].Decision.Ops[0])
	}
	if state := decide(cluster, rig.Op("a", 2, running)); len(state.Waits) != 1 || !wait.ClusterUnreadable.Is(state.Waits[0]) {
		t.Fatalf("before the abort, the op's state is %+v", state)
	}
	aborted := rig.Op("a", 3, running)
	aborted.Annotations = map[string]string{apis.AnnotationAbort: "the spec is broken"}
	status := decide(aborted).Status
	if last := status.Conditions[len(status.Conditions)-1]; status.Phase != opsv1.OpsAborted || !strings.Contains(last.Message, "remains in force") {
		t.Errorf("the op is %s: %s", status.Phase, last.Message)
	}
}

func TestAnObjectTooLargeForTheBusIsNotDropped(t *testing.T) {
	r := rig.New(t)
	r.Observe(rig.Op("a", 1, func(op *opsv1.OpsRequest) { op.Status.Progress = strings.Repeat("x", log.MaxPayload) }))
	r.Must(turn(t.Context(), r, &actor{do: deleted}, nil))
	records := r.Appended()
	if len(records) != 2 {
		t.Fatalf("the log gained %d records, want the op and a decision", len(records))
	}
	status := records[1].Decision.Ops[0].Status
	if last := status.Conditions[len(status.Conditions)-1]; status.Phase != opsv1.OpsFailed || !strings.Contains(last.Message, "more than the bus takes") {
		t.Errorf("the op is %s: %s", status.Phase, last.Message)
	}
}
