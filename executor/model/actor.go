package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opslog/opslog/events/record"
)

var (
	errConflict    = errors.New("the object has been modified")
	errExists      = errors.New("it already exists")
	errNotFound    = errors.New("not found")
	errUnreachable = errors.New("no answer came")
)

// Do takes one of the engine's steps, and answers as the actor on a real API server does.
func (w *World) Do(_ context.Context, step record.Step) (*record.Object, *record.Failure) {
	defer w.settle()
	if step.Verb == record.VerbAction {
		return nil, failure(w.call(step))
	}
	target := cmp.Or(w.Get(step.Target), &record.Object{Ref: step.Target})
	if f := w.faultOnStep(Unreachable, target, step); f != nil {
		return nil, failure(errUnreachable)
	}
	if step.Verb == record.VerbRead {
		return w.read(step), nil
	}
	o, err := w.engineWrite(step, target)
	if err == nil {
		answer := *o.Object
		if answer.Gone {
			answer.ResourceVersion = ""
		}
		return &answer, nil
	}
	w.note(&object{Object: target}, Entry{Kind: Refused, Writer: EngineWriter, Step: &step, Error: err.Error()})
	if step.Verb == record.VerbDelete && errors.Is(err, errNotFound) {
		return w.read(step), nil
	}
	return w.read(step), failure(err)
}

func (w *World) engineWrite(step record.Step, target *record.Object) (o *object, err error) {
	if f := w.faultOnStep(WriteRefused, target, step); f != nil {
		return nil, errors.New(cmp.Or(f.Message, "admission webhook denied the request"))
	}
	if w.faultOnStep(WriteConflicts, target, step) != nil {
		return nil, errConflict
	}
	body := []byte(step.Body)
	if w.Converter != nil && step.Verb == record.VerbStatus {
		body = w.Converter.FillKnown(step, body)
	} else if w.Converter != nil {
		if body, err = w.Converter.Fill(step, body); err != nil {
			return nil, err
		}
	}
	return w.write(step, body, Entry{Writer: EngineWriter, Step: &step})
}

// write carries out a step. The journal's entries for it are made from by.
func (w *World) write(step record.Step, body []byte, by Entry) (*object, error) {
	if step.Verb == record.VerbCreate {
		return w.create(step.Target, body, by)
	}
	o := w.objects[step.Target]
	switch {
	case o == nil:
		return nil, errNotFound
	case step.UID != "" && step.UID != o.UID:
		return nil, errConflict
	case step.Verb == record.VerbDelete:
		return o, w.delete(o, by)
	case o.content != nil:
		return o, w.patchFull(o, step.Verb, body, by)
	}
	return o, w.patchBuiltIn(o, step.Verb, body, by)
}

func (w *World) create(ref record.Ref, body []byte, by Entry) (*object, error) {
	switch {
	case ref.Name == "" || !slices.Contains(Kinds, ref.Kind) || ref.Kind == record.KindEvent:
		return nil, fmt.Errorf("the model cannot hold a %q named %q", ref.Kind, ref.Name)
	case w.objects[ref] != nil:
		return nil, errExists
	case full(ref.Kind):
		return w.createFull(ref, body, by)
	}
	return w.createBuiltIn(ref, body, by)
}

func (w *World) delete(o *object, by Entry) error {
	if o.Terminating() {
		return nil
	}
	by.Kind = Deleted
	if o.content != nil {
		return w.replace(o, merge(o.content, map[string]any{"metadata": map[string]any{"deletionTimestamp": w.stampText()}}), by)
	}
	next := *o.Object
	next.Deleting, o.due = w.stamp(), w.now.Add(w.PodStop)
	if o.member != nil {
		by.Serving = o.member.serving(o)
	}
	w.commit(o, next)
	w.note(o, by)
	if len(o.Finalizers) == 0 && (o.Pod == nil || o.Pod.Node == "") {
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
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errConflict), errors.Is(err, errExists), errors.Is(err, errNotFound):
		return &record.Failure{Class: record.FailureStale, Message: err.Error()}
	case errors.Is(err, errUnreachable):
		return &record.Failure{Class: record.FailureUnreachable, Message: err.Error()}
	}
	return &record.Failure{Class: record.FailureRefused, Message: err.Error()}
}

// Warn notes the engine's Warning Event in the journal. The informers ignore those, so no watch delivers it.
func (w *World) Warn(_ context.Context, about *record.Object, reason, message string) error {
	text := reason + ": " + message
	if !slices.ContainsFunc(w.journal, func(e Entry) bool { return e.Kind == Warned && e.UID == about.UID && e.Error == text }) {
		w.note(&object{Object: about}, Entry{Kind: Warned, Writer: EngineWriter, Error: text})
	}
	return nil
}
