// Package projector folds the log into views.
//
// A view depends on a prefix of the log and on nothing else. Rows and the
// cursor share one batch, so a crash can lose recent work but cannot leave a
// record half applied. A record at or below the cursor changes nothing.
// It is not a supported API.
package projector

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// Apply folds records, which continue the log at the store's cursor, and
// returns the Clusters whose views may have changed.
func Apply(views *store.Store, records []*record.Record) ([]record.Key, error) {
	return apply(views, records, true)
}

// ApplyExcerpt folds records in rising order that need not be neighbours in
// their log. The caller has established by other means that they are genuine.
func ApplyExcerpt(views *store.Store, records []*record.Record) ([]record.Key, error) {
	return apply(views, records, false)
}

func apply(views *store.Store, records []*record.Record, chained bool) ([]record.Key, error) {
	f := fold{chained: chained, seen: sets.New[record.Key]()}
	err := views.Update(func(tx *store.Tx) error {
		f.tx = tx
		cursor := tx.Cursor()
		var last *record.Record
		for _, r := range records {
			if r.Seq <= cursor.Seq {
				continue
			}
			if follows := r.Seq == cursor.Seq+1 && r.Prev == cursor.Hash; chained && !follows {
				return fmt.Errorf("%w: record %d does not follow record %d, where they end", store.ErrDamaged, r.Seq, cursor.Seq)
			}
			if err := noteSetback(tx, cursor.Seq, r); err != nil {
				return err
			}
			f.record(r)
			f.work(r.Object())
			f.opsRollouts(r)
			f.audit(r)
			if chained {
				tx.GrowTree(r)
			}
			last, cursor.Seq, cursor.Hash = r, r.Seq, r.Hash
		}
		if last != nil {
			tx.SetCursor(last)
		}
		f.touchDependents()
		return nil
	})
	return f.touched, err
}

// noteSetback indexes r if a clock was set back since the record that was folded before it.
func noteSetback(tx *store.Tx, previous uint64, r *record.Record) error {
	if previous == 0 {
		return nil
	}
	before, err := tx.Record(previous)
	if err == nil && r.Time.Before(before.Time) {
		tx.PutSetback(r.Seq)
	}
	return err
}

// ApplyBundle folds the next records of a bundle. A bundle holds the decisions
// that its own refer to, but not what those refer to in turn. They stay out of
// the histories, so that nothing tries to replay or tell them.
func ApplyBundle(views *store.Store, scope store.Scope, records []*record.Record) error {
	if _, err := ApplyExcerpt(views, records); err != nil {
		return err
	}
	return views.Update(func(tx *store.Tx) error {
		tx.SetScope(scope)
		absent := func(seq uint64) bool {
			_, err := tx.Stored(seq)
			return err != nil
		}
		for _, r := range records {
			unusable := r.Outcome != nil && absent(r.Outcome.Decision)
			if r.Decision != nil {
				unusable = !scope.Holds(r.Seq) || slices.ContainsFunc(r.Decision.Basis.All(), absent)
			}
			if unusable {
				tx.Unlist(r.Key(), r.Seq)
			}
		}
		return nil
	})
}
