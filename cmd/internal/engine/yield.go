package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// errModeChanged ends a term, since one epoch has one mode.
var errModeChanged = errors.New("the engine is changing its mode")

// rival is what an engine in operate mode knows of KubeBlocks' own ops
// controller. While that is on, the engine only observes.
type rival struct {
	mu       sync.Mutex
	managers kubeblocks.Managers
	// wrote names an op that it wrote while we operated. Silence does not show
	// that it has gone, so only a change of the manager's pods clears this.
	wrote string
	// flipped ends the current term.
	flipped func()
}

// cause says why the engine must not act, or is empty.
func (r *rival) cause() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.causeLocked()
}

func (r *rival) causeLocked() string {
	switch {
	case len(r.managers.On) > 0:
		return fmt.Sprintf("KubeBlocks' ops controller is on in the pod %s; %s, and opslog operates once that pod is gone", r.managers.On[0], kubeblocks.SwitchOff)
	case r.wrote != "":
		return fmt.Sprintf("KubeBlocks' ops controller wrote the op %s; run its manager with --operations=false, then restart opslog", r.wrote)
	}
	return ""
}

func (r *rival) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	yielded := r.causeLocked() != ""
	if change(); yielded != (r.causeLocked() != "") && r.flipped != nil {
		r.flipped()
	}
}

func (r *rival) sawPods(now kubeblocks.Managers) {
	r.update(func() {
		if !slices.Equal(now.On, r.managers.On) || !slices.Equal(now.Off, r.managers.Off) {
			r.wrote = ""
		}
		r.managers = now
	})
}

// watchManagers returns once the manager's pods are known, and follows them until ctx ends.
func (e *engine) watchManagers(ctx context.Context) error {
	if e.Mode != record.ModeOperate {
		return nil
	}
	client, err := corev1client.NewForConfig(e.Kube)
	if err != nil {
		return err
	}
	probe, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	switch _, err := kubeblocks.Find(probe, client); {
	case apierrors.IsForbidden(err):
		e.Logger.Warn("KubeBlocks' manager cannot be looked for, so its ops controller will be noticed only when it writes an op", "error", err)
		return nil
	case err != nil:
		return fmt.Errorf("look for KubeBlocks' manager: %w", err)
	}
	kubeblocks.Watch(ctx, client, e.rival.sawPods)
	return ctx.Err()
}

// currentMode is the mode that is safe now. Unlike a term's, it is known between terms and in a standby.
func (e *engine) currentMode() record.Mode {
	if e.rival.cause() != "" {
		return record.ModeObserve
	}
	return e.Mode
}

// settleMode returns the epoch in the mode that is safe now, and has the term end once that changes.
func (t *term) settleMode(epoch record.Epoch) record.Epoch {
	t.rival.mu.Lock()
	defer t.rival.mu.Unlock()
	t.rival.flipped = func() {
		t.closeQueues()
		t.end(errModeChanged)
	}
	if cause := t.rival.causeLocked(); cause != "" {
		// Every namespace's bundles hold the epoch, so it names no op or pod.
		epoch.Mode, epoch.Yielded = record.ModeObserve, "KubeBlocks' ops controller is on"
		t.Logger.Error("only observing, though asked to operate", "cause", cause)
	}
	t.settled.Store(&epoch)
	return epoch
}

func (t *term) mode() record.Mode { return t.settled.Load().Mode }

// yielded says why this term only observes, or would if it were the writer.
func (t *term) yielded() string {
	epoch := t.settled.Load()
	switch {
	case epoch == nil:
		return t.rival.cause()
	case epoch.Yielded == "":
		return ""
	}
	return cmp.Or(t.rival.cause(), epoch.Yielded)
}

// noticeStockWrites looks at records before they are folded, so that no decision draws on the one that gives
// the controller away. What it wrote before the engine caught up is an ordinary hand-over.
func (t *term) noticeStockWrites(records []*record.Record) error {
	if t.mode() != record.ModeOperate || t.informers.Load() == nil {
		return nil
	}
	for _, r := range records {
		op := r.Object()
		// An op that is restored from a backup may bring older marks along.
		if op == nil || op.Gone || op.StockWrote.IsZero() || op.StockWrote.Before(op.Created) {
			continue
		}
		if err := t.store.Read(func(tx *store.Tx) error {
			if row, known := tx.Object(op.Ref); known && row.UID == op.UID {
				if before, err := tx.Record(row.Seq); err != nil || !projector.Supersedes(op, row) || !op.StockWrote.After(before.Object().StockWrote) {
					return err
				}
			}
			t.rival.update(func() { t.rival.wrote = op.Namespace + "/" + op.Name })
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
