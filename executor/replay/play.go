package replay

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/opslog/opslog/events/intake"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/trace"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// Play returns the views that an engine in observe mode would hold had it seen a trace.
func Play(ctx context.Context, t *trace.Trace) (views *store.Store, err error) {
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
	for i, entry := range t.Entries {
		p.now = entry.Time
		switch err = cmp.Or(ctx.Err(), gate.Observe(ctx, entry.Object)); {
		case err != nil || t.Dump || i+1 < t.Listed:
		case i+1 == t.Listed:
			err = p.decideAll()
		default:
			err = p.decide()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Object, err)
		}
	}
	p.now = t.Latest
	return p.views, p.decideAll()
}

// A player stands in for the appender and the executor. In observe mode there are no steps to take.
type player struct {
	views *store.Store
	now   time.Time
	seq   uint64
	hash  string
	// touched holds the Clusters whose views have changed since they were last planned.
	touched []record.Key
}

// enqueue folds records at once, so nothing is left to wait for.
func (p *player) enqueue(_ context.Context, records ...*record.Record) (intake.Stored, error) {
	for _, r := range records {
		touched, err := p.append(r)
		if err != nil {
			return nil, err
		}
		p.touched = append(p.touched, touched...)
	}
	return nil, nil
}

func (p *player) append(r *record.Record) ([]record.Key, error) {
	r.Seq, r.Term, r.Prev, r.Time = p.seq+1, 1, p.hash, p.now
	raw, err := record.Encode(r)
	if err != nil {
		return nil, err
	}
	if r, err = record.Decode(raw); err != nil {
		return nil, err
	}
	p.seq, p.hash = r.Seq, r.Hash
	return projector.Apply(p.views, []*record.Record{r})
}

func (p *player) decideAll() error {
	err := p.views.Read(func(tx *store.Tx) error {
		p.touched = tx.Clusters("")
		return nil
	})
	return cmp.Or(err, p.decide())
}

func (p *player) decide() error {
	for _, cluster := range p.touched {
		v, err := p.views.View(cluster)
		if err != nil {
			return err
		}
		if result := plan.Plan(v, p.now); result.Changed {
			decision := &record.Decision{Cluster: cluster, Basis: v.Basis, Now: p.now, Planner: plan.Version, Plan: result.Plan}
			if _, err := p.append(&record.Record{Decision: decision}); err != nil {
				return err
			}
		}
	}
	p.touched = nil
	return nil
}
