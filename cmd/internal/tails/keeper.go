package tails

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
)

const (
	// A Cluster's containers are read so often, however many of them fail.
	readEvery = time.Minute
	readBurst = 10
	// A read that failed, and that of a wait that lasts, is repeated after a pause that doubles.
	firstPause = 2 * time.Second
	maxPause   = 10 * time.Minute
)

// Keeper reads the logs that a Cluster's trouble calls for, and keeps them until they expire.
type Keeper struct {
	reader *Reader
	keep   time.Duration
	logger *slog.Logger

	mu       sync.Mutex
	shelf    shelf
	clusters map[record.Key]*progress
	// queue is that of the latest Run, or nil.
	queue workqueue.TypedDelayingInterface[record.Key]
}

// progress is what has been read for one Cluster.
type progress struct {
	budget *rate.Limiter
	// attempts is keyed by series.
	attempts map[string]attempt
}

// An attempt is the latest for a want.
type attempt struct {
	// of is the want's time, which tells a container's next failure from this one.
	of time.Time
	// again is zero if there is no need to try again.
	again time.Time
	pause time.Duration
	note  string
}

// NewKeeper returns a Keeper that holds each tail for keep.
func NewKeeper(reader *Reader, keep time.Duration, logger *slog.Logger) *Keeper {
	return &Keeper{reader: reader, keep: keep, logger: logger, shelf: shelf{}, clusters: map[record.Key]*progress{}}
}

// Of returns what is kept for a Cluster.
func (k *Keeper) Of(cluster record.Key) Kept {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.shelf.expire(cluster, time.Now())
	kept := Kept{Tails: slices.Clone(k.shelf[cluster])}
	if p := k.clusters[cluster]; p != nil {
		for _, a := range p.attempts {
			if a.note != "" {
				kept.Notes = append(kept.Notes, a.note)
			}
		}
	}
	return kept
}

// Notice takes note of records that have been folded, and of the Clusters whose views they touched. It never waits for a read.
func (k *Keeper) Notice(records []*record.Record, touched []record.Key) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.queue == nil {
		return
	}
	for _, r := range records {
		o := r.Object()
		switch {
		case r.Decision != nil && k.clusters[r.Key()].busy(), r.Decision != nil && mayWant(r.Decision):
			k.queue.Add(r.Key())
		case o == nil || o.Pod == nil:
		case o.Cluster != "" && k.clusters[o.Key()].busy(), o.Cluster != "" && len(failures(o))+len(unready(o, time.Time{})) > 0:
			k.queue.Add(o.Key())
		// A Job's pod need not name its Cluster.
		case len(failures(o)) > 0:
			for _, cluster := range touched {
				k.queue.Add(cluster)
			}
		}
	}
}

func (p *progress) busy() bool { return p != nil && len(p.attempts) > 0 }

func mayWant(d *record.Decision) bool {
	logged := func(w record.Wait) bool { return concernsManager(w) || notReady(w) }
	ofOp := func(op record.OpState) bool { return slices.ContainsFunc(op.Waits, logged) }
	return slices.ContainsFunc(d.Memory.Waits, logged) || slices.ContainsFunc(d.Ops, ofOp)
}

// Run reads logs for the namespaces that are watched, until ctx ends.
func (k *Keeper) Run(ctx context.Context, views *store.Store, watches func(namespace string) bool) {
	queue := workqueue.NewTypedDelayingQueue[record.Key]()
	k.mu.Lock()
	k.queue = queue
	k.mu.Unlock()
	defer context.AfterFunc(ctx, queue.ShutDown)()
	// Views that cannot be read end the engine's term, and with it ctx.
	clusters, _ := store.Get(views, func(tx *store.Tx) ([]record.Key, error) { return tx.Clusters(""), nil })
	for _, cluster := range clusters {
		queue.Add(cluster)
	}
	var running sync.WaitGroup
	for range readsAtOnce {
		running.Go(func() {
			for cluster, closed := queue.Get(); !closed && ctx.Err() == nil; cluster, closed = queue.Get() {
				if watches(cluster.Namespace) {
					if wake := k.serve(ctx, cluster, wantsOf(views, cluster), time.Now()); !wake.IsZero() {
						queue.AddAfter(cluster, time.Until(wake))
					}
				}
				queue.Done(cluster)
			}
		})
	}
	wait.Until(func() { k.sweep(time.Now()) }, time.Minute, ctx.Done())
	queue.ShutDown()
	running.Wait()
}

