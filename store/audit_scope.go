package store

import (
	"time"

	"github.com/opslog/opslog/events/record"
)

const tableScope = "scope"

// Scope bounds the records that a bundle is about. Its others are context: what lies between them is unknown.
type Scope struct {
	From, Through uint64
	// AsOf is the time at which it ends.
	AsOf time.Time
}

// Holds reports whether a record is in the scope. The zero Scope, that of a whole log, holds all.
func (s Scope) Holds(seq uint64) bool { return s.Through == 0 || s.From <= seq && seq <= s.Through }

// Scope returns the scope of the views.
func (tx *Tx) Scope() Scope {
	s, _ := getRow[Scope](tx, key(tableScope))
	return s
}

// SetScope says that the views are those of a bundle.
func (tx *Tx) SetScope(s Scope) { tx.setRow(key(tableScope), s) }

// Unlist takes a record out of a Cluster's history. It can still be read by its sequence.
func (tx *Tx) Unlist(cluster record.Key, seq uint64) {
	tx.delete(key(tableHistory, cluster.Namespace, cluster.Name, seqPart(seq)))
}
