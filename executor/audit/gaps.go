package audit

import (
	"slices"
	"time"

	"github.com/opslog/opslog/store"
)

// addGap adds the interval that a record ended, if it touches the range that was asked for.
func (l *listing) addGap(t trail, seq uint64) error {
	r, err := t.tx.Record(seq)
	// A bundle also holds the epoch before its range, and the gap that may have been open at its end.
	if err != nil || seq < t.scope.From || !t.scope.AsOf.IsZero() && r.UnwatchedSince().After(t.scope.AsOf) {
		return err
	}
	gap := Gap{Site: t.site, Seq: seq, Since: r.UnwatchedSince(), Until: r.Time, Reason: GapEngineDown}
	if r.Epoch == nil {
		gap.Reason = GapWatchFailed
	} else if r.Epoch.Break != nil {
		gap.Reason, gap.Since = GapLogReplaced, time.Time{}
	} else if gap.Since.IsZero() {
		gap.Reason = GapBeforeLog
	}
	l.addIfTouched(gap)
	return nil
}

func (l *listing) addIfTouched(gap Gap) {
	if (l.Until.IsZero() || gap.Since.Before(l.Until)) && (gap.Until.IsZero() || !gap.Until.Before(l.Since)) {
		l.page.Unwatched = append(l.page.Unwatched, gap)
	}
}

// addOutlastingGaps adds what no walk finds, since the index has a gap under the time at which it ended.
func (l *listing) addOutlastingGaps(t trail) error {
	if !l.Until.IsZero() {
		if seq, _ := t.tx.AuditFrom(store.Term{Field: store.FieldUnwatched}, store.PositionAt(l.Until)); seq != 0 {
			if err := l.addGap(t, seq); err != nil {
				return err
			}
		}
	}
	var until time.Time
	for _, seq := range slices.Backward(t.tx.WatchLists()) {
		r, err := t.tx.Record(seq)
		if err != nil {
			return err
		}
		if watched := Namespaces(r.Epoch.Namespaces); len(watched) > 0 && (l.Namespaces == nil || len(l.Namespaces.Within(watched)) < len(l.Namespaces)) {
			l.addIfTouched(Gap{Site: t.site, Seq: seq, Since: r.Time, Until: until, Reason: GapOtherNamespaces, Watched: watched.Within(l.Visible)})
		}
		until = r.Time
	}
	return nil
}
