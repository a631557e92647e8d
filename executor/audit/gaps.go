package audit

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

const (
	// maxGaps bounds the gaps of one site in an answer. One more stands for all that are earlier.
	maxGaps = 1000
	// catchUpTime is how long after the end of a gap a change may still be from within it, unless the log says when that was over.
	catchUpTime = 5 * time.Second
)

var unwatched = store.IndexEntry{Field: store.FieldUnwatched}

// gaps returns those that touch a query's range: first those that last or leave something out, and then the rest, latest first.
func (t trail) gaps(q Query, behind *Gap) ([]Gap, error) {
	var gaps []Gap
	if behind != nil {
		gap := *behind
		gap.Site, gap.Seq = t.site, t.tx.Cursor().Seq
		if last, err := t.tx.Record(gap.Seq); err == nil && gap.Since.IsZero() {
			gap.Since = last.Time
		}
		gaps = append(gaps, gap)
	}
	gaps = append(gaps, t.partialGaps(q)...)
	// The index has a gap under the time at which it ended, or at which its engine began to catch up.
	below := store.PositionEnd
	if !q.Until.IsZero() {
		if seq, at := t.tx.AuditFrom(unwatched, store.PositionAt(q.Until)); seq != 0 {
			below = at.Above()
		}
	}
	for count := 0; below >= store.PositionAt(q.Since); count++ {
		var seq uint64
		if seq, below = t.tx.AuditBelow(unwatched, below); seq == 0 {
			break
		}
		gap, err := t.gap(seq)
		if err != nil {
			return nil, err
		}
		if count == maxGaps {
			gaps = append(gaps, Gap{Site: t.site, Seq: seq, Since: q.Since, Until: gap.Until, Reason: GapMany})
			break
		}
		// A bundle also holds the epoch before its range, and the gap that may have been open at its end.
		if afterScope := !t.scope.AsOf.IsZero() && gap.Since.After(t.scope.AsOf); !afterScope && seq >= t.scope.From {
			gaps = append(gaps, gap)
		}
	}
	return slices.DeleteFunc(gaps, func(gap Gap) bool {
		return !q.Until.IsZero() && !gap.Since.Before(q.Until) || !gap.Until.IsZero() && gap.Until.Before(q.Since)
	}), nil
}

// gap returns the interval that a record ended.
func (t trail) gap(seq uint64) (Gap, error) {
	row, _ := t.tx.Audit(seq)
	r, err := t.tx.Record(seq)
	if err != nil {
		return Gap{}, err
	}
	gap := Gap{Site: t.site, Seq: seq, Since: row.Since, Until: r.Time, Reason: GapEngineDown}
	switch {
	case r.Epoch == nil:
		gap.Reason = GapWatchFailed
	case r.Epoch.Break != nil:
		gap.Reason, gap.Since = GapLogReplaced, time.Time{}
	case gap.Since.IsZero():
		gap.Reason = GapBeforeLog
	}
	if caughtUp, err := t.tx.Record(row.CaughtUp); err == nil {
		gap.Until = caughtUp.Time
	}
	return gap, nil
}

// partialGaps returns the times in which only some namespaces, or only some kinds, were watched.
func (t trail) partialGaps(q Query) (gaps []Gap) {
	var until time.Time
	for _, r := range slices.Backward(t.tx.WatchLists()) {
		watched := Namespaces(r.Epoch.Namespaces)
		asksBeyond := q.Namespaces == nil || len(q.Namespaces.Within(watched)) < len(q.Namespaces)
		if len(watched) > 0 && asksBeyond {
			gaps = append(gaps, Gap{Site: t.site, Seq: r.Seq, Since: r.Time, Until: until, Reason: GapOtherNamespaces,
				Watched: watched.Within(q.Visible)})
		}
		if unread := store.UnreadKinds(r.Epoch); len(unread) > 0 {
			gaps = append(gaps, Gap{Site: t.site, Seq: r.Seq, Since: r.Time, Until: until, Reason: GapKindsUnread, Kinds: unread})
		}
		until = r.Time
	}
	return gaps
}

// unwatchedBefore returns the earliest time at which the change that r shows may have been made. It is zero if that was watched.
func (t trail) unwatchedBefore(r *record.Record) time.Time {
	gap, found := t.gapAround(r)
	o := r.Object()
	if !found || o == nil {
		return gap.Since
	}
	// An engine that watches more than the one before finds all that has changed since that was last watched.
	lists := t.tx.WatchLists()
	for i := slices.IndexFunc(lists, func(list *record.Record) bool { return list.Seq == gap.Seq }); i > 0; i-- {
		earlier := lists[i-1].Epoch
		inNamespaces := o.Namespace == "" || len(earlier.Namespaces) == 0 || slices.Contains(earlier.Namespaces, o.Namespace)
		if inNamespaces && !slices.Contains(store.UnreadKinds(earlier), string(o.Kind)) {
			break
		}
		gap, _ = t.tx.Audit(lists[i-1].Seq)
	}
	// The time before the log has no start.
	return cmp.Or(gap.Since, o.Created)
}

// gapAround returns the gap, if any, in which the change that r shows may have been made.
func (t trail) gapAround(r *record.Record) (store.AuditRow, bool) {
	at := store.PositionAt(r.Time)
	seq, position := t.tx.AuditBelow(unwatched, at)
	// An engine may have started again within the second.
	for seq > r.Seq {
		at = position
		seq, position = t.tx.AuditBelow(unwatched, at)
	}
	if gap, found := t.tx.Audit(seq); found {
		if r.Seq < gap.CaughtUp || gap.CaughtUp == 0 && r.Time.Sub(gap.Time) < catchUpTime {
			return gap, true
		}
	}
	// A watch that had failed delivers before the checkpoint that says so.
	seq, _ = t.tx.AuditFrom(unwatched, at)
	if gap, found := t.tx.Audit(seq); found && gap.Since.Before(r.Time) {
		return gap, true
	}
	return store.AuditRow{}, false
}
