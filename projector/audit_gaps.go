package projector

import (
	"slices"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// auditWatch lists the interval, if any, that an epoch or a checkpoint ends. An epoch's lasts until its writer has caught up.
func (f *fold) auditWatch(r *record.Record) {
	open, catchingUp := f.tx.Audit(f.tx.AuditMark(markCatchingUp, ""))
	if r.Checkpoint != nil && catchingUp {
		if f.tx.PutAuditMark(markCatchingUp, "", 0); r.Checkpoint.CaughtUp {
			open.CaughtUp = r.Seq
			f.tx.PutAudit(open)
		}
	}
	since := r.UnwatchedSince()
	if r.Epoch == nil && since.IsZero() {
		return
	}
	if r.Epoch != nil {
		// The engine before ended without catching up. An excerpt may only lack its checkpoints.
		if catchingUp && f.chained && !open.Since.IsZero() && !since.IsZero() {
			since = open.Since
		}
		f.tx.PutAuditMark(markCatchingUp, "", r.Seq)
		f.auditWatchList(r)
	}
	f.tx.PutAudit(store.AuditRow{Seq: r.Seq, Kind: store.AuditUnwatched, Time: second(r.Time), Since: since})
}

func (f *fold) auditWatchList(r *record.Record) {
	last := &record.Epoch{}
	if lists := f.tx.WatchLists(); len(lists) > 0 {
		last = lists[len(lists)-1].Epoch
	}
	if !slices.Equal(last.Namespaces, r.Epoch.Namespaces) || !slices.Equal(store.UnreadKinds(last), store.UnreadKinds(r.Epoch)) {
		f.tx.PutWatchList(r.Seq)
	}
}
