package informer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/events/record"
)

// catchUp delivers the first list, and then the deletions that it reveals.
func (w *watcher) catchUp(ctx context.Context) error {
	synced := func(context.Context) (bool, error) { return w.registration.HasSynced(), nil }
	if wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, synced) != nil {
		return context.Cause(ctx)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flushInitial(ctx)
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
	live, err := w.set.converter.Object(obj)
	switch {
	case err != nil:
		w.set.logger.Error("an object cannot be recorded", "kind", w.Kind, "namespace", known.Namespace, "name", known.Name, "error", err)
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
