package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/cmd/internal/kube/kubelease"
	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/events/informer"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/projector/intake"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
)

// drainTimeout is how long steps under way may take to finish and be recorded.
const drainTimeout = 5 * time.Second

// informerLag is how far a watch may be behind on a busy machine. It is below drainTimeout.
const informerLag = 3 * time.Second

var errCatchingUp = errors.New("the engine is catching up with Kubernetes")

// term is one opening of the views: first as a standby, and then as the log's writer.
type term struct {
	*engine
	// settled is the term's epoch, once it has one.
	settled   atomic.Pointer[record.Epoch]
	store     *store.Store
	appender  *log.Appender
	informers atomic.Pointer[informer.Informers]
	// decisions and statuses hold the Clusters that the executor and the status writer should look at.
	decisions, statuses *executor.Queue
	end                 context.CancelCauseFunc

	// active is set once lease and appender are. Until then, waiting says why the engine is not ready.
	active  atomic.Bool
	waiting atomic.Pointer[error]
	lease   *log.Lease
	// claim holds the Kubernetes Leases of a term that acts.
	claim   atomic.Pointer[kubelease.Claim]
	serving bool
	// stalledSince is when stalled first found the term so, or nil.
	stalledSince atomic.Pointer[time.Time]
	// following is the engine that this one stands by for.
	following string
}

