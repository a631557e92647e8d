package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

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
	p := player{views: store.Memory(), projections: map[record.Ref][]byte{}, ops: map[string]bool{}}
	start := t.Latest
	if len(t.Entries) > 0 {
		start = t.Entries[0].Time
	}
	if _, err := p.append(&record.Record{Time: start, Epoch: &record.Epoch{Mode: record.ModeObserve, Kinds: t.Kinds}}); err != nil {
		return nil, err
	}
	for i, entry := range t.Entries {
		touched, err := p.observe(entry)
		if err == nil && i+1 == t.Listed {
			touched, err = p.clusters()
		}
		if err == nil && i+1 >= t.Listed && !t.Dump {
			err = p.decide(touched, entry.Time)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Object, err)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	all, err := p.clusters()
	if err != nil {
		return nil, err
	}
	return p.views, p.decide(all, t.Latest)
}

// A player stands in for the appender and the executor. In observe mode there are no steps to take.
type player struct {
	views *store.Store
	seq   uint64
	hash  string
	// projections holds the latest of each object, less its version, and ops the UIDs of those met.
	projections map[record.Ref][]byte
	ops         map[string]bool
}

func (p *player) append(r *record.Record) ([]record.Key, error) {
	r.Seq, r.Term, r.Prev = p.seq+1, 1, p.hash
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

func (p *player) observe(entry trace.Entry) ([]record.Key, error) {
	o, unversioned := entry.Object, *entry.Object
	unversioned.ResourceVersion = ""
	projection, err := json.Marshal(&unversioned)
	if err != nil || bytes.Equal(projection, p.projections[o.Ref]) {
		return nil, err
	}
	p.projections[o.Ref] = projection
	if o.Kind != record.KindOpsRequest || o.Gone || p.ops[o.UID] {
		return p.append(&record.Record{Time: entry.Time, Observation: o})
	}
	p.ops[o.UID] = true
	return p.append(&record.Record{Time: entry.Time, Command: &record.Command{Verb: record.CommandSubmit, Actor: record.Actor{Name: o.Writer}, Object: o}})
}

func (p *player) clusters() (all []record.Key, err error) {
	err = p.views.Read(func(tx *store.Tx) error {
		all = tx.Clusters("")
		return nil
	})
	return all, err
}

func (p *player) decide(clusters []record.Key, now time.Time) error {
	for _, cluster := range clusters {
		v, err := p.views.View(cluster)
		if err != nil {
			return err
		}
		if result := plan.Plan(v, now); result.Changed {
			decision := &record.Decision{Cluster: cluster, Basis: v.Basis, Now: now, Planner: plan.Version, Plan: result.Plan}
			if _, err := p.append(&record.Record{Time: now, Decision: decision}); err != nil {
				return err
			}
		}
	}
	return nil
}
