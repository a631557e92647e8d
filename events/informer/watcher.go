package informer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// sinkBackoff paces the calls to a sink that fails.
var sinkBackoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Cap: 5 * time.Second, Steps: math.MaxInt}

// watcher delivers one source to the sink.
type watcher struct {
	source
	informers    *Informers
	informer     cache.SharedIndexInformer
	registration cache.ResourceEventHandlerRegistration

	watchTrouble, sinkTrouble atomic.Pointer[error]

	// initial holds the first list until it is complete.
	initial []*record.Object
	*scope
}

// scope is shared by the watchers of one kind in one namespace, or in all.
type scope struct {
	// mu is locked around every delivery, so that those of one name keep their order. It also guards each watcher's initial.
	mu sync.Mutex
	// unseen holds what the sink knew at the start and no watch has shown.
	unseen map[record.Ref]*record.Object
}

func newScope(namespace string, known []*record.Object) *scope {
	s := &scope{unseen: map[record.Ref]*record.Object{}}
	for _, o := range known {
		if namespace == metav1.NamespaceAll || namespace == o.Namespace {
			s.unseen[o.Ref] = o
		}
	}
	return s
}

// cached is all that an informer's cache keeps of an object.
type cached struct {
	metav1.PartialObjectMetadata
	// object is nil if there is nothing to record.
	object *record.Object
}

func newWatcher(ctx context.Context, informers *Informers, src source, shared *scope) (*watcher, error) {
	w := &watcher{source: src, informers: informers, scope: shared}
	example := kinds.NewTyped(src.Kind)
	if example == nil {
		example = &unstructured.Unstructured{}
	}
	options := cache.SharedIndexInformerOptions{ObjectDescription: src.String()}
	if src.Kind == record.KindEvent {
		options.Indexers = cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc, subjectIndex: indexBySubject}
	}
	w.informer = cache.NewSharedIndexInformerWithOptions(&cache.ListWatch{
		ListWithContextFunc: src.list,
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			stream, err := src.watch(ctx, opts)
			// A server may refuse to stream a list, and the informer then lists instead.
			refusedToStream := opts.SendInitialEvents != nil && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err))
			if !refusedToStream {
				w.noteWatch(ctx, err)
			}
			return stream, err
		},
	}, example, options)
	if err := w.informer.SetTransform(w.transform); err != nil {
		return nil, err
	}
	err := w.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, err error) { w.noteWatch(ctx, err) })
	if err != nil {
		return nil, err
	}
	w.registration, err = w.informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, initial bool) { w.added(ctx, recordOf(obj), initial) },
		UpdateFunc: func(old, obj any) { w.updated(ctx, recordOf(old), recordOf(obj)) },
		DeleteFunc: func(obj any) { w.deleted(ctx, obj) },
	})
	return w, err
}

func (w *watcher) noteWatch(ctx context.Context, err error) {
	switch lasting := apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err); {
	case err == nil:
		if w.watchTrouble.Swap(nil) != nil {
			w.informers.logger.Info("watching again", "resource", w.String())
		}
	case ctx.Err() != nil, apierrors.IsResourceExpired(err), apierrors.IsGone(err):
	case !w.informers.started.Load() && lasting:
		w.informers.cancel(w.explain(err))
	default:
		if w.watchTrouble.Swap(new(w.explain(err))) == nil {
			w.informers.logger.Warn("a watch failed; retrying", "resource", w.String(), "error", err)
		}
	}
}

// transform may be given its own result again.
func (w *watcher) transform(obj any) (any, error) {
	full, ok := obj.(runtime.Object)
	if _, done := obj.(*cached); done || !ok {
		return obj, nil
	}
	m, err := meta.Accessor(full)
	if err != nil {
		return nil, err
	}
	c := &cached{}
	c.Namespace, c.Name, c.UID, c.ResourceVersion = m.GetNamespace(), m.GetName(), m.GetUID(), m.GetResourceVersion()
	// An error here would stop the whole list, so one odd object is only reported.
	if o, err := w.informers.converter.Object(full); err != nil {
		w.reportUnrecordable(c.Namespace, c.Name, err)
	} else if w.keeps(full, o) {
		c.object = o
	}
	return c, nil
}

func (w *watcher) reportUnrecordable(namespace, name string, err error) {
	w.informers.logger.Error("an object cannot be recorded", "kind", w.Kind, "namespace", namespace, "name", name, "error", err)
}

func recordOf(obj any) *record.Object {
	if c, ok := obj.(*cached); ok {
		return c.object
	}
	return nil
}

func (w *watcher) added(ctx context.Context, o *record.Object, initial bool) {
	if !initial {
		w.updated(ctx, nil, o)
	} else if o != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.initial = append(w.initial, o)
	}
}

