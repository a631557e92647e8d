// Package model is a pure, deterministic model of Kubernetes and of the
// databases on it, and a driver that runs the real engine against it on a
// virtual clock. Scenarios, the simulation and dry runs share it.
//
// A World plays API server, scheduler, kubelet, provisioner, load balancer and
// database. It keeps pods, claims and Services as the log projects them, so it
// can be seeded from a view. It knows no CRD schema: custom resources are
// neither defaulted nor validated. Nothing here is safe for concurrent use.
//
// It is not a supported API.
package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

const (
	// Namespace is where an object goes that names none.
	Namespace = "default"
	// DefaultClass is the storage class of a claim that names none. It can grow, and FixedClass cannot.
	DefaultClass = "standard"
	FixedClass   = "fixed"
	// EngineWriter is the writer of all that comes through Do.
	EngineWriter = view.Engine
)

// Options shape a World. The zero value will do.
type Options struct {
	// Start is the time at first; default 2026-01-01T00:00:00Z.
	Start time.Time
	// Converter puts digests in place of secrets, as the informers do. With none, values are recorded as they are.
	Converter *convert.Converter
	// Webhook stamps each write of an op or a Cluster with its writer, as a user. It may be switched at any time.
	Webhook bool
	// NodeCPU is the most that one pod can request and still fit a node; default no limit.
	NodeCPU resource.Quantity
	// PodStart runs from scheduled to Ready (default 5 s), and PodStop from deleted to gone (2 s).
	PodStart, PodStop time.Duration
	// Probe runs from a change of role to its report (1 s), and Provider is what a resize or an address takes (3 s).
	Probe, Provider time.Duration
}

// World is one Kubernetes cluster.
type World struct {
	Options
	now time.Time
	// wake is when something next happens of itself, or zero.
	wake    time.Time
	version uint64
	uids    int
	// summary projects the kinds that hold no secret, when there is no Vault.
	summary *convert.Converter

	objects map[record.Ref]*object
	// byKind is in order of creation. Its slices are replaced on removal, so they can be ranged over meanwhile.
	byKind    map[record.Kind][]*object
	databases []*database
	faults    []Fault
	journal   Journal
	// observations are what a watch has yet to deliver.
	observations []*record.Object
}

// object is the API server's copy of one object.
type object struct {
	// Object is the current version. It is shared, and replaced on every change.
	*record.Object
	// content is the manifest of a whole kind, and typed that of a built-in one, as written.
	content map[string]any
	typed   runtime.Object
	member  *member
	// elsewhere is what a quota counts of pods that the World does not hold.
	elsewhere corev1.ResourceList
	// events holds the latest Event of each reason.
	events []*record.Object
	// due is when the work that a provider has begun on it ends, or zero.
	due time.Time
}

// New returns a World that has only the two storage classes.
func New(options Options) *World {
	w := newWorld(options)
	w.addClass(DefaultClass, true)
	w.addClass(FixedClass, false)
	return w
}

func newWorld(o Options) *World {
	o.PodStart, o.PodStop = cmp.Or(o.PodStart, 5*time.Second), cmp.Or(o.PodStop, 2*time.Second)
	o.Probe, o.Provider = cmp.Or(o.Probe, time.Second), cmp.Or(o.Provider, 3*time.Second)
	o.Start = cmp.Or(o.Start, time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)).UTC().Round(0)
	return &World{Options: o, now: o.Start, summary: cmp.Or(o.Converter, convert.New(nil)), objects: map[record.Ref]*object{}, byKind: map[record.Kind][]*object{}}
}

func (w *World) addClass(name string, expandable bool) {
	class := &record.Object{Ref: Ref(record.KindStorageClass, name), UID: w.newUID(), Created: w.stamp(), StorageClass: &record.StorageClass{Expandable: expandable}}
	w.commit(w.insert(&object{Object: class}), *class)
}

// Ref names an object in Namespace, or one of a kind that has no namespace.
func Ref(kind record.Kind, name string) record.Ref {
	if _, namespaced := kinds.Resource(kind); !namespaced {
		return record.Ref{Kind: kind, Name: name}
	}
	return record.Ref{Kind: kind, Namespace: Namespace, Name: name}
}

// Now returns the virtual time.
func (w *World) Now() time.Time { return w.now }

// stamp is the time as metadata holds it.
func (w *World) stamp() time.Time { return w.now.Truncate(time.Second) }

