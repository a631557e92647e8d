package projector

import (
	"slices"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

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
			if r.Decision != nil && (!scope.Holds(r.Seq) || slices.ContainsFunc(r.Decision.Basis.All(), absent)) ||
				r.Outcome != nil && absent(r.Outcome.Decision) {
				tx.Unlist(r.Key(), r.Seq)
			}
		}
		return nil
	})
}
