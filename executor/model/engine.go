package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/projector/intake"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// Kinds lists what the engine watches of a World, in the order in which it lists them.
var Kinds = []record.Kind{
	record.KindCluster, record.KindOpsRequest, record.KindPod,
	record.KindComponentDefinition, record.KindComponentVersion, record.KindClusterDefinition, record.KindShardingDefinition,
	record.KindServiceDescriptor, record.KindClaim, record.KindService, record.KindEvent, record.KindStorageClass, record.KindQuota,
	record.KindSecret, record.KindConfigMap, record.KindServiceAccount, record.KindRole, record.KindRoleBinding,
}

// Point is a place at which the engine can die.
type Point string

// The points. A step is a write, a read or an action, of the executor or of the mirror.
const (
	BeforeRecord Point = "before-record"
	AfterRecord  Point = "after-record"
	BeforeStep   Point = "before-step"
	AfterStep    Point = "after-step"
)

// Hooks let a test disturb the engine. Each may be nil, and may be changed between steps.
type Hooks struct {
	// Crash is asked at every point whether the engine dies there. It starts again after Downtime.
	Crash    func(Point) bool
	Downtime time.Duration
	// Watch says how late a sighting arrives, so it can reorder them. One that is lost is made good by a list 30 s later.
	Watch func(*record.Object) (delay time.Duration, lost bool)
	// Do stands in for World.Do, to lose a reply or to let something happen between a decision and its step.
	Do func(context.Context, record.Step) (*record.Object, *record.Failure)
	// Plan stands in for plan.Plan.
	Plan func(*view.View, time.Time) plan.Result
	// Recorded sees each record once it is folded.
	Recorded func(*record.Record)
}

// Engine runs the real intake gate, fold, executor and mirror against a World.
// It stands in for the informers, the log and the work queues, and nothing else.
type Engine struct {
	Hooks
	World *World
	// Epoch opens each term. It takes effect at the next start.
	Epoch record.Epoch
	Views *store.Store
	// SkipDecoding folds each record as it was given, and not as it reads back. That saves time and must change nothing.
	SkipDecoding bool
	// Debounce is the executor's. It takes effect at the next start.
	Debounce time.Duration
	// Log holds every record; Log[0] has sequence 1.
	Log []*record.Record

	terms uint64
	// term is nil while the engine is down, until restart.
	term    *term
	restart time.Time
}

// term is what one process holds in memory.
type term struct {
	ctx    context.Context
	kill   context.CancelFunc
	gate   *intake.Gate
	queues [2]queue
	// inbox is in order of arrival, and relist is when the informers list again.
	inbox  []observation
	relist time.Time
}

var errDead = errors.New("the engine is dead")

// NewEngine returns an engine in standalone mode, which starts at its first step.
func NewEngine(w *World) *Engine {
	return &Engine{World: w, Views: store.Memory(), restart: w.now, Epoch: record.Epoch{Mode: record.ModeStandalone, Kinds: Kinds, InPlaceResize: true}}
}

// Kill ends the engine at once. It starts again, on the same log, after downtime.
func (e *Engine) Kill(downtime time.Duration) {
	if e.term != nil {
		e.term.kill()
	}
	e.term, e.restart = nil, e.World.now.Add(downtime)
}

// LoseLog is Kill with the log and the views gone too.
func (e *Engine) LoseLog(downtime time.Duration) {
	e.Kill(downtime)
	e.Log, e.Views, e.terms = nil, store.Memory(), 0
}

// Up reports whether the engine is running.
func (e *Engine) Up() bool { return e.term != nil }

func (e *Engine) start() error {
	t := &term{}
	t.ctx, t.kill = context.WithCancel(context.Background())
	t.gate = intake.New(func(_ context.Context, records ...*record.Record) (intake.Stored, error) {
		stored, err := e.append(t, records)
		return func(context.Context) ([]*record.Record, error) { return stored, nil }, err
	}, e.Views)
	actor := &guardedActor{e, t}
	decider := &executor.Executor{Views: e.Views, Log: t.gate, Actor: actor, Now: e.World.Now, Plan: e.plan, Debounce: e.Debounce}
	mirror := &executor.StatusWriter{Views: e.Views, Log: t.gate, Actor: actor, Now: e.World.Now}
	t.queues = [2]queue{{turn: decider.Turn}, {turn: mirror.Turn}}
	e.term, e.terms = t, e.terms+1
	epoch := e.Epoch
	if len(e.Log) > 0 {
		epoch.UnwatchedSince = e.Log[len(e.Log)-1].Time
	}
	if _, err := e.append(t, []*record.Record{{Epoch: &epoch}}); err != nil {
		return err
	}
	e.World.observations = nil
	return e.list(t)
}

func (e *Engine) plan(v *view.View, now time.Time) plan.Result {
	if e.Plan != nil {
		return e.Plan(v, now)
	}
	return plan.Plan(v, now)
}

// dies reports whether a term is over by this point.
func (e *Engine) dies(t *term, at Point) bool {
	if e.term == t && e.Crash != nil && e.Crash(at) {
		e.Kill(e.Downtime)
	}
	return e.term != t
}

