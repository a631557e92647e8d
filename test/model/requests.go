package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/store/view"
)

// actionTimeout is how long an action that hangs holds up the engine.
const actionTimeout = 30 * time.Second

func noAnswer() *record.Failure {
	return &record.Failure{Class: record.FailureUnreachable, Message: core.ErrUnreachable.Error()}
}

// Do takes one of the engine's steps, unless the API server is out of reach.
func (w *World) Do(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	if step.Verb != record.VerbAction && w.faultOnStep(Unreachable, w.getOrName(step.Target), step) != nil {
		return nil, noAnswer()
	}
	return w.World.Do(ctx, step)
}

// Warn notes the engine's Warning Event in the journal. The informers ignore those, so no watch delivers it.
func (w *World) Warn(_ context.Context, about *record.Object, reason, message string) error {
	text := reason + ": " + message
	if !slices.ContainsFunc(w.journal, func(e Entry) bool { return e.Kind == Warned && e.UID == about.UID && e.Error == text }) {
		w.note(about, Entry{Kind: Warned, Writer: view.Engine, Error: text})
	}
	return nil
}

// getOrName returns an object or, if there is none, just its name.
func (w *World) getOrName(ref record.Ref) *record.Object {
	if o := w.Get(ref); o != nil {
		return o
	}
	return &record.Object{Ref: ref}
}

// intercept applies the faults to a request, and notes it in the journal.
func (w *World) intercept(writer string, step record.Step, send func(record.Step) error) error {
	entry, target := Entry{Writer: writer}, w.getOrName(step.Target)
	if writer == view.Engine {
		entry.Step = &step
	}
	if step.Verb == record.VerbAction {
		return w.call(entry, step, send)
	}
	admitted, err := w.admitWrite(writer, step, target)
	if err == nil {
		entry.Kind = kindOfWrite(step)
		entry.Serving = (entry.Kind == Deleted || entry.Kind == Resized) && w.Serving(step.Target)
		w.writing = &entry
		err = send(admitted)
		w.writing = nil
	}
	if err != nil && writer == view.Engine {
		w.note(target, Entry{Kind: Refused, Writer: writer, Step: &step, Error: err.Error()})
	}
	return err
}

func kindOfWrite(step record.Step) EntryKind {
	switch step.Verb {
	case record.VerbCreate:
		return Created
	case record.VerbDelete:
		return Deleted
	}
	var patch struct{ Spec json.RawMessage }
	sized := step.Target.Kind == record.KindPod || step.Target.Kind == record.KindClaim
	if sized && json.Unmarshal(step.Body, &patch) == nil && patch.Spec != nil {
		return Resized
	}
	return Patched
}

// admitWrite returns a write as it reaches storage, or why it does not.
func (w *World) admitWrite(writer string, step record.Step, target *record.Object) (_ record.Step, err error) {
	if writer != view.Engine && writer != ManagerWriter {
		return step, nil
	}
	if f := w.faultOnStep(WriteRefused, target, step); f != nil {
		return step, errors.New(cmp.Or(f.Message, "admission webhook denied the request"))
	}
	switch {
	case writer != view.Engine:
	case w.faultOnStep(WriteConflicts, target, step) != nil:
		return step, core.ErrConflict
	case w.Converter == nil:
	case step.Verb == record.VerbStatus:
		step.Body = w.Converter.FillKnown(step, step.Body)
	default:
		step.Body, err = w.Converter.Fill(step, step.Body)
	}
	setsResources := step.Target.Kind == record.KindPod && (step.Verb == record.VerbCreate || step.Verb == record.VerbResize)
	if err == nil && setsResources && w.has(MemoryRounding, target) {
		step.Body, err = withWholeBytes(step.Body)
	}
	return step, err
}

// withWholeBytes rounds up every amount of memory in a pod's manifest or patch.
func withWholeBytes(body []byte) ([]byte, error) {
	var round func(value any)
	round = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				round(item)
			}
		case map[string]any:
			if memory, err := resource.ParseQuantity(fmt.Sprint(value["memory"])); err == nil {
				memory.RoundUp(0)
				value["memory"] = memory.String()
			}
			for _, field := range value {
				round(field)
			}
		}
	}
	var manifest any
	if err := json.Unmarshal(body, &manifest); err != nil {
		return nil, err
	}
	round(manifest)
	return json.Marshal(manifest)
}

// call lets a sidecar run an action, unless a fault is in the way.
func (w *World) call(entry Entry, step record.Step, send func(record.Step) error) error {
	// An action that no definition has does nothing, so it shows whether the sidecar takes the call.
	knock := step
	knock.Action = &record.Action{TokenSecret: step.Action.TokenSecret}
	if err := send(knock); err != nil {
		return err
	}
	host := w.Get(step.Target)
	err := w.act(entry.Writer, host, step, send)
	if entry.Kind, entry.Call = Action, step.Action; err != nil {
		entry.Error = err.Error()
	}
	// The manager tries again at every pass, which would fill the journal.
	if err == nil || entry.Writer == view.Engine {
		w.note(cmp.Or(w.Get(host.Ref), host), entry)
	}
	return err
}

func (w *World) act(caller string, host *record.Object, step record.Step, send func(record.Step) error) error {
	subject := w.getOrName(record.Ref{Kind: record.KindPod, Namespace: host.Namespace, Name: step.Action.Subject})
	fault := func(kind FaultKind) *Fault {
		return cmp.Or(w.faultOnStep(kind, host, step), w.faultOnStep(kind, subject, step))
	}
	if f := fault(ActionFails); f != nil {
		return errors.New(cmp.Or(f.Message, "exit status 1: the database refused"))
	}
	switch {
	case step.Action.NonBlocking && fault(ActionHangs) != nil:
		return core.ErrInProgress
	case fault(ActionHangs) != nil:
		// The manager calls from within the World, which cannot pass time there.
		if caller == view.Engine {
			w.Advance(w.Now().Add(actionTimeout))
		}
		return fmt.Errorf("the sidecar timed out: %w", core.ErrUnreachable)
	case w.state(host).databaseDown():
		return errors.New("exit status 1: the database is not running")
	case fault(ActionIgnored) != nil:
		return nil
	}
	return send(step)
}
