package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// errModeChanged ends a term, since one epoch has one mode.
var errModeChanged = errors.New("the engine is changing its mode")

// conflictingController is what an engine in operate mode knows of KubeBlocks' own
// ops controller. While that is on, the engine only observes.
type conflictingController struct {
	mu       sync.Mutex
	managers kubeblocks.Managers
	// wrote names an op that it wrote while we operated. Silence does not show
	// that it has gone, so only a change of the manager's pods clears this.
	wrote string
	// flipped ends the current term.
	flipped func()
}

// cause says why the engine must not act, or is empty.
func (c *conflictingController) cause() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.causeLocked()
}

func (c *conflictingController) causeLocked() string {
	switch {
	case len(c.managers.On) > 0:
		return fmt.Sprintf("KubeBlocks' ops controller is on in the pod %s; %s, and opslog operates once that pod is gone",
			c.managers.On[0], kubeblocks.SwitchOff)
	case c.wrote != "":
		return "KubeBlocks' ops controller wrote the op " + c.wrote + "; run its manager with --operations=false, then restart opslog"
	}
	return ""
}

func (c *conflictingController) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	yielded := c.causeLocked() != ""
	if change(); yielded != (c.causeLocked() != "") && c.flipped != nil {
		c.flipped()
	}
}

func (c *conflictingController) sawPods(now kubeblocks.Managers) {
	c.update(func() {
		if !slices.Equal(now.On, c.managers.On) || !slices.Equal(now.Off, c.managers.Off) {
			c.wrote = ""
		}
		c.managers = now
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
	probe, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	switch _, err := kubeblocks.Find(probe, client); {
	case apierrors.IsForbidden(err):
		e.Logger.Warn("KubeBlocks' manager cannot be looked for, so its ops controller will be noticed only when it writes an op",
			"error", err)
		return nil
	case err != nil:
		return fmt.Errorf("look for KubeBlocks' manager: %w", err)
	}
	kubeblocks.Watch(ctx, client, e.conflict.sawPods)
	return ctx.Err()
}

// currentMode is the mode that is safe now. Unlike a term's, it is known between terms and in a standby.
func (e *engine) currentMode() record.Mode {
	if e.conflict.cause() != "" {
		return record.ModeObserve
	}
	return e.Mode
}

// settleMode returns the epoch in the mode that is safe now, and has the term end once that changes.
func (t *term) settleMode(epoch record.Epoch) record.Epoch {
	t.conflict.mu.Lock()
	defer t.conflict.mu.Unlock()
	t.conflict.flipped = func() {
		t.closeQueues()
		t.end(errModeChanged)
	}
	if cause := t.conflict.causeLocked(); cause != "" {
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
		return t.conflict.cause()
	case epoch.Yielded == "":
		return ""
	}
	return cmp.Or(t.conflict.cause(), epoch.Yielded)
}

// noticeKubeBlocksWrites looks at records before they are folded, so that no decision draws on the one that gives
// the controller away. What it wrote before the engine caught up is an ordinary hand-over.
func (t *term) noticeKubeBlocksWrites(records []*record.Record) error {
	if t.mode() != record.ModeOperate || t.informers.Load() == nil {
		return nil
	}
	for _, r := range records {
		op := r.Object()
		// An op that is restored from a backup may bring older marks along.
		if op == nil || op.Gone || op.StockWrote.IsZero() || op.StockWrote.Before(op.Created) {
			continue
		}
		news, err := store.Get(t.store, func(tx *store.Tx) (bool, error) { return newlyWritten(tx, op) })
		if err != nil {
			return err
		}
		if news {
			t.conflict.update(func() { t.conflict.wrote = op.Namespace + "/" + op.Name })
		}
	}
	return nil
}

// newlyWritten reports whether KubeBlocks has written an op since the views last saw it.
func newlyWritten(tx *store.Tx, op *record.Object) (bool, error) {
	row, known := tx.Object(op.Ref)
	if !known || row.UID != op.UID {
		return true, nil
	}
	before, err := tx.Record(row.Seq)
	return err == nil && projector.Supersedes(op, row) && op.StockWrote.After(before.Object().StockWrote), err
}

const (
	releasePeriod = 2 * time.Second
	// publishPeriod is how often a CRD that has only just been installed is asked for its schema.
	publishPeriod = 100 * time.Millisecond
)

// watchRelease returns once KubeBlocks is known to be of a release that operate mode can work
// beside. If KubeBlocks is later upgraded to one that it cannot, it ends the term.
func (t *term) watchRelease(ctx context.Context) error {
	if t.mode() != record.ModeOperate {
		return nil
	}
	client, err := discovery.NewDiscoveryClientForConfig(unthrottled(t.Kube))
	if err != nil {
		return err
	}
	schema := &kubeblocks.SchemaCheck{Client: client}
	check := func(ctx context.Context) error {
		err := cmp.Or(t.conflict.checkRelease(), schema.Run(ctx))
		if errors.Is(err, kubeblocks.ErrUnknownRelease) {
			return fmt.Errorf("operate mode cannot run: %w; use --mode observe, with KubeBlocks' ops controller on", err)
		}
		return err
	}
	unanswered := wait.PollUntilContextTimeout(ctx, publishPeriod, establishTimeout, true, func(ctx context.Context) (bool, error) {
		err = check(ctx)
		return err == nil || errors.Is(err, kubeblocks.ErrUnknownRelease), nil
	})
	if unanswered != nil {
		return fmt.Errorf("cannot tell which release of KubeBlocks is installed: %w", cmp.Or(err, unanswered))
	}
	if err != nil {
		return err
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := check(ctx); errors.Is(err, kubeblocks.ErrUnknownRelease) {
			t.closeQueues()
			t.end(err)
		}
	}, releasePeriod)
	return nil
}

func (c *conflictingController) checkRelease() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.managers.CheckRelease()
}
