package model

import (
	"context"
	"errors"
	"time"

	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// Point is a place at which the engine can die.
type Point string

// The points. A step is a write, a read or an action, of the executor or of the status writer.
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
	// Watch says how late an observation arrives, so it can reorder them. One that is lost is made good by a list 30 s later.
	Watch func(*record.Object) (delay time.Duration, lost bool)
	// Do stands in for World.Do, to lose a reply or to let something happen between a decision and its step.
	Do func(context.Context, record.Step) (*record.Object, *record.Failure)
	// Plan stands in for plan.Plan.
	Plan func(*view.View, time.Time) plan.Result
	// Recorded sees each record once it is folded.
	Recorded func(*record.Record)
}

// Engine runs one process after another on the same log, with watches that can be late.
type Engine struct {
	Hooks
	World *World
	*core.Data
	// Epoch is the first record of each process, and Debounce its executor's. Both take effect at the next start.
	Epoch    record.Epoch
	Debounce time.Duration
	// SkipDecoding folds each record as it was given, and not as it reads back. That saves time and must change nothing.
	SkipDecoding bool

	// process is nil while the engine is down, until restart.
	process *process
	restart time.Time
	// shown holds what Observe was given, behind the World's news from before it.
	shown []*record.Object
}

// process is what the engine holds in memory.
type process struct {
	*core.Engine
	ctx   context.Context
	kill  context.CancelFunc
	kinds []record.Kind
	// inbox is in order of arrival, and relist is when the informers list again.
	inbox  []observation
	relist time.Time
}

var errDead = errors.New("the engine is dead")

// NewEngine returns an engine in standalone mode, which starts at its first step.
func NewEngine(w *World) *Engine {
	epoch := record.Epoch{Mode: record.ModeStandalone, Kinds: core.Kinds, InPlaceResize: true}
	return &Engine{World: w, Data: &core.Data{Views: store.Memory()}, Epoch: epoch, restart: w.Now()}
}

// FromView returns a standalone engine that goes on from a view at options.Start. It must name no Converter.
func FromView(v *view.View, options Options) (e *Engine, err error) {
	e = NewEngine(newWorld(options))
	e.Epoch.ClusterDomain, e.Epoch.InPlaceResize = v.Epoch.ClusterDomain, v.Epoch.InPlaceResize
	e.Data, err = e.World.Seed(v)
	return e, err
}

// SetMode sets the mode of the next start, and what the engine then watches.
func (e *Engine) SetMode(mode record.Mode) { e.Epoch.Mode, e.Epoch.Kinds = mode, core.Watched(mode) }

// Kill ends the engine at once. It starts again, on the same log, after downtime.
func (e *Engine) Kill(downtime time.Duration) {
	if e.process != nil {
		e.process.kill()
	}
	e.process, e.restart = nil, e.World.Now().Add(downtime)
}

// LoseLog is Kill with the log and the views gone too.
func (e *Engine) LoseLog(downtime time.Duration) {
	e.Kill(downtime)
	e.Data = &core.Data{Views: store.Memory()}
}

// Up reports whether the engine is running.
func (e *Engine) Up() bool { return e.process != nil }

func (e *Engine) start() error {
	p := &process{Engine: core.NewEngine(e.World.World, e.Data), kinds: e.Epoch.Kinds}
	p.ctx, p.kill = context.WithCancel(context.Background())
	actor, commit := &mortalActor{e, p}, p.Append
	p.Executor.Actor, p.Executor.Plan, p.Executor.Debounce, p.StatusWriter.Actor = actor, e.plan, e.Debounce, actor
	p.Append = func(records []*record.Record) ([]*record.Record, error) { return e.append(p, commit, records) }
	e.process, e.ReadBack = p, e.readBack
	epoch := e.Epoch
	if len(e.Log) > 0 {
		epoch.UnwatchedSince = e.Log[len(e.Log)-1].Time
	}
	if _, err := p.Append([]*record.Record{{Epoch: &epoch}}); err != nil {
		return err
	}
	e.shown = nil
	e.World.TakeObservations()
	return e.list(p)
}

func (e *Engine) plan(v *view.View, now time.Time) plan.Result {
	if e.Plan != nil {
		return e.Plan(v, now)
	}
	return plan.Plan(v, now)
}

// dies reports whether a process is over by this point.
func (e *Engine) dies(p *process, at Point) bool {
	if e.process == p && e.Crash != nil && e.Crash(at) {
		e.Kill(e.Downtime)
	}
	return e.process != p
}

type appender = func([]*record.Record) ([]*record.Record, error)

func (e *Engine) append(p *process, commit appender, records []*record.Record) ([]*record.Record, error) {
	if e.dies(p, BeforeRecord) {
		return nil, errDead
	}
	stored, err := commit(records)
	if err != nil {
		return nil, err
	}
	for _, r := range stored {
		if e.Recorded != nil {
			e.Recorded(r)
		}
	}
	if e.dies(p, AfterRecord) {
		return nil, errDead
	}
	return stored, nil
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

// mortalActor is the World as one process reaches it.
type mortalActor struct {
	e *Engine
	p *process
}

func (a *mortalActor) Do(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	if a.e.dies(a.p, BeforeStep) {
		return nil, noAnswer()
	}
	do := a.e.World.Do
	if a.e.Do != nil {
		do = a.e.Do
	}
	object, failed := do(ctx, step)
	if a.e.dies(a.p, AfterStep) {
		return nil, noAnswer()
	}
	return object, failed
}

func (a *mortalActor) Warn(ctx context.Context, about *record.Object, reason, message string) error {
	if a.e.process != a.p {
		return errDead
	}
	return a.e.World.Warn(ctx, about, reason, message)
}

// Run goes on for a span of virtual time.
func (e *Engine) Run(span time.Duration) error {
	end := e.World.Now().Add(span)
	if _, err := e.RunUntil(span, func() bool { return false }); err != nil {
		return err
	}
	e.World.Advance(end)
	return nil
}

// RunUntil goes on until done, which is asked after every turn, and reports
// whether that came. It gives up when limit has passed, or when all is quiet.
func (e *Engine) RunUntil(limit time.Duration, done func() bool) (bool, error) {
	return e.World.RunUntil(context.Background(), e, limit, done)
}

// Settle goes on until nothing more is due, and reports whether that came within limit.
func (e *Engine) Settle(limit time.Duration) (bool, error) { return e.RunUntil(limit, e.Quiet) }

// Quiet reports whether neither the engine nor the World will do anything unless disturbed.
func (e *Engine) Quiet() bool { return e.Next().IsZero() }

// Idle reports whether the engine has nothing to do before time passes.
func (e *Engine) Idle() bool {
	next := e.Next()
	return next.IsZero() || next.After(e.World.Now())
}

// Work does one thing that is due now, and reports whether there was one.
func (e *Engine) Work(context.Context) (worked bool, err error) {
	switch p := e.process; {
	case p != nil:
		if worked, err = e.deliver(p); !worked && err == nil {
			worked, err = p.Work(p.ctx)
		}
	case !e.World.Now().Before(e.restart):
		worked, err = true, e.start()
	}
	if errors.Is(err, errDead) {
		err = nil
	}
	return worked, err
}

// Next returns when there is next something to do, or zero.
func (e *Engine) Next() time.Time {
	p := e.process
	switch {
	case p == nil:
		return e.restart
	case len(e.shown) > 0:
		return e.World.Now()
	case len(p.inbox) > 0:
		return core.Sooner(core.Sooner(p.Next(), p.relist), p.inbox[0].at)
	}
	return core.Sooner(p.Next(), p.relist)
}