// wantsOf returns none if the view cannot be read, which the Cluster's own turn reports.
func wantsOf(views *store.Store, cluster record.Key) []want {
	wants, _ := store.Get(views, func(tx *store.Tx) ([]want, error) {
		v, err := tx.View(cluster)
		if err != nil {
			return nil, err
		}
		objects, err := replay.Objects(v, tx.Record)
		waits := slices.Clone(v.Memory.Waits)
		for _, op := range v.Ops {
			if op.State != nil {
				waits = append(waits, op.State.Waits...)
			}
		}
		// Beside no KubeBlocks there is no manager.
		if v.Epoch.Mode == record.ModeStandalone {
			waits = slices.DeleteFunc(waits, concernsManager)
		}
		return wanted(objects, waits), err
	})
	return wants
}

// serve makes one read, so that a Cluster with many failures keeps no other waiting. It returns when to be called again, or zero.
func (k *Keeper) serve(ctx context.Context, cluster record.Key, wants []want, now time.Time) time.Time {
	k.mu.Lock()
	p := k.clusters[cluster]
	if p == nil {
		p = &progress{budget: rate.NewLimiter(rate.Every(readEvery), readBurst)}
		k.clusters[cluster] = p
	}
	w, wake := p.next(slices.DeleteFunc(wants, func(w want) bool { return k.expired(w, now) }), now)
	k.mu.Unlock()
	if w == nil {
		return wake
	}
	tail, err := k.reader.read(ctx, *w)
	k.mu.Lock()
	defer k.mu.Unlock()
	attempts := p.attempts
	a := attempt{of: w.at, pause: min(max(2*attempts[w.series()].pause, firstPause), maxPause)}
	if w.grows() {
		a.pause = max(a.pause, managerPeriod)
	}
	a.again = now.Add(a.pause)
	switch movedOn := errors.Is(err, errOtherRun) || ctx.Err() != nil; {
	case movedOn:
	case err != nil:
		if a.note = k.reader.note(*w, "The engine", err); a.note != attempts[w.series()].note {
			k.logger.Warn("a log cannot be read", "cluster", cluster.String(), "object", w.object.String(), "error", err)
		}
		if apierrors.IsForbidden(err) {
			a.again = now.Add(max(a.pause, readEvery))
		}
	case !w.grows():
		a.again, a.pause = time.Time{}, 0
	}
	attempts[w.series()] = a
	if len(tail.Lines) > 0 {
		// A node's clock may be ahead, or it may have given no time.
		if tail.Time.IsZero() || tail.Time.After(now) {
			tail.Time = now.UTC()
		}
		tail.Expires = tail.Time.Add(k.keep)
		k.shelf.put(cluster, tail)
	}
	return now
}

// expired reports whether a container failed so long ago that its tail would no longer be kept.
func (k *Keeper) expired(w want, now time.Time) bool {
	return !w.grows() && !w.at.IsZero() && now.Sub(w.at) >= k.keep
}

// next returns a want that is due, or else the time at which one will be. It forgets the attempts for any others.
func (p *progress) next(wants []want, now time.Time) (_ *want, wake time.Time) {
	before := p.attempts
	p.attempts = map[string]attempt{}
	var untried, tried []want
	for _, w := range wants {
		if a, found := before[w.series()]; found {
			p.attempts[w.series()], tried = a, append(tried, w)
		} else {
			untried = append(untried, w)
		}
	}
	// One that keeps failing must not use up the budget before another has been read at all.
	for _, w := range slices.Concat(untried, tried) {
		due := w.due()
		if a, found := p.attempts[w.series()]; found && a.of.Equal(w.at) {
			if due = a.again; due.IsZero() {
				continue
			}
		}
		if !due.After(now) {
			// The manager's log is read for all Clusters at once, and has a limit of its own.
			if w.ofManager() || p.budget.AllowN(now, 1) {
				return &w, now
			}
			due = now.Add(readEvery)
		}
		if wake.IsZero() || due.Before(wake) {
			wake = due
		}
	}
	return nil, wake
}

// sweep frees what has expired, and forgets the Clusters that are well.
func (k *Keeper) sweep(now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for cluster := range k.shelf {
		k.shelf.expire(cluster, now)
	}
	for cluster, p := range k.clusters {
		if !p.busy() && p.budget.TokensAt(now) >= readBurst {
			delete(k.clusters, cluster)
		}
	}
}
