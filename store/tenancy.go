package store

import (
	"math"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
)

// Since returns the same views for someone who must not see what an earlier namespace of the same name held.
// created says when the present one was made, by the API server's clock.
//
// Histories and lists of Clusters and ops leave that out. A record can still be read by its sequence,
// since a later decision may rest on it: ask Hides before showing it.
func (s *Store) Since(created func(namespace string) time.Time) *Store {
	restricted := *s
	restricted.created = created
	return &restricted
}

// Hides reports whether a record tells of an earlier namespace.
//
// It goes by when objects were created where it can. An engine that was down records the end of
// the old objects late, among the new ones.
func (tx *Tx) Hides(seq uint64) bool {
	if tx.created == nil {
		return false
	}
	r, err := tx.Record(seq)
	if err != nil {
		return true
	}
	switch {
	case tx.hidesOpsRollout(r.Key()):
		return true
	case r.Decision != nil:
		return tx.hidesDecision(r)
	case r.Delivery != nil:
		return tx.predates(r.Delivery.Cluster.Namespace, r.Time)
	case r.Outcome != nil && tx.Hides(r.Outcome.Decision):
		return true
	}
	return tx.hidesObject(r)
}

func (tx *Tx) hidesObject(r *record.Record) bool {
	switch o := r.Object(); {
	case o == nil:
		return false
	case !o.Created.IsZero():
		return tx.predates(o.Namespace, o.Created)
	default:
		// A deletion may say no more than the UID.
		row, _ := tx.Object(o.Ref)
		createdEarlier := row.UID == o.UID && !row.Created.IsZero() && tx.predates(o.Namespace, row.Created)
		return createdEarlier || tx.predates(o.Namespace, r.Time)
	}
}

func (tx *Tx) hidesDecision(r *record.Record) bool {
	cluster := r.Decision.Cluster
	if tx.predates(cluster.Namespace, r.Time) && tx.reused(cluster) {
		return true
	}
	var current bool
	for seen := range tx.Records(r.Decision.Basis.Objects) {
		o := seen.Object()
		if o == nil || o.Namespace != cluster.Namespace {
			continue
		}
		// Only the object counts: to ask about the decision that wrote it would lead back through all the others.
		// A deleted op still has a state, which the decision may hold.
		if !tx.hidesObject(seen) {
			current = true
		} else if !o.Gone || o.Kind == record.KindOpsRequest {
			return true
		}
	}
	return !current && tx.reused(cluster)
}

func (tx *Tx) predates(namespace string, t time.Time) bool {
	return tx.created != nil && namespace != "" && t.Before(tx.created(namespace))
}

// reused reports whether a Cluster's history began in an earlier namespace.
func (tx *Tx) reused(cluster record.Key) bool {
	if tx.created == nil {
		return false
	}
	for _, value := range tx.scan(key(tableHistory, cluster.Namespace, cluster.Name)) {
		first, err := tx.Record(tx.parseSeq(value))
		if err == nil && first.Object() == nil {
			return tx.predates(cluster.Namespace, first.Time)
		}
		return err != nil || tx.Hides(first.Seq)
	}
	return false
}

// shown returns the first record of a Cluster's history that may be shown, and a visit that skips those after it that may not.
func (tx *Tx) shown(cluster record.Key, visit func(seq uint64) bool) (uint64, func(seq uint64) bool) {
	if tx.hidesOpsRollout(cluster) {
		return math.MaxUint64, visit
	}
	if !tx.reused(cluster) {
		return 0, visit
	}
	created := tx.created
	tx.created = nil
	last := tx.LatestAt(cluster, created(cluster.Namespace))
	tx.created = created
	return last + 1, func(seq uint64) bool { return tx.Hides(seq) || visit(seq) }
}

func (tx *Tx) hidesCluster(cluster record.Key) bool {
	return tx.hidesOpsRollout(cluster) || tx.reused(cluster) && tx.Latest(cluster, tx.Cursor().Seq) == 0
}

func (tx *Tx) hidesOp(op OpRow) bool { return tx.created != nil && tx.Hides(op.First) }

func (tx *Tx) shownOps(ops []OpRow) []OpRow { return slices.DeleteFunc(ops, tx.hidesOp) }
