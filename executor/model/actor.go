package model

import (
	"context"
	"errors"
	"fmt"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/custom"
	"github.com/opslog/opslog/store/view"
)

// The errors of a request that are no refusal.
var (
	ErrConflict    = errors.New("the object has been modified")
	ErrNotFound    = errors.New("not found")
	ErrUnreachable = errors.New("no answer came")
	ErrInProgress  = errors.New("the action is in progress")
	errExists      = errors.New("it already exists")
)

// Do takes one of the engine's steps, and answers as the actor on a real API server does.
func (w *World) Do(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	if step.Verb == record.VerbRead {
		return w.read(step), nil
	}
	if step.Verb == record.VerbReview {
		return nil, w.review(step)
	}
	if step.MadeFor != nil {
		var err error
		if step, err = w.withAuthor(step); err != nil {
			return nil, failure(err)
		}
	}
	defer w.Settle()
	if step.Custom() != nil && step.Verb != record.VerbCreate {
		return w.doCustom(ctx, step)
	}
	written, err := w.Send(view.Engine, step)
	switch {
	case step.Verb == record.VerbAction:
		return nil, failure(err)
	case step.Verb == record.VerbDelete && errors.Is(err, ErrNotFound):
		return w.read(step), nil
	case err != nil:
		return w.read(step), failure(err)
	}
	answer := *written
	if answer.Gone {
		answer.ResourceVersion = ""
	}
	return &answer, nil
}

// Warn drops the engine's Warning Event, as the informers do.
func (w *World) Warn(context.Context, *record.Object, string, string) error { return nil }

// Send makes a write or calls an action, and returns what a write left. No controller reacts before Settle.
func (w *World) Send(writer string, step record.Step) (written *record.Object, err error) {
	send := func(step record.Step) error {
		if step.Verb == record.VerbAction {
			return w.call(step)
		}
		o, err := w.write(writer, step)
		if err == nil {
			w.noteParameters(o, step)
			written = o.Object
		}
		return err
	}
	if w.Intercept == nil {
		err = send(step)
	} else {
		err = w.Intercept(writer, step, send)
	}
	return written, err
}

func (w *World) write(writer string, step record.Step) (*object, error) {
	if step.Verb == record.VerbCreate {
		return w.create(writer, step)
	}
	o := w.objects[step.Target]
	switch {
	case o == nil:
		return nil, ErrNotFound
	case step.UID != "" && step.UID != o.UID:
		return nil, ErrConflict
	case step.Verb == record.VerbDelete && withoutGrace(step) && len(o.Finalizers) == 0:
		w.remove(o)
		return o, nil
	case step.Verb == record.VerbDelete:
		return o, w.delete(o)
	case o.Workload != nil && o.content == nil:
		return o, w.annotate(o, step)
	case o.content != nil:
		return o, w.patchFull(o, writer, step)
	}
	return o, w.patchBuiltIn(o, step)
}

func (w *World) create(writer string, step record.Step) (*object, error) {
	switch ref := step.Target; {
	case ref.Name == "" || kinds.Get(ref.Kind).Kind == "" || ref.Kind == record.KindEvent:
		return nil, fmt.Errorf("the model cannot hold a %q named %q", ref.Kind, ref.Name)
	case w.objects[ref] != nil:
		return nil, errExists
	case step.Custom() != nil:
		return w.createWorker(step)
	case full(ref.Kind):
		return w.createFull(writer, step)
	}
	return w.createBuiltIn(step)
}

func (w *World) delete(o *object) error {
	if o.Terminating() {
		return nil
	}
	if o.content != nil {
		metadata := map[string]any{"deletionTimestamp": w.stampText(), "generation": o.Generation + 1}
		return w.replace(o, o.Writer, merge(o.content, map[string]any{"metadata": metadata}))
	}
	next := *o.Object
	next.Deleting, o.due = w.stamp(), w.now.Add(w.PodStop)
	w.commit(o, next)
	if len(o.Finalizers) == 0 && !o.onNode() {
		w.remove(o)
	}
	return nil
}

// read returns the target, or its deletion if the step knew of one, or nil.
func (w *World) read(step record.Step) *record.Object {
	if o := w.Get(step.Target); o != nil || step.UID == "" {
		return o
	}
	return &record.Object{Ref: step.Target, UID: step.UID, Gone: true}
}

func failure(err error) *record.Failure {
	switch verdict, isVerdict := errors.AsType[*custom.Error](err); {
	case err == nil:
		return nil
	case isVerdict:
		return &record.Failure{Class: verdict.Class, Message: err.Error()}
	case errors.Is(err, ErrConflict), errors.Is(err, errExists), errors.Is(err, ErrNotFound):
		return &record.Failure{Class: record.FailureStale, Message: err.Error()}
	case errors.Is(err, ErrInProgress):
		return &record.Failure{Class: record.FailureInProgress, Message: err.Error()}
	case errors.Is(err, ErrUnreachable):
		return &record.Failure{Class: record.FailureUnreachable, Message: err.Error()}
	}
	return &record.Failure{Class: record.FailureRefused, Message: err.Error()}
}
