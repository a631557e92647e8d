// Package intake decides which observations of Kubernetes become records.
//
// Whatever it leaves out would not have changed a view: a version that the
// log already holds, or one older than that.
// It is not a supported API.
package intake

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/lru"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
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
	// InformerLag is the longest that Append waits for versions that an informer is yet to deliver.
	InformerLag time.Duration

	enqueue Enqueue
	views   *store.Store

	deletions deleteRequests

	// mu is held until a record is in line, so the log has the gate's order.
	mu     sync.Mutex
	latest *lru.Cache
	last   Stored
}

// New returns a gate to the log that views follow.
func New(enqueue Enqueue, views *store.Store) *Gate {
	return &Gate{enqueue: enqueue, views: views, latest: lru.New(remembered), deletions: deleteRequests{byName: lru.New(remembered)}}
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
	records, err := g.commands(o)
	if err != nil {
		return err
	}
	controls, err := g.controlCommands(o, known)
	if err != nil {
		return err
	}
	records = append(records, controls...)
	next, same := known.after(o), known.row.UID == o.UID
	switch outdated := !known.replacedBy(o) || known.skippedAfter(o); {
	case len(records) > 0:
	case o.Gone && same && known.row.Gone, !o.Gone && outdated:
		return nil
	case same && next.digest == known.digest, same && g.onlyCoversMore(o, known):
		known.skipped = o
		return nil
	default:
		records = []*record.Record{{Observation: o}}
	}
	if err := g.send(ctx, records...); err != nil {
		return err
	}
	if known.replacedBy(o) {
		g.latest.Add(o.Ref, next)
	}
	return nil
}

// onlyCoversMore reports whether all that is new of a Backup is the time that it covers, and no restore is ours to check
// against that. A continuous backup says so every minute or more often, for as long as its Cluster lives.
func (g *Gate) onlyCoversMore(o *record.Object, known *version) bool {
	if o.Backup == nil || known.backup == nil {
		return false
	}
	before, backup := *o, *o.Backup
	backup.From, backup.Until, before.Backup = known.backup.From, known.backup.Until, &backup
	if known.after(&before).digest != known.digest {
		return false
	}
	epoch, err := store.Get(g.views, func(tx *store.Tx) (record.Epoch, error) { return tx.Epoch(), nil })
	return err == nil && epoch.Mode == record.ModeObserve
}

// Append stores the executor's records, and returns them once they are durable and folded.
func (g *Gate) Append(ctx context.Context, records ...*record.Record) ([]*record.Record, error) {
	g.awaitEarlierEdits(ctx, records)
	if g.repeats(records) {
		return records, g.Flush(ctx)
	}
	stored, first, err := g.admit(ctx, records)
	if err != nil {
		return nil, err
	}
	all, err := stored(ctx)
	if err != nil {
		return nil, err
	}
	return all[first : first+len(records)], nil
}

// awaitEarlierEdits keeps a reply of the API server from overtaking the watch. The edits
// in between would be dropped as outdated, and the audit would lose their authors.
func (g *Gate) awaitEarlierEdits(ctx context.Context, records []*record.Record) {
	skips := func(r *record.Record) bool {
		o := r.Object()
		if o == nil || o.Managers == nil || g.InformerLag == 0 {
			return false
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		known, err := g.known(o.Ref)
		if err != nil || known.row.UID != o.UID || known.row.Gone {
			return false
		}
		// An edit can be stored even after the reply to the removal of the last finalizer was made.
		return o.Gone || fields.Skipped(&record.Object{Generation: known.generation, Deleting: known.deleting}, o) > 0
	}
	if slices.ContainsFunc(records, skips) {
		// If they do not come, the trail says that it includes unseen edits.
		_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, g.InformerLag, false, func(context.Context) (bool, error) {
			return !slices.ContainsFunc(records, skips), nil
		})
	}
}

// repeats reports whether records are just an observation that an informer has made first.
func (g *Gate) repeats(records []*record.Record) bool {
	if len(records) != 1 || records[0].Observation == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	o := records[0].Observation
	known, err := g.known(o.Ref)
	return err == nil && known.row.ResourceVersion == o.ResourceVersion && known.after(o).digest == known.digest
}

