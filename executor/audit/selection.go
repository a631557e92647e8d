package audit

import (
	"context"
	"fmt"
	"slices"

	"github.com/opslog/opslog/events/bundle/pack"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// depth says why a record is in a bundle, and so how far its references are
// followed. Following them all would lead back to the start of the log.
type depth uint8

const (
	// cited records bring nothing with them.
	cited depth = iota + 1
	// needed records are what a view was made of.
	needed
	// told records are what the bundle is about.
	told
)

// A selection is the records of one bundle.
type selection struct {
	pack.Manifest
	tx      *store.Tx
	visible Namespaces
	// chosen is indexed by sequence.
	chosen  []depth
	pending []uint64
}

func (s *selection) add(d depth, seqs ...uint64) {
	for _, seq := range seqs {
		if seq != 0 && s.chosen[seq] < d {
			s.chosen[seq], s.pending = d, append(s.pending, seq)
		}
	}
}

func (s *selection) seqs() (seqs []uint64) {
	for seq, d := range s.chosen {
		if d != 0 {
			seqs = append(seqs, uint64(seq))
		}
	}
	return seqs
}

// addHistory adds a Cluster's records in the range and, if there are any, its view at the start.
func (s *selection) addHistory(cluster record.Key) (err error) {
	if s.tx.Latest(cluster, s.Through) < s.From {
		return nil
	}
	s.tx.History(cluster, s.From, func(seq uint64) bool {
		if seq <= s.Through {
			s.add(told, seq)
		}
		return seq < s.Through
	})
	var planned uint64
	s.tx.HistoryBackwards(cluster, s.From-1, func(seq uint64) bool {
		var r *record.Record
		if r, err = s.tx.Record(seq); err != nil || seq <= planned {
			return false
		}
		if s.add(needed, seq); r.Decision != nil && planned == 0 {
			basis := r.Decision.Basis.All()
			s.add(needed, basis...)
			planned = slices.Max(append(basis, 0))
		}
		return true
	})
	return err
}

// addGaps adds the epoch in force at the start, each record in the range that ends a gap, and the first one after.
func (s *selection) addGaps() {
	epochs := s.tx.Epochs()
	if i, _ := slices.BinarySearch(epochs, s.From); i > 0 {
		s.add(cited, epochs[i-1])
	}
	for at := store.Position(""); ; at = at.Above() {
		var seq uint64
		if seq, at = s.tx.AuditFrom(store.Term{Field: store.FieldUnwatched}, at); seq >= s.From {
			s.add(cited, seq)
		}
		if seq == 0 || seq > s.Through {
			return
		}
	}
}

func (s *selection) addReferences(ctx context.Context) error {
	for len(s.pending) > 0 && ctx.Err() == nil {
		seq := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		// A long export must not push the engine's own records out of their cache.
		raw, err := s.tx.Stored(seq)
		if err != nil {
			return err
		}
		r, err := record.Decode(raw)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(NamespacesIn(r), func(namespace string) bool { return !s.visible.Has(namespace) }) || s.tx.Hides(seq) {
			return fmt.Errorf("the bundle needs record %d, which tells of another namespace: %w", seq, ErrForbidden)
		}
		s.follow(r)
	}
	return ctx.Err()
}

// NamespacesIn returns those that a record tells of. Whoever is shown it must be allowed them all.
func NamespacesIn(r *record.Record) []string {
	namespaces := []string{r.Key().Namespace}
	if o := r.Object(); o != nil {
		namespaces = append(namespaces, o.Namespace)
		if o.Event != nil {
			namespaces = append(namespaces, o.Event.About.Namespace)
		}
	}
	if r.Delivery != nil {
		namespaces = append(namespaces, r.Delivery.Cluster.Namespace)
	}
	if r.Epoch != nil {
		namespaces = append(namespaces, r.Epoch.Namespaces...)
	}
	return slices.DeleteFunc(namespaces, func(namespace string) bool { return namespace == "" })
}

func (s *selection) follow(r *record.Record) {
	d := s.chosen[r.Seq]
	switch {
	case d == cited:
		return
	case r.Decision != nil && d == told:
		s.add(needed, r.Decision.Basis.All()...)
	case r.Decision != nil:
		s.add(cited, r.Decision.Basis.States...)
	case r.Outcome != nil && d == told:
		s.add(needed, r.Outcome.Decision)
	}
	// The fold names an op by its first record, and would reopen one whose end it has not met.
	if o := r.Object(); o != nil && o.Kind == record.KindOpsRequest {
		op, _ := s.tx.Op(o.Key(), o.UID)
		if s.add(needed, op.First); op.Last < s.From {
			s.add(needed, op.Last)
		}
	}
}