func (w *watcher) updated(ctx context.Context, old, o *record.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flushInitial(ctx)
	if o == nil {
		return
	}
	if old != nil && old.UID != o.UID {
		w.deliverGone(ctx, *old, "")
	}
	w.deliverLive(ctx, o)
}

func (w *watcher) deleted(ctx context.Context, obj any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flushInitial(ctx)
	if missed, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		if o := recordOf(missed.Obj); o != nil {
			w.deliverGone(ctx, *o, "")
		}
	} else if o := recordOf(obj); o != nil {
		w.deliverGone(ctx, *o, o.ResourceVersion)
	}
}

func (w *watcher) deliverLive(ctx context.Context, o *record.Object) {
	if known := w.unseen[o.Ref]; known != nil {
		delete(w.unseen, o.Ref)
		if known.UID != o.UID {
			w.deliverGone(ctx, identity(known), "")
		}
	}
	if w.Kind == record.KindEvent {
		w.deliverEvent(ctx, o)
		return
	}
	w.observe(ctx, *o)
	if w.informers.subjects.add(o) {
		w.informers.deliverEarlyEvents(ctx, o)
	}
}

// deliverGone takes the version of the deletion, or "" if that is not known.
func (w *watcher) deliverGone(ctx context.Context, last record.Object, resourceVersion string) {
	if w.Kind == record.KindEvent {
		return
	}
	last.Gone, last.ResourceVersion = true, resourceVersion
	w.observe(ctx, last)
	w.informers.converter.Deleted(last.Ref, last.UID)
	w.informers.subjects.remove(last.Ref)
}

// observe gives the sink a copy, so that it cannot change the cached one's own fields.
func (w *watcher) observe(ctx context.Context, o record.Object) {
	for backoff := sinkBackoff; ctx.Err() == nil; {
		err := w.informers.sink.Observe(ctx, new(o))
		if err == nil || ctx.Err() != nil {
			w.sinkTrouble.Store(nil)
			return
		}
		err = fmt.Errorf("record %s: %w", o.Ref, err)
		if !w.informers.started.Load() {
			w.informers.cancel(err)
			return
		}
		if w.sinkTrouble.Swap(&err) == nil {
			w.informers.logger.Warn("an observation was not recorded; retrying", "namespace", o.Namespace, "error", err)
		}
		select {
		case <-time.After(backoff.Step()):
		case <-ctx.Done():
		}
	}
}

// catchUp delivers the first list.
func (w *watcher) catchUp(ctx context.Context) error {
	synced := func(context.Context) (bool, error) { return w.registration.HasSynced(), nil }
	if wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, synced) != nil {
		return context.Cause(ctx)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flushInitial(ctx)
	return context.Cause(ctx)
}

// deliverMissed delivers the deletions that the first lists reveal, once every watcher of the scope has caught up.
func (w *watcher) deliverMissed(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, known := range slices.SortedFunc(maps.Values(w.unseen), byAge) {
		if err := w.confirm(ctx, known); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	w.unseen = nil
	return context.Cause(ctx)
}

// flushInitial delivers the first list oldest first, so that ops which were
// created while nobody watched queue in the order in which they were asked for.
func (w *watcher) flushInitial(ctx context.Context) {
	slices.SortFunc(w.initial, byAge)
	for _, o := range w.initial {
		w.deliverLive(ctx, o)
	}
	w.initial = nil
}

// byAge breaks ties within a second by version, a decimal number.
func byAge(a, b *record.Object) int {
	return cmp.Or(
		a.Created.Compare(b.Created),
		cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)),
		cmp.Compare(a.ResourceVersion, b.ResourceVersion),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name),
	)
}

// confirm reads an object that the list lacks: it may only have lost its label.
func (w *watcher) confirm(ctx context.Context, known *record.Object) error {
	obj, err := w.get(ctx, known.Ref)
	if apierrors.IsNotFound(err) {
		w.deliverGone(ctx, identity(known), "")
		return nil
	}
	if err != nil {
		return fmt.Errorf("check whether %s still exists: %w", known.Ref, err)
	}
	live, err := w.informers.converter.Object(obj)
	switch {
	case err != nil:
		w.reportUnrecordable(known.Namespace, known.Name, err)
	case live.UID == known.UID:
		w.deliverLive(ctx, live)
	default:
		// The watch delivers its successor, if that is one of ours.
		w.deliverGone(ctx, identity(known), "")
	}
	return nil
}

func identity(o *record.Object) record.Object {
	return record.Object{Ref: o.Ref, UID: o.UID, Cluster: o.Cluster}
}
