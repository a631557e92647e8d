package informer

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/opslog/opslog/events/record"
)

// reporter is the name under which the engine writes Events.
const reporter = "opslog"

// ownOpEvent reports whether obj only repeats what a decision already says.
func ownOpEvent(obj runtime.Object) bool {
	event, ok := obj.(*corev1.Event)
	if !ok || record.KindOf(event.InvolvedObject.APIVersion, event.InvolvedObject.Kind) != record.KindOpsRequest {
		return false
	}
	return event.ReportingController == reporter || event.Source.Component == reporter
}

// subjects holds the live objects whose Events are kept: those of a Cluster, of an op or of a task.
// An Event has no labels, so only its object can say whose it is.
type subjects struct {
	mu   sync.RWMutex
	live map[record.Ref]subject
}

type subject struct {
	uid string
	// after is the Cluster that must be seen first, so that its secrets can be scrubbed. It may be zero.
	after record.Ref
}

// add reports whether o has just become a subject.
func (s *subjects) add(o *record.Object) bool {
	next := subject{uid: o.UID}
	switch {
	// These can outlive their Cluster, or come before it.
	case o.Kind == record.KindOpsRequest, o.Kind.Task(), o.WorksForTask():
	case o.Cluster != "":
		next.after = record.Ref{Kind: record.KindCluster, Namespace: o.Namespace, Name: o.Cluster}
	default:
		s.remove(o.Ref)
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before, known := s.live[o.Ref]
	s.live[o.Ref] = next
	return !known || before != next
}

func (s *subjects) remove(ref record.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.live, ref)
}

// of returns the subject of an Event, if the Event is one to keep.
func (s *subjects) of(event *record.Object) (subject, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	about, found := s.live[subjectOf(event)]
	_, clusterSeen := s.live[about.after]
	ready := clusterSeen || about.after == record.Ref{}
	same := event.Event.AboutUID == about.uid || event.Event.AboutUID == ""
	return about, found && ready && same
}

func subjectOf(event *record.Object) record.Ref {
	return record.Ref{Kind: event.Event.About.Kind, Namespace: event.Namespace, Name: event.Event.About.Name}
}

// subjectIndex finds the cached Events about an object.
const subjectIndex = "subject"

func subjectKey(ref record.Ref) string { return ref.Namespace + "/" + ref.String() }

func indexBySubject(obj any) ([]string, error) {
	if event := recordOf(obj); event != nil {
		return []string{subjectKey(subjectOf(event))}, nil
	}
	return nil, nil
}

// deliverEvent passes on an Event whose object is known. Any other stays in the cache, in case its object is only late.
func (w *watcher) deliverEvent(ctx context.Context, o *record.Object) {
	if _, keep := w.informers.subjects.of(o); !keep {
		return
	}
	// It may have been converted before the secrets of its Cluster or its op were known.
	scrubbed, event := *o, *o.Event
	event.Message = w.informers.converter.Scrub(event.Message)
	scrubbed.Event = &event
	w.observe(ctx, scrubbed)
}

// deliverEarlyEvents passes on the Events that were seen before an object, or before the Cluster that theirs belongs to.
// A sidecar reports a role only when it changes, so none may be dropped.
func (inf *Informers) deliverEarlyEvents(ctx context.Context, late *record.Object) {
	index, key := subjectIndex, subjectKey(late.Ref)
	if late.Kind == record.KindCluster {
		index, key = cache.NamespaceIndex, late.Namespace
	}
	for _, w := range inf.watchers {
		if w.Kind != record.KindEvent {
			continue
		}
		w.mu.Lock()
		// The index is always there, so this cannot fail.
		objs, _ := w.informer.GetIndexer().ByIndex(index, key)
		var early []*record.Object
		for _, obj := range objs {
			o := recordOf(obj)
			if o == nil {
				continue
			}
			if about, _ := inf.subjects.of(o); subjectOf(o) == late.Ref || about.after == late.Ref {
				early = append(early, o)
			}
		}
		slices.SortFunc(early, byAge)
		for _, o := range early {
			w.deliverEvent(ctx, o)
		}
		w.mu.Unlock()
	}
}