// admit puts records in line among the observations that they call for, and says where they begin.
func (g *Gate) admit(ctx context.Context, records []*record.Record) (_ Stored, first int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var before, after []*record.Record
	admitted := map[record.Ref]*version{}
	for _, r := range records {
		o := r.Object()
		if o == nil {
			continue
		}
		known := admitted[o.Ref]
		if known == nil {
			if known, err = g.known(o.Ref); err != nil {
				return nil, 0, err
			}
		}
		if !known.replacedBy(o) {
			continue
		}
		// An op outlives its name in the views, and a restart finds missed deletions only by name.
		if old := known.row; o.Kind == record.KindOpsRequest && old.UID != "" && old.UID != o.UID && !old.Gone {
			deletion := &record.Object{Ref: old.Ref, UID: old.UID, Cluster: old.Cluster, Gone: true}
			before = append(before, &record.Record{Observation: deletion})
		}
		next := known.after(o)
		// The informer has been past this version, and will not say so again.
		if next.skipped != nil && next.digest != known.digest {
			after, next = append(after, &record.Record{Observation: next.skipped}), next.after(next.skipped)
		}
		admitted[o.Ref] = next
	}
	if err := g.send(ctx, slices.Concat(before, records, after)...); err != nil {
		return nil, 0, err
	}
	for ref, v := range admitted {
		g.latest.Add(ref, v)
	}
	return g.last, len(before), nil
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

// Known returns the objects of a kind that the views take to be live.
func (g *Gate) Known(kind record.Kind) (objects []*record.Object, err error) {
	err = g.views.Read(func(tx *store.Tx) error {
		for _, row := range tx.Objects(kind) {
			objects = append(objects, &record.Object{Ref: row.Ref, UID: row.UID, Cluster: row.Cluster})
		}
		return nil
	})
	return objects, err
}

func (g *Gate) send(ctx context.Context, records ...*record.Record) error {
	for _, r := range records {
		o := r.Object()
		if o == nil || !o.Gone && !o.Terminating() {
			continue
		}
		known, err := g.known(o.Ref)
		if err != nil {
			return err
		}
		// A later version must not take an eviction that is meant for the next pod of its name.
		if alive := !known.row.Gone && known.deleting.IsZero(); known.replacedBy(o) && (alive || known.row.UID != o.UID) {
			g.deletions.attribute(o, time.Now())
		}
	}
	stored, err := g.enqueueWithin(ctx, records)
	if err != nil {
		return err
	}
	g.last = stored
	for _, r := range records {
		if c := r.Command; c != nil {
			g.latest.Add(request{c.Object.UID, c.Verb}, c)
		}
	}
	return nil
}

// known returns the latest version under a name. Its UID is empty if there is none.
func (g *Gate) known(ref record.Ref) (*version, error) {
	if v, ok := g.latest.Get(ref); ok {
		return v.(*version), nil
	}
	v := &version{}
	err := g.views.Read(func(tx *store.Tx) error {
		if row, found := tx.Object(ref); found {
			v = v.after(tx.ObjectAt(row.Seq))
			v.row = row
		}
		return nil
	})
	if err == nil {
		g.latest.Add(ref, v)
	}
	return v, err
}

// version is the latest that the log was given under one name.
type version struct {
	row        store.ObjectRow
	digest     [sha256.Size]byte
	role       string
	backup     *record.Backup
	generation int64
	deleting   time.Time
	// skipped is a later observation that converted to the same.
	skipped *record.Object
}

// replacedBy reports whether the fold would put o in v's place.
func (v *version) replacedBy(o *record.Object) bool {
	return v.row.UID == "" || projector.Supersedes(o, v.row)
}

// skippedAfter reports whether an observation later than o was left out.
func (v *version) skippedAfter(o *record.Object) bool {
	return v.skipped != nil && v.skipped.UID == o.UID && v.skipped.ResourceVersion != o.ResourceVersion &&
		projector.Supersedes(v.skipped, projector.RowAfter(o, v.row))
}

// newsIn returns the part of a manifest whose change is worth a record. An OpsRollout's spec cannot change, and its
// status lists every target, so to record each step of it would cost the square of their number.
func newsIn(o *record.Object) []byte {
	if rollout := record.As[opslogv1.OpsRollout](o); rollout != nil {
		return []byte(rollout.Status.Phase)
	}
	return o.Manifest
}

// after returns the version that o makes of v.
func (v *version) after(o *record.Object) *version {
	// A manifest holds its own version, so that still counts where writes name it.
	content := *o
	content.ResourceVersion, content.Found, content.Deletion, content.Manifest = "", false, nil, nil
	encoded, _ := json.Marshal(&content) // It is made of JSON.
	digest := sha256.Sum256(append(encoded, newsIn(o)...))
	next := &version{row: projector.RowAfter(o, v.row), digest: digest, role: o.Labels[apis.LabelRole], backup: o.Backup}
	next.generation, next.deleting = o.Generation, o.Deleting
	if v.skippedAfter(o) {
		next.skipped = v.skipped
	}
	return next
}