// append commits records together, as the appender does, and folds them.
func (e *Engine) append(t *term, records []*record.Record) ([]*record.Record, error) {
	if e.dies(t, BeforeRecord) {
		return nil, errDead
	}
	stored, touched, err := e.commit(records)
	if err != nil {
		return nil, err
	}
	mirrored := executor.ConcernStatus(stored)
	for _, key := range touched {
		t.queues[0].add(key, e.World.now)
		if mirrored {
			t.queues[1].add(key, e.World.now)
		}
	}
	if e.dies(t, AfterRecord) {
		return nil, errDead
	}
	return stored, nil
}

func (e *Engine) commit(records []*record.Record) (stored []*record.Record, touched []record.Key, err error) {
	first := len(e.Log)
	for _, given := range records {
		r := *given
		r.Log, r.Site, r.Seq, r.Term, r.Time = "model", "model", uint64(len(e.Log))+1, e.terms, e.World.now
		if len(e.Log) > 0 {
			r.Prev = e.Log[len(e.Log)-1].Hash
		}
		raw, err := record.Encode(&r)
		if err != nil {
			return nil, nil, err
		}
		decoded, err := e.readBack(&r, raw)
		if err != nil {
			return nil, nil, err
		}
		e.Log = append(e.Log, decoded)
	}
	stored = slices.Clip(e.Log[first:])
	if touched, err = projector.Apply(e.Views, stored); err == nil && e.Recorded != nil {
		for _, r := range stored {
			e.Recorded(r)
		}
	}
	return stored, touched, err
}

func (e *Engine) readBack(r *record.Record, raw []byte) (*record.Record, error) {
	if !e.SkipDecoding || r.Command != nil {
		return record.Decode(raw)
	}
	r.Raw, r.Hash = raw, record.Hash(raw)
	if o := r.Object(); o != nil {
		o = new(*o)
		if o.Seq, o.Seen = r.Seq, r.Time; o.Typed == nil {
			o.Parse()
		}
		if r.Outcome == nil {
			r.Observation = o
		} else {
			r.Outcome = new(*r.Outcome)
			r.Outcome.Object = o
		}
	}
	return r, nil
}

// guardedActor is the World as one term reaches it.
type guardedActor struct {
	e *Engine
	t *term
}

func (a *guardedActor) Do(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	if a.e.dies(a.t, BeforeStep) {
		return nil, failure(errUnreachable)
	}
	do := a.e.World.Do
	if a.e.Do != nil {
		do = a.e.Do
	}
	object, failed := do(ctx, step)
	if a.e.dies(a.t, AfterStep) {
		return nil, failure(errUnreachable)
	}
	return object, failed
}

func (a *guardedActor) Warn(ctx context.Context, about *record.Object, reason, message string) error {
	if a.e.term != a.t {
		return errDead
	}
	return a.e.World.Warn(ctx, about, reason, message)
}

// spinLimit is far more turns than any Cluster needs while no time passes.
const spinLimit = 20000

// Run goes on for a span of virtual time.
func (e *Engine) Run(span time.Duration) error {
	end := e.World.now.Add(span)
	if _, err := e.RunUntil(span, func() bool { return false }); err != nil {
		return err
	}
	e.World.Advance(end)
	return nil
}

// RunUntil goes on until done, which is asked after every turn, and reports
// whether that came. It gives up when limit has passed, or when all is quiet.
func (e *Engine) RunUntil(limit time.Duration, done func() bool) (bool, error) {
	end := e.World.now.Add(limit)
	for spins := 0; !done(); spins++ {
		worked, err := e.work()
		switch {
		case err != nil && !errors.Is(err, errDead):
			return false, err
		case spins > spinLimit:
			return false, fmt.Errorf("the engine spins: %d turns at %s", spins, e.World.now.Format(time.RFC3339))
		case worked:
			continue
		}
		next := e.next()
		if next.IsZero() {
			return false, nil
		}
		if next.After(end) {
			e.World.Advance(end)
			return done(), nil
		}
		e.World.Advance(next)
		spins = 0
	}
	return true, nil
}

// Settle goes on until nothing more is due, and reports whether that came within limit.
func (e *Engine) Settle(limit time.Duration) (bool, error) { return e.RunUntil(limit, e.Quiet) }

// Quiet reports whether neither the engine nor the World will do anything unless disturbed.
func (e *Engine) Quiet() bool { return e.next().IsZero() }

// Idle reports whether the engine has nothing to do before time passes.
func (e *Engine) Idle() bool {
	next := e.next()
	return next.IsZero() || next.After(e.World.now)
}

// work does one thing that is due now, and reports whether there was one.
func (e *Engine) work() (bool, error) {
	now, t := e.World.now, e.term
	if t == nil {
		if now.Before(e.restart) {
			return false, nil
		}
		return true, e.start()
	}
	if delivered, err := e.Deliver(); delivered || err != nil {
		return true, err
	}
	for i := range t.queues {
		if worked, err := t.queues[i].serve(t.ctx, e.World); worked {
			return true, err
		}
	}
	return false, nil
}

// next returns when there is next something to do, or zero.
func (e *Engine) next() time.Time {
	t := e.term
	switch {
	case t == nil:
		return e.restart
	case len(e.World.observations) > 0:
		return e.World.now
	}
	next := sooner(e.World.wake, t.relist)
	if len(t.inbox) > 0 {
		next = sooner(next, t.inbox[0].at)
	}
	return sooner(next, sooner(t.queues[0].next(), t.queues[1].next()))
}
