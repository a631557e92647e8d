// Package custom takes the steps of Custom ops as far as they need what a planner cannot see: the values of
// parameters, a pod's variables, and objects of any kind. The real actor and the model each give it an API.
// It is not a supported API.
package custom

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// API is the live state of Kubernetes. Nothing that it returns may reach a record.
type API interface {
	// Get returns nil for an object that does not exist.
	Get(ctx context.Context, ref record.Ref) (map[string]any, error)
	// Patch applies a JSON patch.
	Patch(ctx context.Context, ref record.Ref, patch []byte) error
	// HasEvents reports whether any Event is about an object of this name, whether or not that still exists.
	HasEvents(ctx context.Context, ref record.Ref) (bool, error)
}

// Error is a verdict on a step, as opposed to a failed request.
type Error struct {
	Class   record.FailureClass
	Message string
}

func (e *Error) Error() string { return e.Message }

// Invalid returns the error of a step that can never work.
func Invalid(format string, args ...any) error {
	return &Error{record.FailureInvalid, fmt.Sprintf(format, args...)}
}

func unmet(message string) error { return &Error{record.FailureUnmet, message} }

func stale(ref record.Ref) error {
	return &Error{record.FailureStale, ref.String() + " has changed since the step was decided"}
}

// Runner takes steps through an API.
type Runner struct {
	API API
	// Partial says that the API holds only what the log does, as in a dry run. What cannot be judged from that is taken to go well.
	Partial bool
}

// Do takes a step of VerbCheck or VerbModify.
func (r Runner) Do(ctx context.Context, step record.Step) error {
	s, err := r.load(ctx, step)
	switch {
	case err != nil:
		return err
	case step.Verb == record.VerbModify:
		return s.modify(ctx)
	case s.Check == record.CheckParameters:
		return s.checkParameters(ctx)
	case s.Check == record.CheckPreconditions:
		return s.checkPreconditions(ctx)
	case s.Check == record.CheckCompletion:
		return s.checkCompletion(ctx)
	}
	return errors.New("this release cannot check " + string(s.Check))
}

// liveStep is a step with the live objects that it was decided for.
type liveStep struct {
	Runner
	*record.CustomStep
	op         opsv1.OpsRequest
	request    *opsv1.CustomOps
	definition opsv1.OpsDefinition
	schema     schema
	// entry and action are zero if the step names none.
	entry  opsv1.CustomComponent
	action opsv1.OpsAction
}

func (r Runner) load(ctx context.Context, step record.Step) (_ *liveStep, err error) {
	s := &liveStep{Runner: r, CustomStep: step.Custom()}
	definition := record.Ref{Kind: record.KindOpsDefinition, Name: s.Definition}
	if err := errors.Join(s.read(ctx, s.Op, &s.op), s.read(ctx, definition, &s.definition)); err != nil {
		return nil, err
	}
	switch {
	case string(s.op.UID) != step.Op || s.op.Generation != s.Generation:
		return nil, stale(s.Op)
	case s.definition.Name == "" || s.definition.Generation != s.DefinitionGeneration:
		return nil, stale(definition)
	}
	if s.request, err = s.op.Spec.CustomOps(); err != nil {
		return nil, Invalid("%s", err)
	}
	if s.schema, err = schemaOf(&s.definition, r.Partial); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(s.request.Components, func(c opsv1.CustomComponent) bool { return c.ComponentName == s.Component }); i >= 0 {
		s.entry = s.request.Components[i]
	}
	if i := slices.IndexFunc(s.definition.Spec.Actions, func(a opsv1.OpsAction) bool { return a.Name == s.Action }); i >= 0 {
		s.action = s.definition.Spec.Actions[i]
	}
	return s, nil
}

// read leaves into as it is if the object does not exist.
func (s *liveStep) read(ctx context.Context, ref record.Ref, into any) error {
	content, err := s.API.Get(ctx, ref)
	if err != nil || content == nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(content, into)
}

// local names an object in the op's namespace.
func (s *liveStep) local(kind record.Kind, name string) record.Ref {
	return record.Ref{Kind: kind, Namespace: s.Op.Namespace, Name: name}
}
