package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/projector/intake"
	"github.com/opslog/opslog/store"
)

// Play returns the views that an engine in observe mode would hold had it seen a trace.
func Play(ctx context.Context, t *dump.Recording) (views *store.Store, err error) {
	defer func() {
		// A file can hold what no API server would accept.
		if cause := recover(); cause != nil {
			views, err = nil, fmt.Errorf("%w: %v", errPanicked, cause)
		}
	}()
	p := player{views: store.Memory(), now: t.Latest}
	if len(t.Entries) > 0 {
		p.now = t.Entries[0].Time
	}
	if _, err := p.append(&record.Record{Epoch: &record.Epoch{Mode: record.ModeObserve, Kinds: t.Kinds}}); err != nil {
		return nil, err
	}
	gate := intake.New(p.enqueue, p.views)
	// In observe mode there are no steps to take, so there is no Actor.
	p.executor = executor.Executor{Views: p.views, Log: gate, Now: func() time.Time { return p.now }}
	for i, entry := range t.Entries {
		p.now = entry.Time
		switch err = cmp.Or(ctx.Err(), gate.Observe(ctx, entry.Object)); {
		case err != nil || t.Dump || i+1 < t.Listed:
		case i+1 == t.Listed:
			err = p.decideAll(ctx)
		default:
			err = p.decide(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Object, err)
		}
	}
	p.now = t.Latest
	return p.views, p.decideAll(ctx)
}

// A player stands in for the appender, the queue and the clock.
type player struct {
	views    *store.Store
	executor executor.Executor
	now      time.Time
	seq      uint64
	hash     string
	// touched holds the Clusters whose views have changed since they were last planned.
	touched []record.Key
}

// enqueue folds records at once, so nothing is left to wait for.
func (p *player) enqueue(_ context.Context, records ...*record.Record) (intake.Stored, error) {
	stored, err := p.append(records...)
	return func(context.Context) ([]*record.Record, error) { return stored, nil }, err
}

func (p *player) append(records ...*record.Record) (stored []*record.Record, err error) {
	for _, r := range records {
		r.Seq, r.Term, r.Prev, r.Time = p.seq+1, 1, p.hash, p.now
		raw, err := record.Encode(r)
		if err != nil {
			return nil, err
		}
		if r, err = record.Decode(raw); err != nil {
			return nil, err
		}
		p.seq, p.hash, stored = r.Seq, r.Hash, append(stored, r)
	}
	touched, err := projector.Apply(p.views, stored)
	p.touched = append(p.touched, touched...)
	return stored, err
}

func (p *player) decideAll(ctx context.Context) error {
	err := p.views.Read(func(tx *store.Tx) error {
		p.touched = tx.Clusters("")
		return nil
	})
	return cmp.Or(err, p.decide(ctx))
}

// decide gives each touched Cluster one turn. What a turn touches waits for the next observation.
func (p *player) decide(ctx context.Context) error {
	due := p.touched
	p.touched = nil
	for _, cluster := range due {
		if _, err := p.executor.Turn(ctx, cluster); err != nil {
			return err
		}
		p.touched = slices.DeleteFunc(p.touched, func(touched record.Key) bool { return touched == cluster })
	}
	return nil
}
