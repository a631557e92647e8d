package executor_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/store/view"
	"github.com/opslog/opslog/test/rig"
)

// actor notes each step, and answers with do.
type actor struct {
	steps    []record.Step
	warnings []string
	do       func(record.Step) (*record.Object, *record.Failure)
}

func (a *actor) Do(_ context.Context, step record.Step) (*record.Object, *record.Failure) {
	a.steps = append(a.steps, step)
	return a.do(step)
}

func (a *actor) Warn(_ context.Context, _ *record.Object, reason, _ string) error {
	a.warnings = append(a.warnings, reason)
	return nil
}

func (a *actor) wantVerbs(t *testing.T, want ...record.Verb) {
	t.Helper()
	var got []record.Verb
	for _, step := range a.steps {
		got = append(got, step.Verb)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("took the steps %v, want %v", got, want)
	}
}

var pod = rig.Pod("a", 1, "leader")

func deleted(record.Step) (*record.Object, *record.Failure) { return rig.GoneUnversioned(pod), nil }

// deletePod would repeat its step for as long as the view shows the pod.
func deletePod(v *view.View, _ time.Time) (result plan.Result) {
	for _, o := range v.All(record.KindPod) {
		result.Steps, result.Changed = append(result.Steps, record.Step{Verb: record.VerbDelete, Target: o.Ref, UID: o.UID}), true
	}
	return result
}

func withPod(t *testing.T) *rig.Rig {
	r := rig.New(t)
	r.Observe(pod)
	r.Appended()
	return r
}

func turn(ctx context.Context, r *rig.Rig, a *actor, planner func(*view.View, time.Time) plan.Result) error {
	e := &executor.Executor{Views: r.Views, Log: r.Gate, Actor: a, Now: time.Now, Plan: planner}
	_, err := e.Turn(ctx, rig.Cluster)
	return err
}

func TestDecideRecordThenAct(t *testing.T) {
	r := withPod(t)
	basis := r.View().Basis
	var before []*record.Record
	a := &actor{do: func(step record.Step) (*record.Object, *record.Failure) {
		before = r.Appended()
		return deleted(step)
	}}
	r.Must(turn(t.Context(), r, a, deletePod))
	if len(before) != 1 || before[0].Decision == nil || !slices.Equal(before[0].Decision.Basis.All(), basis.All()) {
		t.Fatalf("when the step ran, the log had gained %v; want a decision on %v", before, basis)
	}
	if after := r.Appended(); len(after) != 1 || after[0].Outcome.Decision != before[0].Seq || !after[0].Outcome.Object.Gone {
		t.Fatalf("after the step, the log gained %v; want its outcome", after)
	}

	// No informer has spoken, so only the outcome can tell the next turn.
	r.Must(turn(t.Context(), r, a, deletePod))
	a.wantVerbs(t, record.VerbDelete)
	if extra := r.Appended(); len(extra) > 0 {
		t.Errorf("an idle turn appended %s", extra[0].Raw)
	}
}

func TestNoStepRunsUnlessItsDecisionIsStored(t *testing.T) {
	r, a := withPod(t), &actor{do: deleted}
	tooLarge := func(v *view.View, now time.Time) plan.Result {
		result := deletePod(v, now)
		result.Steps[0].Why = strings.Repeat("x", 9<<20)
		return result
	}
	if err := turn(t.Context(), r, a, tooLarge); !errors.Is(err, record.ErrTooLarge) {
		t.Errorf("with a decision that the log refuses: %v", err)
	}
	r.Must(r.Appender.Close())
	if err := turn(t.Context(), r, a, deletePod); !errors.Is(err, log.ErrClosed) {
		t.Errorf("with a closed log: %v", err)
	}
	a.wantVerbs(t)
}

func TestOpenDecisionIsFollowedByARecordedRead(t *testing.T) {
	r := withPod(t)
	ctx, die := context.WithCancel(t.Context())
	defer die()
	a := &actor{do: func(step record.Step) (*record.Object, *record.Failure) {
		die()
		return deleted(step)
	}}
	if err := turn(ctx, r, a, deletePod); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	decision := r.Appended()[0]
	r.Restart()

	a.do = func(record.Step) (*record.Object, *record.Failure) {
		return nil, &record.Failure{Class: record.FailureUnreachable}
	}
	if err := turn(t.Context(), r, a, deletePod); err == nil || len(r.Appended()) > 0 {
		t.Fatalf("a read with no answer must leave the decision open; got error %v", err)
	}

	a.do = deleted
	r.Must(turn(t.Context(), r, a, deletePod))
	r.Must(turn(t.Context(), r, a, deletePod))
	a.wantVerbs(t, record.VerbDelete, record.VerbRead, record.VerbRead)
	records := r.Appended()
	if len(records) != 1 {
		t.Fatalf("appended %d records, want one outcome", len(records))
	}
	if o := records[0].Outcome; o.Decision != decision.Seq || o.Failure.Class != record.FailureInterrupted || !o.Object.Gone {
		t.Errorf("recorded %s", records[0].Raw)
	}
}

func TestPlannerPanicFailsOnlyTheTurn(t *testing.T) {
	r, a := withPod(t), &actor{do: deleted}
	err := turn(t.Context(), r, a, func(*view.View, time.Time) plan.Result { panic("planted") })
	if err == nil || !strings.Contains(err.Error(), "planted") {
		t.Fatalf("got error %v; want the panic", err)
	}
	if records := r.Appended(); len(records) != 1 || records[0].Decision.Memory.Waits[0].Reason != record.ReasonTurnFailing {
		t.Errorf("appended %v; want only the wait that says so", records)
	}
	a.wantVerbs(t)
}
