package notify

import (
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

const (
	// stride is how many records one look reads, and how many a successor may have to read again.
	stride = 10000
	// gatherFor is how long a failure's message waits for other ops that fail the same way.
	gatherFor = 3 * time.Second
)

// cursor says how far a site's log has been searched for failures.
type cursor struct {
	Log string `json:"log"`
	Seq uint64 `json:"seq"`
	// Since is when the search began. An op that ended earlier is history, however late it is recorded.
	Since time.Time `json:"since"`
}

// findFailures reads the log, since an op can fail and be deleted between two answers.
func (t *tracker) findFailures(tx *store.Tx, site string, now time.Time) error {
	head, at := tx.Cursor(), t.Cursors[site]
	if head.Seq == 0 {
		return nil
	}
	if at.Log != head.Log || at.Seq > head.Seq {
		t.Cursors[site], t.unsaved = cursor{Log: head.Log, Seq: head.Seq, Since: now.Truncate(time.Second)}, true
		return nil
	}
	for last := min(head.Seq, at.Seq+stride); at.Seq < last; t.Cursors[site] = at {
		r, err := tx.Record(at.Seq + 1)
		if err != nil {
			return err
		}
		failed, err := failedIn(tx, r)
		if err != nil {
			return err
		}
		for _, op := range failed {
			if !op.Ending.Time.Before(at.Since) {
				t.failed(site, op, now)
			}
		}
		if at.Seq++; at.Seq%stride == 0 {
			t.unsaved = true
		}
	}
	return nil
}

// failedIn returns the ops that a record ends as Failed. An op is Aborted by someone's choice.
func failedIn(tx *store.Tx, r *record.Record) (failed []explain.Op, _ error) {
	if r.Decision == nil {
		return nil, nil
	}
	for _, state := range r.Decision.Ops {
		if state.Status.Phase != opsv1.OpsFailed {
			continue
		}
		if row, _ := tx.Op(r.Decision.Cluster, state.UID); row.Last == r.Seq {
			op, err := explain.Heading(tx, row)
			if err != nil {
				return nil, err
			}
			if op.Ending != nil {
				failed = append(failed, op)
			}
		}
	}
	return failed, nil
}

// failed tells of an op, together with those that have just failed for the same cause.
func (t *tracker) failed(site string, op explain.Op, now time.Time) {
	cause := subjectOf(site, op.Namespace, op.Ending.Reason, clip(op.Ending.Message, maxText))
	for _, n := range t.Notices {
		if op.Ending.Waited != nil && n.Subjects[subjectOf(site, op.Namespace, op.Cluster)] {
			cause = n.Message.ID
		}
	}
	for _, n := range t.Notices {
		if n.Cause == cause && n.gathering(now) {
			n.Message.affect(affectedOp(op))
			t.unsaved = true
			return
		}
	}
	t.add(cause, t.failure(site, op), now).Ended = now
}

func (n *notice) gathering(now time.Time) bool {
	return n.Message.Kind == OpFailed && now.Sub(n.Ended).Abs() < gatherFor
}
