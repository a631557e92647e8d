package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// EntryKind is something that can happen to an object.
type EntryKind string

// The kinds of entry.
const (
	Created      EntryKind = "created"
	SpecChanged  EntryKind = "spec-changed"  // of a custom resource
	Patched      EntryKind = "patched"       // in metadata or status, or a Service in any way
	Resized      EntryKind = "resized"       // a pod's resources, or a claim's request
	ImageChanged EntryKind = "image-changed" // of a pod, in place
	Deleted      EntryKind = "deleted"       // deletion was asked for
	Gone         EntryKind = "gone"
	Refused      EntryKind = "refused" // a write of the engine's failed
	Warned       EntryKind = "warned"  // the engine left a Warning Event
	Ready        EntryKind = "ready"
	NotReady     EntryKind = "not-ready"
	Elected      EntryKind = "elected"
	Action       EntryKind = "action" // it was answered, with or without Error
)

// Entry is one thing that truly happened, whatever the engine believes.
type Entry struct {
	Time time.Time
	Kind EntryKind
	// Object is as the entry left it.
	*record.Object
	// Writer is who asked for it, and Step how the engine did. Call is set for an Action, whoever called it.
	Writer string
	Step   *record.Step
	Call   *record.Action
	Error  string

	// The rest is set for a pod. Serving says whether it served until it was deleted or resized.
	Leader, Serving bool
	// Up counts the pods of its database that serve after the entry.
	Up int
}

// Component returns the component or shard that the entry's object belongs to.
func (e Entry) Component() string { return e.Labels[apis.LabelComponent] }

func (e Entry) String() string {
	text := fmt.Sprintf("%s %s %s", e.Time.Format("15:04:05.000"), e.Kind, e.Ref)
	if e.Kind == Action {
		text += fmt.Sprintf(" %s %s %s", e.Call.Name, e.Call.Subject, e.Call.Candidate)
	}
	if e.Pod != nil {
		text += fmt.Sprintf(" up=%d", e.Up)
	}
	return strings.TrimSpace(text + " " + e.Writer + " " + e.Error)
}

// Journal is a list of entries, oldest first.
type Journal []Entry

// Journal returns all that has happened. Its length marks a moment to slice from later.
func (w *World) Journal() Journal { return slices.Clip(w.journal) }

// Of keeps the entries about one kind of object that are of these kinds.
func (j Journal) Of(object record.Kind, kinds ...EntryKind) (kept Journal) {
	for _, e := range j {
		if e.Ref.Kind == object && slices.Contains(kinds, e.Kind) {
			kept = append(kept, e)
		}
	}
	return kept
}

// Names lists the object of each entry.
func (j Journal) Names() (names []string) {
	for _, e := range j {
		names = append(names, e.Name)
	}
	return names
}

func (j Journal) String() string {
	var b strings.Builder
	for _, e := range j {
		fmt.Fprintln(&b, e)
	}
	return b.String()
}

func (w *World) note(o *record.Object, e Entry) {
	e.Time, e.Object = w.Now(), o
	if o.Pod != nil && e.Kind != Refused {
		e.Leader = w.Leader(o.Key(), e.Component()) == o.Name
		for _, pod := range w.List(record.KindPod) {
			if pod.Key() == o.Key() && pod.Labels[apis.LabelComponent] == e.Component() && w.Serving(pod.Ref) {
				e.Up++
			}
		}
	}
	w.journal = append(w.journal, e)
}

// noteChange tells from two versions, and from the write that is under way, what happened.
func (w *World) noteChange(before, after *record.Object) {
	switch e := w.writing; {
	case after.Gone:
		w.note(after, Entry{Kind: Gone})
	case e != nil:
		if e.Kind == Patched && after.Generation > before.Generation {
			e.Kind = SpecChanged
		}
		w.note(after, *e)
	case after.Pod != nil && len(after.WorksFor) > 0:
		if after.Pod.Phase == corev1.PodSucceeded {
			w.note(after, Entry{Kind: Worked})
		}
	case after.Pod == nil, after.Terminating():
	case after.Pod.Ready && !before.Pod.Ready:
		w.note(after, Entry{Kind: Ready})
	case before.Pod.Ready && !after.Pod.Ready, ended(after) && !ended(before):
		w.note(after, Entry{Kind: NotReady})
	}
}
