// Package model adds to executor/model what only tests need: users, a webhook,
// faults, a journal of what truly happened, and an engine that can die.
// Scenarios and the simulation run on it.
// It is not a supported API.
package model

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
)

const (
	// Namespace is where an object goes that names none.
	Namespace = "default"
	// ManagerWriter is the writer of all that KubeBlocks' manager sends.
	ManagerWriter = "kubeblocks"
)

// Options shape a World. The zero value will do.
type Options struct {
	// Start is the time at first; default 2026-01-01T00:00:00Z.
	Start time.Time
	// Converter puts digests in place of secrets, as the informers do. With none, values are recorded as they are.
	Converter *convert.Converter
	// Webhook sets World.Webhook.
	Webhook bool
	// NodeCPU is the most that one pod can request and still fit a node; default no limit.
	NodeCPU resource.Quantity
	// PodStart runs from scheduled to Ready (default 5 s), and PodStop from deleted to gone (2 s).
	PodStart, PodStop time.Duration
}

// World is one Kubernetes cluster, in which things can go wrong.
type World struct {
	*core.World
	// Webhook stamps each write of an op or a Cluster with its writer, as a user. It may be switched at any time.
	Webhook bool
	// Manager, if set, runs whenever the World settles.
	Manager func()
	// Changes counts the versions, Events and changes of faults so far, so that a controller can tell when to look again.
	Changes int

	nodeCPU resource.Quantity
	stamper *convert.Converter
	faults  []Fault
	journal Journal
	// writing is the journal's entry for the write that is under way.
	writing *Entry
	// events holds the latest Event of each reason, and pods what the kubelet knows. Both are keyed by UID.
	events map[string][]*record.Object
	pods   map[string]*podState
	// stopping holds the deleted pods whose containers may still run.
	stopping []record.Ref
}

// New returns a World that has only two storage classes: the default, which can grow, and "fixed", which cannot.
func New(options Options) *World {
	w := newWorld(options)
	w.AddClass("standard", true)
	w.AddClass("fixed", false)
	return w
}

func newWorld(o Options) *World {
	start := cmp.Or(o.Start, time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC))
	w := &World{
		World:   core.New(core.Options{Start: start, Converter: o.Converter, PodStart: o.PodStart, PodStop: o.PodStop}),
		Webhook: o.Webhook, nodeCPU: o.NodeCPU, stamper: cmp.Or(o.Converter, convert.New(nil)),
		events: map[string][]*record.Object{}, pods: map[string]*podState{},
	}
	w.Hooks = core.Hooks{
		Blocks: w.blocks, Intercept: w.intercept, Admit: w.admit, Amend: w.amend, Changed: w.changed, Controllers: w.control,
		Elected: func(pod *record.Object) { w.note(pod, Entry{Kind: Elected}) },
	}
	return w
}

// Ref names an object in Namespace, or one of a kind that has no namespace.
func Ref(kind record.Kind, name string) record.Ref {
	if _, namespaced := kinds.Resource(kind); !namespaced {
		return record.Ref{Kind: kind, Name: name}
	}
	return record.Ref{Kind: kind, Namespace: Namespace, Name: name}
}

// Written returns the metadata and spec of a pod, claim or Service as they were written, secrets included, or nil.
func (w *World) Written(ref record.Ref) runtime.Object {
	_, typed := w.Stored(ref)
	return typed
}

// stamp is the time as metadata holds it.
func (w *World) stamp() time.Time { return w.Now().Truncate(time.Second) }

func (w *World) control() {
	w.endPods()
	w.stopPods()
	if w.Manager != nil {
		w.Manager()
	}
}

func (w *World) amend(next *record.Object) {
	switch next.Kind {
	case record.KindPod:
		w.playKubelet(next)
	case record.KindClaim:
		w.roundCapacity(next)
	case record.KindOpsRequest, record.KindOpsRollout:
		w.checkSeals(next)
	}
}

func (w *World) changed(before, after *record.Object) {
	if w.Changes++; after.Event == nil {
		if after.Pod != nil && after.Terminating() && !before.Terminating() && len(after.WorksFor) == 0 {
			w.stopping = append(w.stopping, after.Ref)
		}
		w.noteChange(before, after)
		return
	}
	e := after.Event
	superseded := func(old *record.Object) bool {
		switch {
		case old.Event.Reason != e.Reason || old.Event.Signer != e.Signer:
			return false
		case e.Role != nil:
			return record.CompareReports(after, old) > 0
		}
		return !old.Event.Last.After(e.Last)
	}
	w.events[e.AboutUID] = append(slices.DeleteFunc(w.events[e.AboutUID], superseded), after)
}

// Events returns the Events about an object that no later one has superseded.
func (w *World) Events(about *record.Object) []*record.Object { return w.events[about.UID] }

// Warning leaves a Warning Event on an object, unless it has that one from since or later.
func (w *World) Warning(about *record.Object, since time.Time, reason, message string) {
	same := func(old *record.Object) bool {
		return old.Event.Reason == reason && old.Event.Message == message && !old.Event.Last.Before(since.Truncate(time.Second))
	}
	if !slices.ContainsFunc(w.Events(about), same) {
		w.Emit(about, record.Event{Reason: reason, Message: message, Last: w.stamp()})
	}
}
