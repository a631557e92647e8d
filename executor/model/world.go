// Package model is a pure, deterministic model of Kubernetes and of the
// databases on it, and a driver that runs the real engine against it on a
// virtual clock. Dry runs use it as it is, and all goes well in it. Through its
// Hooks, test/model adds faults, users and a journal.
//
// A World plays API server, scheduler, kubelet, provisioner, load balancer and
// database. It keeps pods, claims and Services as the log summarizes them, so it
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
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
)

const (
	// defaultClass is the storage class of a claim that names none.
	defaultClass = "standard"
	// ProbeDelay runs from a change of role to its report.
	ProbeDelay = time.Second
	// providerDelay is what a resize or an address takes.
	providerDelay = 3 * time.Second
)

// Options shape a World.
type Options struct {
	Start time.Time
	// Converter puts digests in place of secrets, as the informers do. With none, values are recorded as they are.
	Converter *convert.Converter
	// PodStart runs from scheduled to Ready (default 5 s), and PodStop from deleted to gone (2 s).
	PodStart, PodStop time.Duration
}

// World is one Kubernetes cluster.
type World struct {
	Options
	Hooks
	now time.Time
	// wake is when something next happens of itself, or zero.
	wake    time.Time
	version uint64
	uids    int
	// summary converts the kinds that hold no secret, also when there is no Converter.
	summary *convert.Converter

	objects map[record.Ref]*object
	// byKind is in order of creation. Its slices are replaced on removal, so they can be ranged over meanwhile.
	byKind    map[record.Kind][]*object
	databases []*database
	// lastEvents holds when each worker last left an Event.
	lastEvents map[record.Ref]time.Time
	// seeded says that the World was filled from a view, and so has digests for values.
	seeded bool
	// observations are what a watch has yet to deliver.
	observations []*record.Object
}

// object is the API server's copy of one object.
type object struct {
	// Object is the current version. It is shared, and replaced on every change.
	*record.Object
	// content is the manifest of a custom resource, and typed that of a built-in object, as written.
	content map[string]any
	typed   runtime.Object
	member  *member
	// elsewhere is what a quota counts of pods that the World does not hold.
	elsewhere corev1.ResourceList
	// parameters are the overrides that a Secret holds, or that a ConfigMap was rendered with.
	parameters map[string]string
	// warned says that a claim has its Warning about a missing class.
	warned bool
	// due is when the work that a provider has begun on it ends, or zero.
	due time.Time
}

// New returns an empty World.
func New(o Options) *World {
	o.PodStart, o.PodStop = cmp.Or(o.PodStart, 5*time.Second), cmp.Or(o.PodStop, 2*time.Second)
	return &World{
		Options: o, now: o.Start.UTC().Round(0), summary: cmp.Or(o.Converter, convert.New(nil)),
		objects: map[record.Ref]*object{}, byKind: map[record.Kind][]*object{}, lastEvents: map[record.Ref]time.Time{},
	}
}

// AddClass adds a storage class.
func (w *World) AddClass(name string, expandable bool) {
	w.Set(record.Object{Ref: clusterScoped(record.KindStorageClass, name), StorageClass: &record.StorageClass{Expandable: expandable}})
}

// Set stores a summary as it is given, or removes it if it is Gone. Nothing admits it.
func (w *World) Set(next record.Object) {
	switch o := w.objects[next.Ref]; {
	case o == nil:
		next.UID, next.Created = w.newUID(), w.stamp()
		w.commit(w.insert(&object{Object: &next}), next)
	case next.Gone:
		w.remove(o)
	default:
		w.commit(o, next)
	}
}

func clusterScoped(kind record.Kind, name string) record.Ref {
	return record.Ref{Kind: kind, Name: name}
}

// sibling names an object in the namespace of o.
func sibling(o *object, kind record.Kind, name string) record.Ref {
	return record.Ref{Kind: kind, Namespace: o.Namespace, Name: name}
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

// Stored returns a custom resource, or else a built-in object, as it was written, secrets included.
func (w *World) Stored(ref record.Ref) (map[string]any, runtime.Object) {
	if o := w.objects[ref]; o != nil {
		return o.content, o.typed
	}
	return nil, nil
}

// TakeObservations returns the versions and Events that have come since the last call.
func (w *World) TakeObservations() (news []*record.Object) {
	news, w.observations = w.observations, nil
	return news
}

// Advance moves the clock on, and lets happen what is due on the way.
func (w *World) Advance(to time.Time) {
	for !w.wake.IsZero() && !w.wake.After(to) {
		w.now = later(w.now, w.wake)
		w.Settle()
	}
	w.now = later(w.now, to)
}

// Settle lets every controller act until none has anything to do at this time.
func (w *World) Settle() {
	for before := uint64(0); before != w.version; {
		before, w.wake = w.version, time.Time{}
		for _, volume := range w.byKind[record.KindVolume] {
			w.bindVolume(volume)
		}
		for _, claim := range w.byKind[record.KindClaim] {
			w.provision(claim)
		}
		if w.Controllers != nil {
			w.Controllers()
		}
		for _, pod := range w.byKind[record.KindPod] {
			w.runPod(pod)
		}
		w.runWorkers()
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

// Elapsed starts a timer if it is zero, and reports whether it has run out.
func (w *World) Elapsed(timer *time.Time, length time.Duration) bool {
	if timer.IsZero() {
		*timer = w.now.Add(length)
	}
	if w.now.Before(*timer) {
		w.wake = Sooner(w.wake, *timer)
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
	kind := listedAs(o.Object)
	w.objects[o.Ref], w.byKind[kind] = o, append(w.byKind[kind], o)
	return o
}

// commit makes next the current version of a built-in object.
func (w *World) commit(o *object, next record.Object) {
	next.ResourceVersion = w.nextVersion()
	w.publish(o, &next)
}

func (w *World) publish(o *object, next *record.Object) {
	before := o.Object
	o.Object, w.observations = next, append(w.observations, next)
	if w.Changed != nil {
		w.Changed(before, next)
	}
}

func (w *World) remove(o *object) {
	gone := *o.Object
	gone.Gone = true
	w.commit(o, gone)
	delete(w.objects, o.Ref)
	kind := listedAs(o.Object)
	w.byKind[kind] = slices.DeleteFunc(slices.Clone(w.byKind[kind]), func(other *object) bool { return other == o })
	if m := o.member; m != nil {
		m.db.pods = slices.DeleteFunc(slices.Clone(m.db.pods), func(other *object) bool { return other == o })
	}
}

// Emit leaves an Event about an object.
func (w *World) Emit(about *record.Object, e record.Event) {
	e.About, e.AboutUID, e.First = about.Ref, about.UID, e.Last
	uid := w.newUID()
	w.commit(&object{}, record.Object{
		Ref: record.Ref{Kind: record.KindEvent, Namespace: about.Namespace, Name: about.Name + "." + uid},
		UID: uid, Created: w.stamp(), Event: &e,
	})
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// Sooner returns the earlier time, and takes zero for never.
func Sooner(a, b time.Time) time.Time {
	if earlier := !b.IsZero() && b.Before(a); earlier || a.IsZero() {
		return b
	}
	return a
}
