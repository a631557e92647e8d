package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/projector/intake"
	"github.com/opslog/opslog/store"
)

// Watched lists what an engine in a mode watches of a World, which has no Nodes and no volumes.
func Watched(mode record.Mode) []record.Kind {
	return slices.DeleteFunc(kinds.Watched(mode), func(kind record.Kind) bool { return kinds.Get(kind).View == kinds.ByPodReference })
}

// Kinds lists what a World can hold.
var Kinds = Watched(record.ModeStandalone)

// Data is what outlives an engine: its log and its views.
type Data struct {
	// Log holds every record; Log[0] has sequence 1.
	Log   []*record.Record
	Views *store.Store
	// ReadBack, if set, stands in for record.Decode.
	ReadBack func(given *record.Record, raw []byte) (*record.Record, error)

	term uint64
}

// commit appends records together, as the appender does, and folds them.
func (d *Data) commit(now time.Time, records []*record.Record) (stored []*record.Record, touched []record.Key, err error) {
	first := len(d.Log)
	for _, given := range records {
		r := *given
		r.Log, r.Site, r.Seq, r.Term, r.Time = "model", "model", uint64(len(d.Log))+1, d.term, now
		if len(d.Log) > 0 {
			r.Prev = d.Log[len(d.Log)-1].Hash
		}
		decoded, err := d.encodeAndReadBack(&r)
		if err != nil {
			return nil, nil, err
		}
		d.Log = append(d.Log, decoded)
	}
	stored = slices.Clip(d.Log[first:])
	touched, err = projector.Apply(d.Views, stored)
	return stored, touched, err
}

func (d *Data) encodeAndReadBack(r *record.Record) (*record.Record, error) {
	raw, err := record.Encode(r)
	switch {
	case err != nil:
		return nil, err
	case d.ReadBack != nil:
		return d.ReadBack(r, raw)
	}
	return record.Decode(raw)
}

// Engine is one process: the real intake gate, fold, executor and status writer, against a World.
// It stands in for the informers, the log and the work queues, and nothing else.
type Engine struct {
	World *World
	*Data
	Gate         *intake.Gate
	Executor     *executor.Executor
	StatusWriter *executor.StatusWriter
	// Append takes every record. It may be wrapped.
	Append func([]*record.Record) ([]*record.Record, error)

	turns, statusWrites queue
	// bystanders are Clusters that get no turn.
	bystanders []record.Key
}

// NewEngine returns an engine whose first record must be its epoch.
func NewEngine(w *World, data *Data) *Engine {
	data.term++
	e := &Engine{World: w, Data: data}
	e.Append = e.append
	e.Gate = intake.New(func(_ context.Context, records ...*record.Record) (intake.Stored, error) {
		stored, err := e.Append(records)
		return func(context.Context) ([]*record.Record, error) { return stored, nil }, err
	}, data.Views)
	e.Executor = &executor.Executor{Views: data.Views, Log: e.Gate, Actor: w, Now: w.Now}
	e.StatusWriter = &executor.StatusWriter{Views: data.Views, Log: e.Gate, Actor: w, Now: w.Now}
	e.turns = queue{turn: e.Executor.Turn, backoff: executor.Backoff()}
	e.statusWrites = queue{turn: e.StatusWriter.Turn, backoff: executor.Backoff()}
	return e
}

func (e *Engine) append(records []*record.Record) ([]*record.Record, error) {
	stored, touched, err := e.commit(e.World.now, records)
	for _, key := range touched {
		if slices.Contains(e.bystanders, key) {
			continue
		}
		e.turns.add(key, e.World.now)
		if executor.ConcernStatus(stored) {
			e.statusWrites.add(key, e.World.now)
		}
	}
	return stored, err
}

// Work delivers the World's news, or else gives a turn that is due. It reports whether there was either.
func (e *Engine) Work(ctx context.Context) (bool, error) {
	if news := e.World.TakeObservations(); len(news) > 0 {
		for _, o := range news {
			if err := e.Gate.Observe(ctx, o); err != nil {
				return true, err
			}
		}
		return true, nil
	}
	if worked, err := e.turns.serve(ctx, e.World.now); worked {
		return true, err
	}
	return e.statusWrites.serve(ctx, e.World.now)
}

// Next returns when the engine or the World next has something to do, or zero.
func (e *Engine) Next() time.Time {
	if len(e.World.observations) > 0 {
		return e.World.now
	}
	return Sooner(e.World.wake, Sooner(e.turns.next(), e.statusWrites.next()))
}

// A Worker is an Engine, or something around one.
type Worker interface {
	Work(context.Context) (bool, error)
	Next() time.Time
}

// spinLimit is far more turns than any Cluster needs while no time passes.
const spinLimit = 20000

// RunUntil lets a worker go on until done, which is asked after every turn, and
// reports whether that came. It gives up when limit has passed, or when all is quiet.
func (w *World) RunUntil(ctx context.Context, worker Worker, limit time.Duration, done func() bool) (bool, error) {
	end := w.now.Add(limit)
	for spins := 0; !done(); spins++ {
		worked, err := worker.Work(ctx)
		switch {
		case err != nil:
			return false, err
		case ctx.Err() != nil:
			return false, ctx.Err()
		case spins > spinLimit:
			return false, fmt.Errorf("the engine spins: %d turns at %s", spins, w.now.Format(time.RFC3339))
		case worked:
			continue
		}
		next := worker.Next()
		if next.IsZero() {
			return false, nil
		}
		if next.After(end) {
			w.Advance(end)
			return done(), nil
		}
		w.Advance(next)
		spins = 0
	}
	return true, nil
}

// queue stands in for executor.Queue on the virtual clock.
type queue struct {
	turn func(context.Context, record.Key) (time.Time, error)
	// due is in order of time, and holds a Cluster once.
	due     []turnDue
	backoff workqueue.TypedRateLimiter[record.Key]
}

type turnDue struct {
	key record.Key
	at  time.Time
}

// add keeps the earlier of two times for a Cluster, since every turn says when the next is due.
func (q *queue) add(key record.Key, at time.Time) {
	if i := slices.IndexFunc(q.due, func(d turnDue) bool { return d.key == key }); i >= 0 {
		if !at.Before(q.due[i].at) {
			return
		}
		q.due = slices.Delete(q.due, i, i+1)
	}
	i := len(q.due)
	for i > 0 && q.due[i-1].at.After(at) {
		i--
	}
	q.due = slices.Insert(q.due, i, turnDue{key, at})
}

func (q *queue) next() time.Time {
	if len(q.due) == 0 {
		return time.Time{}
	}
	return q.due[0].at
}

// serve gives one turn if one is due. It returns only the errors that no retry would cure.
func (q *queue) serve(ctx context.Context, now time.Time) (bool, error) {
	if len(q.due) == 0 || q.due[0].at.After(now) {
		return false, nil
	}
	key := q.due[0].key
	q.due = slices.Delete(q.due, 0, 1)
	wake, err := q.turn(ctx, key)
	if !wake.IsZero() {
		q.add(key, wake)
	}
	switch {
	case err == nil:
		q.backoff.Forget(key)
	case errors.Is(err, store.ErrDamaged), errors.Is(err, executor.ErrPlanner):
		return true, err
	default:
		q.add(key, now.Add(q.backoff.When(key)))
	}
	return true, nil
}