// runTerm returns why the term ended.
func (e *engine) runTerm(ctx context.Context) error {
	views, err := pebble.Open(e.ViewsDir())
	if err != nil {
		return err
	}
	defer views.Close()
	t := &term{engine: e, store: views, decisions: executor.NewQueue(), statuses: executor.NewQueue()}
	defer t.closeQueues()
	ctx, t.end = context.WithCancelCause(ctx)
	defer t.end(nil)

	t.waiting.Store(&errReading)
	defer e.serveUnavailable(errReading)
	defer func() { t.lease.Release(ctx) }()
	head, err := t.standBy(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	epoch := t.settleMode(e.epoch)
	if t.lease != nil {
		epoch.Writer = e.holder().Name
	}
	if t.appender, err = e.log.Appender(ctx, head, epoch, t.fold); err != nil {
		return err
	}
	defer t.appender.Close()
	t.active.Store(true)
	t.viewsComplete = true
	t.serveViews()
	go t.keepWatch(ctx)

	err = t.work(ctx)
	return cmp.Or(context.Cause(ctx), err)
}

func (t *term) serveViews() {
	if !t.serving {
		t.serving = true
		t.server.setHandler(server.NewHandler(server.Options{
			Views: t.store, Ready: t.ready, Role: t.role, Site: t.Site, Mode: t.Mode, Yielded: t.yielded, Version: t.epoch.Version,
			Damaged: t.end, Signer: t.signer, Stalled: t.stalled, Kubernetes: t.kubernetes, Tails: t.tailsOf,
		}))
	}
}

func (t *term) work(ctx context.Context) error {
	if err := t.watchRelease(ctx); err != nil {
		return err
	}
	release, err := t.claimNamespaces(ctx)
	if err != nil {
		return err
	}
	defer release()
	actor, err := t.newActor()
	if err != nil {
		return err
	}
	gate := intake.New(t.enqueue, t.store)
	gate.InformerLag = informerLag
	stopTaking, err := t.takeDeleteRequests(gate)
	if err != nil {
		return err
	}
	defer stopTaking()
	// The watch lasts as long as the steps do: the log's last record says until when the engine watched.
	steps, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	letDrain := context.AfterFunc(ctx, abandon)
	informers, err := informer.Start(steps, informer.Options{
		Config: t.Kube, Kinds: t.epoch.Kinds, Namespaces: t.Namespaces, Converter: t.converter, Sink: sink{gate, t}, Logger: t.Logger,
	})
	if err != nil {
		return err
	}
	defer informers.Stop()
	// No decision is made on views that lack what happened while nobody watched.
	if err := gate.Flush(ctx); err != nil {
		return err
	}
	awaitUplink, err := t.startUplink(ctx)
	if err != nil {
		return err
	}
	defer awaitUplink()
	t.informers.Store(informers)
	t.established = true
	defer t.keepSigned(ctx)()
	t.Logger.Info("ready", "mode", t.mode(), "site", t.Site, "version", t.epoch.Version)

	letDrain()
	decider := &executor.Executor{
		Views: t.store, Log: t.metrics.Timed(gate), Actor: actor, Now: time.Now, Logger: t.Logger, Debounce: executor.Debounce,
	}
	statusWriter := &executor.StatusWriter{Views: t.store, Log: gate, Actor: actor, Now: time.Now}
	var running sync.WaitGroup
	running.Go(func() { t.decisions.Run(steps, t.inScope(decider.Turn), t.failed) })
	running.Go(func() { t.statuses.Run(steps, t.inScope(statusWriter.Turn), t.failed) })
	running.Go(func() { t.keepTails(ctx) })
	if t.ArchiveAfter > 0 {
		running.Go(func() { t.keepArchived(ctx) })
	}
	running.Go(func() { t.keepNotifying(ctx, t.Notify, t.server.url) })
	running.Go(func() { wait.Until(func() { t.stalled() }, time.Second, ctx.Done()) })

	<-ctx.Done()
	t.closeQueues()
	if t.appender.Healthy() != nil || t.mayAct() != nil {
		abandon()
	}
	defer time.AfterFunc(drainTimeout, abandon).Stop()
	running.Wait()
	// Nothing is to follow the last checkpoint.
	informers.Stop()
	return nil
}

type turn = func(context.Context, record.Key) (time.Time, error)

// inScope leaves alone what an earlier term recorded of a namespace that is no longer watched,
// and puts off a turn while another engine may be acting there.
func (t *term) inScope(next turn) turn {
	return func(ctx context.Context, key record.Key) (time.Time, error) {
		if !t.watches(key.Namespace) {
			return time.Time{}, nil
		}
		if t.mayAct() != nil || !t.holds(key.Namespace) {
			return time.Now().Add(kubelease.PollPeriod), nil
		}
		return next(ctx, key)
	}
}

func (t *term) closeQueues() {
	t.decisions.Close()
	t.statuses.Close()
}

func (t *term) fold(records []*record.Record) error {
	if err := t.noticeKubeBlocksWrites(records); err != nil {
		return err
	}
	touched, err := projector.Apply(t.store, records)
	t.decisions.Add(touched...)
	if t.mode() != record.ModeObserve && executor.ConcernStatus(records) {
		t.statuses.Add(touched...)
	}
	if err != nil {
		return err
	}
	if t.keeper != nil {
		t.keeper.Notice(records, touched)
	}
	return t.metrics.Folded(t.store, records)
}

func (t *term) enqueue(ctx context.Context, records ...*record.Record) (intake.Stored, error) {
	pending, err := t.appender.Enqueue(ctx, records...)
	if err != nil {
		return nil, err
	}
	return pending.Wait, nil
}

func (t *term) failed(key record.Key, err error) {
	t.Logger.Error("a turn failed; retrying", "cluster", key.String(), "error", err)
	t.noticeDamage(err)
}

func (t *term) noticeDamage(err error) {
	if errors.Is(err, store.ErrDamaged) {
		t.end(err)
	}
}

func (t *term) ready() error {
	if !t.active.Load() {
		return *t.waiting.Load()
	}
	informers := t.informers.Load()
	if informers == nil {
		return cmp.Or(t.appender.Healthy(), errCatchingUp)
	}
	return cmp.Or(t.appender.Healthy(), informers.Healthy(), t.mayAct(), t.decisions.Healthy(), t.statuses.Healthy())
}

// stalled reports whether the log's writer has ceased to follow Kubernetes, and since when.
func (t *term) stalled() (since time.Time, stalled bool) {
	informers := t.informers.Load()
	if informers == nil {
		return since, false
	}
	if silence, ok := errors.AsType[*informer.SilenceError](informers.Healthy()); ok {
		return silence.Since, true
	}
	if cmp.Or(t.appender.Healthy(), informers.Healthy(), t.mayAct()) == nil {
		t.stalledSince.Store(nil)
		return since, false
	}
	since = time.Now()
	if !t.stalledSince.CompareAndSwap(nil, &since) {
		since = *cmp.Or(t.stalledSince.Load(), &since)
	}
	return since, true
}

// sink ends the term on damage, which an informer would only retry.
type sink struct {
	*intake.Gate
	term *term
}

func (s sink) Observe(ctx context.Context, o *record.Object) error {
	err := s.Gate.Observe(ctx, o)
	s.term.noticeDamage(err)
	return err
}

const archiveEvery = time.Hour

// keepArchived archives what has passed ArchiveAfter, in whole days so that segments are not tiny.
func (t *term) keepArchived(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		before := time.Now().Add(-t.ArchiveAfter).Truncate(min(t.ArchiveAfter, 24*time.Hour))
		done, err := t.ArchiveLog(ctx, t.log, t.signer.Keys(), before)
		if err != nil && ctx.Err() == nil {
			t.Logger.Error("archiving failed", "error", err)
		} else if done.Trimmed > 0 || done.HeldBack {
			t.Logger.Info("archived", "records", done.Trimmed, "first", done.First, "waitsForHub", done.HeldBack)
		}
	}, archiveEvery)
}
