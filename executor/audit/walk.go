package audit

import "github.com/opslog/opslog/store"

// A filter is the union of some terms' indexes.
type filter []posting

// A posting remembers where the last seek in an index ended. A walk only goes
// down, so that stays the answer until the walk has passed it.
type posting struct {
	term  store.IndexEntry
	at    store.Position
	entry uint64
}

func anyOf(field string, values ...string) (f filter) {
	for _, value := range values {
		f = append(f, posting{term: store.IndexEntry{Field: field, Value: value}, at: store.PositionEnd})
	}
	return f
}

func (f filter) last(tx *store.Tx, below store.Position) (last posting) {
	for i := range f {
		p := &f[i]
		if p.at >= below {
			p.entry, p.at = tx.AuditBelow(p.term, below)
		}
		if p.at > last.at {
			last = *p
		}
	}
	return last
}

// A walk goes down the intersection of filters. Each filter leaps to where another has its next entry.
type walk struct {
	trail
	filters      []filter
	below, floor store.Position
	// at is how far it has come, or empty at the end. entry is 0 unless every filter has one there.
	at    store.Position
	entry uint64
}

func newWalk(t trail, below, floor store.Position, filters []filter) *walk {
	w := &walk{trail: t, filters: filters, below: below, floor: floor}
	w.step()
	return w
}

func (w *walk) step() {
	for i, f := range w.filters {
		p := f.last(w.tx, w.below)
		if p.at < w.floor {
			w.at, w.entry = "", 0
			return
		}
		if i == 0 {
			w.entry = p.entry
		} else if p.at != w.at {
			w.entry = 0
		}
		w.at, w.below = p.at, p.at.Above()
	}
	if w.entry != 0 {
		w.below = w.at
	}
}