// Get returns an object as it truly is, or nil. It must not be changed.
func (w *World) Get(ref record.Ref) *record.Object {
	if o := w.objects[ref]; o != nil {
		return o.Object
	}
	return nil
}

// List returns the objects of a kind, by name.
func (w *World) List(kind record.Kind) []*record.Object {
	var all []*record.Object
	for _, o := range w.byKind[kind] {
		all = append(all, o.Object)
	}
	slices.SortStableFunc(all, func(a, b *record.Object) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Written returns the metadata and spec of a pod, claim or Service as they were written, secrets included, or nil.
func (w *World) Written(ref record.Ref) runtime.Object {
	if o := w.objects[ref]; o != nil {
		return o.typed
	}
	return nil
}

// Advance moves the clock on, and lets happen what is due on the way.
func (w *World) Advance(to time.Time) {
	for !w.wake.IsZero() && !w.wake.After(to) {
		w.now = later(w.now, w.wake)
		w.settle()
	}
	w.now = later(w.now, to)
}

// settle lets every controller act until none has anything to do at this time.
func (w *World) settle() {
	for before := uint64(0); before != w.version; {
		before, w.wake = w.version, time.Time{}
		for _, claim := range w.byKind[record.KindClaim] {
			w.provision(claim)
		}
		for _, pod := range w.byKind[record.KindPod] {
			w.runPod(pod)
		}
		for _, db := range w.databases {
			w.runDatabase(db)
		}
		for _, service := range w.byKind[record.KindService] {
			w.balance(service)
		}
		for _, quota := range w.byKind[record.KindQuota] {
			w.countUsage(quota)
		}
	}
}

// elapsed starts a timer if it is zero, and reports whether it has run out.
func (w *World) elapsed(timer *time.Time, length time.Duration) bool {
	if timer.IsZero() {
		*timer = w.now.Add(length)
	}
	if w.now.Before(*timer) {
		w.wake = sooner(w.wake, *timer)
		return false
	}
	return true
}

func (w *World) newUID() string {
	w.uids++
	return fmt.Sprintf("uid-%06d", w.uids)
}

func (w *World) nextVersion() string {
	w.version++
	return strconv.FormatUint(w.version, 10)
}

func (w *World) insert(o *object) *object {
	w.objects[o.Ref], w.byKind[o.Kind] = o, append(w.byKind[o.Kind], o)
	return o
}

// commit makes next the current version of a built-in object.
func (w *World) commit(o *object, next record.Object) {
	next.ResourceVersion = w.nextVersion()
	w.publish(o, &next)
}

func (w *World) publish(o *object, next *record.Object) {
	o.Object, w.observations = next, append(w.observations, next)
}

func (w *World) remove(o *object) {
	gone := *o.Object
	gone.Gone = true
	w.commit(o, gone)
	delete(w.objects, o.Ref)
	w.byKind[o.Kind] = slices.DeleteFunc(slices.Clone(w.byKind[o.Kind]), func(other *object) bool { return other == o })
	if m := o.member; m != nil {
		m.db.pods = slices.DeleteFunc(slices.Clone(m.db.pods), func(other *object) bool { return other == o })
	}
	w.note(o, Entry{Kind: Gone})
}

// emit leaves an Event about an object.
func (w *World) emit(about *object, e record.Event) {
	e.About, e.AboutUID, e.First = about.Ref, about.UID, e.Last
	uid := w.newUID()
	event := &record.Object{
		Ref: record.Ref{Kind: record.KindEvent, Namespace: about.Namespace, Name: about.Name + "." + uid},
		UID: uid, ResourceVersion: w.nextVersion(), Created: w.stamp(), Event: &e,
	}
	about.events = append(slices.DeleteFunc(about.events, func(old *record.Object) bool {
		switch {
		case old.Event.Reason != e.Reason || old.Event.Signer != e.Signer:
			return false
		case e.Role != nil:
			return record.CompareReports(event, old) > 0
		}
		return !old.Event.Last.After(e.Last)
	}), event)
	w.observations = append(w.observations, event)
}

// warnOnce leaves a Warning, unless the object has it already.
func (w *World) warnOnce(about *object, reason, message string) {
	if !slices.ContainsFunc(about.events, func(old *record.Object) bool { return old.Event.Reason == reason && old.Event.Message == message }) {
		w.emit(about, record.Event{Reason: reason, Message: message, Last: w.stamp()})
	}
}

func later(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}

// sooner takes zero for never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
