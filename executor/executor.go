// Package executor decides, records, and then acts.
//
// No step runs before its decision is durable, and no decision is made while
// the one before it lacks an outcome. A turn is synchronous and takes its time
// from outside, so that a simulation runs the very same code.
// It is not a supported API.
package executor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// Log takes records, and returns them once they are durable and folded into the views.
type Log interface {
	Append(ctx context.Context, records ...*record.Record) ([]*record.Record, error)
}

// Actor takes steps in the world.
type Actor interface {
	// Do returns the step's target as it is afterwards, if that is known, and why the step failed, if it did.
	Do(ctx context.Context, step record.Step) (*record.Object, *record.Failure)
	// Warn leaves a Warning Event on an object. The same warning is left once.
	Warn(ctx context.Context, about *record.Object, reason, message string) error
}

// Executor runs the planner on views, one Cluster at a time.
type Executor struct {
	Views  *store.Store
	Log    Log
	Actor  Actor
	Now    func() time.Time
	Logger *slog.Logger
	// Plan is plan.Plan unless a test plants another.
	Plan func(*view.View, time.Time) plan.Result
	// Linger is how long a decision that only describes a running op may wait for the next to replace it.
	Linger time.Duration

	lingering lingering
}

// Turn makes at most one decision for a Cluster and carries it out. It returns
// when the next turn is due if the view stays as it is, or zero. Turns of one
// Cluster must not overlap.
func (e *Executor) Turn(ctx context.Context, key record.Key) (wake time.Time, err error) {
	v, err := e.Views.View(key)
	if err != nil {
		return time.Time{}, err
	}
	if v.Open() {
		return time.Time{}, e.closeInterrupted(ctx, v)
	}
	// Exactly what the record will hold, with no monotonic reading.
	now := e.Now().UTC().Round(0)
	result, err := e.plan(v, now)
	if until := e.lingering.until(v, result, now, e.Linger); !until.IsZero() {
		return until, nil
	}
	if err != nil || !result.Changed {
		return result.Wake, err
	}
	decision := &record.Decision{Cluster: key, Basis: v.Basis, Now: now, Planner: plan.Version, Plan: result.Plan}
	stored, err := e.Log.Append(ctx, &record.Record{Decision: decision})
	if err != nil {
		return time.Time{}, fmt.Errorf("record a decision: %w", err)
	}
	e.report(v, stored[0])
	var outcomes []*record.Record
	for i, step := range result.Steps {
		object, failure := e.Actor.Do(ctx, step)
		if ctx.Err() != nil {
			return time.Time{}, ctx.Err()
		}
		if object != nil && !object.Gone && step.UID == "" && (step.Verb == record.VerbRead || step.Verb == record.VerbCreate && failure != nil) {
			found := *object
			object, found.Found = &found, v.Get(object.Kind, object.Name) == nil
		}
		outcomes = append(outcomes, &record.Record{Outcome: &record.Outcome{Cluster: key, Decision: stored[0].Seq, Step: i, Object: object, Failure: failure}})
	}
	return result.Wake, e.record(ctx, outcomes)
}

// plan keeps a fault that one Cluster brings out from stopping all the others.
func (e *Executor) plan(v *view.View, now time.Time) (result plan.Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the planner failed, which is a bug in opslog: %v", cause)
		}
	}()
	if e.Plan != nil {
		return e.Plan(v, now), nil
	}
	return plan.Plan(v, now), nil
}

// closeInterrupted follows steps that may or may not have run with a live read, never a repeat.
func (e *Executor) closeInterrupted(ctx context.Context, v *view.View) error {
	var outcomes []*record.Record
	for i, result := range v.Results {
		if result.Outcome != nil {
			continue
		}
		object, failure := e.Actor.Do(ctx, record.Step{Verb: record.VerbRead, Target: result.Step.Target, UID: result.Step.UID})
		if failure != nil && failure.Class == record.FailureUnreachable {
			return errors.New("read " + result.Step.Target.String() + ": " + failure.Message)
		}
		outcomes = append(outcomes, &record.Record{Outcome: &record.Outcome{
			Cluster: v.Key, Decision: v.Basis.Previous, Step: i, Object: object,
			Failure: &record.Failure{Class: record.FailureInterrupted, Message: "the engine stopped before it recorded an outcome"},
		}})
	}
	return e.record(ctx, outcomes)
}

func (e *Executor) record(ctx context.Context, outcomes []*record.Record) error {
	if len(outcomes) == 0 {
		return nil
	}
	if _, err := e.Log.Append(ctx, outcomes...); err != nil {
		return fmt.Errorf("record outcomes: %w", err)
	}
	return nil
}

// report tells the process's log of each op that changes phase.
func (e *Executor) report(v *view.View, r *record.Record) {
	if e.Logger == nil {
		return
	}
	for _, state := range r.Decision.Ops {
		if changesPhase(v, state) {
			e.Logger.Info("op", "cluster", v.Key.String(), "name", state.Name, "phase", state.Status.Phase, "record", r.Seq)
		}
	}
}
