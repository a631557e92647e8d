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
	"github.com/opslog/opslog/events/record/wait"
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
	// Debounce is how long a decision that only describes a running op or a Cluster may wait for the next to replace it.
	Debounce time.Duration

	debouncing debouncing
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
	result, err := safely(e.Plan, v, now)
	if until := e.debouncing.until(v, result, now, e.Debounce); !until.IsZero() {
		return until, nil
	}
	var stored *record.Record
	if err == nil {
		stored, err = e.decide(ctx, v, now, result)
	}
	if errors.Is(err, ErrPlanner) || errors.Is(err, record.ErrTooLarge) {
		return e.stall(ctx, v, now, err)
	}
	if stored == nil {
		return result.Wake, err
	}
	return result.Wake, e.act(ctx, v, stored)
}

// stall records, in place of a decision, that none can be made. The turn still fails, so that it is tried again.
func (e *Executor) stall(ctx context.Context, v *view.View, now time.Time, cause error) (time.Time, error) {
	v.Basis.Failure = fmt.Sprintf("%.500s", cause)
	result, err := safely(plan.Plan, v, now)
	var stored *record.Record
	if err == nil {
		stored, err = e.decide(ctx, v, now, result)
	}
	if stored != nil {
		err = e.act(ctx, v, stored)
	}
	if err != nil {
		return time.Time{}, errors.Join(cause, err)
	}
	return result.Wake, shownError{cause}
}

// decide records a plan, and returns nil if it changes nothing.
func (e *Executor) decide(ctx context.Context, v *view.View, now time.Time, result plan.Result) (*record.Record, error) {
	if !result.Changed {
		return nil, nil
	}
	decision := &record.Decision{Cluster: v.Key, Basis: v.Basis, Now: now, Planner: plan.Version, Plan: result.Plan}
	stored, err := e.Log.Append(ctx, &record.Record{Decision: decision})
	if err != nil {
		return nil, fmt.Errorf("record a decision: %w", err)
	}
	return stored[0], nil
}

// act takes the steps of a decision that is durable, and records their outcomes.
func (e *Executor) act(ctx context.Context, v *view.View, decision *record.Record) error {
	e.report(v, decision)
	var outcomes []*record.Record
	for i, step := range decision.Decision.Steps {
		object, failure := e.Actor.Do(ctx, wait.WordedStep(step))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failedCreate := step.Verb == record.VerbCreate && failure != nil
		readByName := step.UID == "" && (step.Verb == record.VerbRead || failedCreate)
		if readByName && object != nil && !object.Gone {
			found := *object
			object, found.Found = &found, v.Get(object.Kind, object.Name) == nil
		}
		outcome := &record.Outcome{Cluster: v.Key, Decision: decision.Seq, Step: i, Object: object, Failure: failure}
		outcomes = append(outcomes, recordsOf(step, outcome)...)
	}
	return e.record(ctx, outcomes)
}

// recordsOf returns what the log takes of a step's outcome.
//
// What an OpsRollout's step returns is observed apart: an op belongs in its Cluster's history, and its readers
// may have no right to the OpsRollout's. The OpsRollout itself lists every target, and is left out unless it was asked for.
// A definition is observed apart too, since it is in the views of Clusters.
func recordsOf(step record.Step, outcome *record.Outcome) []*record.Record {
	records, object := []*record.Record{{Outcome: outcome}}, outcome.Object
	if object == nil || outcome.Cluster.IsCluster() {
		return records
	}
	outcome.Object = nil
	if unasked := object.Kind == record.KindOpsRollout && step.Verb != record.VerbRead; unasked && !object.Gone {
		return records
	}
	return append([]*record.Record{{Observation: object}}, records...)
}

// ErrPlanner wraps a panic of the planner.
var ErrPlanner = errors.New("the planner failed, which is a bug in opslog")

// safely keeps a fault that one Cluster brings out from stopping all the others.
func safely(planner func(*view.View, time.Time) plan.Result, v *view.View, now time.Time) (result plan.Result, err error) {
	if planner == nil {
		planner = plan.Plan
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrPlanner, cause)
		}
	}()
	return planner(v, now), nil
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
		outcomes = append(outcomes, recordsOf(result.Step, &record.Outcome{
			Cluster: v.Key, Decision: v.Basis.Previous, Step: i, Object: object,
			Failure: &record.Failure{Class: record.FailureInterrupted, Message: "the engine stopped before it recorded an outcome"},
		})...)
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
