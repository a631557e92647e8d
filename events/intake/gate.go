// Package intake decides which sightings of Kubernetes become records.
//
// Whatever it leaves out would not have changed a view: a projection that the
// log already holds, or one older than that.
// It is not a supported API.
package intake

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"sync"

	"k8s.io/utils/lru"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// remembered must far exceed the records that can be on their way to the
// views, since a name that is forgotten is looked up there.
const remembered = 16384

// Enqueue puts records in line for the log, after those of every call that has returned.
type Enqueue func(ctx context.Context, records ...*record.Record) (Stored, error)

// Stored waits until records are durable and folded, and returns them as stored.
type Stored func(ctx context.Context) ([]*record.Record, error)

// Gate is the way into the log for informers and for the executor.
type Gate struct {
	enqueue Enqueue
	views   *store.Store

	// mu is held until a record is in line, so the log has the gate's order.
	mu     sync.Mutex
	latest *lru.Cache
	last   Stored
}

// version is the latest that the log was given under one name.
type version struct {
	row    store.ObjectRow
	digest [sha256.Size]byte
	role   string
	// submitted and cancelled say which commands the log has for an op.
	submitted, cancelled bool
	// skipped is a later sighting that projected the same.
	skipped *record.Object
}

// New returns a gate to the log that views follow.
func New(enqueue Enqueue, views *store.Store) *Gate {
	return &Gate{enqueue: enqueue, views: views, latest: lru.New(remembered)}
}

// Observe records o if it is news. It does not wait for the disk.
func (g *Gate) Observe(ctx context.Context, o *record.Object) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if o.Kind == record.KindEvent {
		return g.observeEvent(ctx, o)
	}
	known, err := g.known(o.Ref)
	if err != nil {
		return err
	}
	next, same := versionOf(o), known.row.UID == o.UID
	supersedes := known.row.UID == "" || projector.Supersedes(o, known.row)
	records := commands(o, same && known.submitted, same && known.cancelled)
	switch {
	case len(records) > 0:
	case o.Gone && same && known.row.Gone, !o.Gone && !supersedes:
		return nil
	case same && next.digest == known.digest:
		known.skipped = o
		return nil
	default:
		records = []*record.Record{{Observation: o}}
	}
	if err := g.send(ctx, records...); err != nil {
		return err
	}
	if supersedes {
		g.remember(known, next)
		known = next
	}
	if known.row.UID == o.UID {
		known.submitted, known.cancelled = true, known.cancelled || cancels(o)
	}
	return nil
}

// Append stores the executor's records, and returns them once they are durable and folded.
func (g *Gate) Append(ctx context.Context, records ...*record.Record) ([]*record.Record, error) {
	stored, err := g.admit(ctx, records)
	if err != nil {
		return nil, err
	}
	all, err := stored(ctx)
	if err != nil {
		return nil, err
	}
	return all[:len(records)], nil
}

func (g *Gate) admit(ctx context.Context, records []*record.Record) (Stored, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	all := records[:len(records):len(records)]
	for _, r := range records {
		o := r.Object()
		if o == nil {
			continue
		}
		known, err := g.known(o.Ref)
		if err != nil {
			return nil, err
		}
		if known.row.UID != "" && !projector.Supersedes(o, known.row) {
			continue
		}
		next := versionOf(o)
		// The informer has been past this version, and will not say so again.
		if later := known.skipped; later != nil && later.UID == o.UID && next.digest != known.digest && projector.Supersedes(later, next.row) {
			all, next = append(all, &record.Record{Observation: later}), versionOf(later)
		}
		g.remember(known, next)
	}
	if err := g.send(ctx, all...); err != nil {
		return nil, err
	}
	return g.last, nil
}

// Flush waits until all that was observed is durable and folded.
func (g *Gate) Flush(ctx context.Context) (err error) {
	g.mu.Lock()
	last := g.last
	g.mu.Unlock()
	if last != nil {
		_, err = last(ctx)
	}
	return err
}

// Known returns the objects of a kind that the views hold to be live.
func (g *Gate) Known(kind record.Kind) (objects []*record.Object, err error) {
	err = g.views.Read(func(tx *store.Tx) error {
		for _, row := range tx.Objects(kind) {
			if !row.Gone {
				objects = append(objects, &record.Object{Ref: row.Ref, UID: row.UID, Cluster: row.Cluster})
			}
		}
		return nil
	})
	return objects, err
}

func (g *Gate) send(ctx context.Context, records ...*record.Record) error {
	stored, err := g.enqueue(ctx, records...)
	if err == nil {
		g.last = stored
	}
	return err
}

func (g *Gate) remember(known, next *version) {
	if known.row.UID == next.row.UID {
		next.submitted, next.cancelled = known.submitted, known.cancelled
	}
	g.latest.Add(next.row.Ref, next)
}

// known returns the latest version under a name. Its UID is empty if there is none.
func (g *Gate) known(ref record.Ref) (*version, error) {
	if v, ok := g.latest.Get(ref); ok {
		return v.(*version), nil
	}
	v := &version{}
	err := g.views.Read(func(tx *store.Tx) error {
		row, found := tx.Object(ref)
		if !found {
			return nil
		}
		r, err := tx.Record(row.Seq)
		if err != nil {
			return err
		}
		v = versionOf(r.Object())
		v.row, v.submitted, v.cancelled = row, true, cancels(r.Object())
		return nil
	})
	if err == nil {
		g.latest.Add(ref, v)
	}
	return v, err
}

func versionOf(o *record.Object) *version {
	// A manifest holds its own version, so that still counts where writes name it.
	projection := *o
	projection.ResourceVersion = ""
	encoded, _ := json.Marshal(&projection) // It is made of JSON.
	return &version{
		row: store.ObjectRow{
			Ref: o.Ref, UID: o.UID, ResourceVersion: o.ResourceVersion, Created: o.Created,
			Gone: o.Gone, Buried: o.Gone && o.ResourceVersion == "",
		},
		digest: sha256.Sum256(encoded),
		role:   o.Labels[apis.LabelRole],
	}
}

// commands returns what a user has newly asked of an op.
func commands(o *record.Object, submitted, cancelled bool) (records []*record.Record) {
	if o.Kind != record.KindOpsRequest || o.Gone {
		return nil
	}
	add := func(verb record.CommandVerb) {
		records = append(records, &record.Record{Command: &record.Command{Verb: verb, Actor: record.Actor{Name: o.Writer}, Object: o}})
	}
	if !submitted {
		add(record.CommandSubmit)
	}
	if !cancelled && cancels(o) {
		add(record.CommandCancel)
	}
	return records
}

func cancels(o *record.Object) bool {
	request := record.As[opsv1.OpsRequest](o)
	return request != nil && request.Spec.Cancel
}
