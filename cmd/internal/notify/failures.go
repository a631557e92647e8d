package notify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/store"
)

const (
	// stride is how many records one look reads, and how many a successor may have to read again.
	stride = 10000
	// gatherFor is how long a failure waits for other ops that fail the same way, and for its Cluster to show how it was left.
	gatherFor = 3 * time.Second
	// reasonTimedOut stands in for Aborted, which an op's status also says of someone's choice.
	reasonTimedOut = "TimedOut"
)

// Failed reports whether an op has ended in a way that nobody chose.
func Failed(op explain.Op) bool {
	return op.Ending != nil && (op.Phase == opsv1.OpsFailed || timedOut(op))
}

// timedOut goes by the message, in which opslog and KubeBlocks both name the field. Nothing else in a status tells.
func timedOut(op explain.Op) bool {
	return op.Phase == opsv1.OpsAborted && strings.Contains(op.Ending.Message, "(timeoutSeconds)")
}

// failedOp is a failure that has been found, and has no notice yet.
type failedOp struct {
	Message Message `json:"message"`
	// Waited is the reason of its last wait, if that was notable.
	Waited record.Reason `json:"waited,omitempty"`
	// found is when this process first had it.
	found time.Time
}

func (f *failedOp) subject() string {
	return subjectOf(f.Message.Site, f.Message.Namespace, f.Message.Cluster)
}

// cursor says how far a site's log has been searched for failures.
type cursor struct {
	Log string `json:"log"`
	Seq uint64 `json:"seq"`
	// Since is when the search began. An op that ended earlier is history, however late it is recorded.
	Since time.Time `json:"since"`
}

// begin notes when the search of a site's log begins, which may be long before that log can be read.
func (t *tracker) begin(s site, since time.Time) {
	if _, begun := t.Cursors[s.Name]; !begun && (s.State == explain.SiteConnected || !s.LastContact.IsZero()) {
		t.Cursors[s.Name], t.unsaved = cursor{Since: since}, true
	}
}

// findFailures reads the log, since an op can fail and be deleted between two answers.
// A log that has replaced another is read from the time since.
func (t *tracker) findFailures(tx *store.Tx, site string, since time.Time) error {
	head, at := tx.Cursor(), t.Cursors[site]
	if head.Seq == 0 {
		return nil
	}
	if at.Log != head.Log || at.Seq > head.Seq {
		if at.Log == "" {
			since = cmp.Or(at.Since, since)
		}
		// An op's times are in whole seconds.
		since = since.Truncate(time.Second)
		runs := tx.Runs()
		first, err := tx.FirstFrom(runs[len(runs)-1], since)
		if err != nil {
			return err
		}
		at = cursor{Log: head.Log, Seq: first - 1, Since: since}
		t.Cursors[site], t.unsaved = at, true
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
				t.failed(site, op)
			}
		}
		if state := failedOpsRollout(r); state != nil && !state.Since.Before(at.Since) {
			t.Failures, t.unsaved = append(t.Failures, &failedOp{Message: t.opsRolloutFailure(site, r.Key(), state)}), true
		}
		if at.Seq++; at.Seq%stride == 0 {
			t.unsaved = true
		}
	}
	return nil
}

// failedIn returns the ops that have failed with a record.
func failedIn(tx *store.Tx, r *record.Record) (failed []explain.Op, _ error) {
	if r.Decision == nil {
		return nil, nil
	}
	for _, state := range r.Decision.Ops {
		if state.Status.Phase != opsv1.OpsFailed && state.Status.Phase != opsv1.OpsAborted {
			continue
		}
		if row, _ := tx.Op(r.Decision.Cluster, state.UID); row.Last == r.Seq {
			op, err := explain.Heading(tx, row)
			if err != nil {
				return nil, err
			}
			if Failed(op) {
				failed = append(failed, op)
			}
		}
	}
	return failed, nil
}

// failedOpsRollout returns the state of one that is found, in this very record, never to work.
func failedOpsRollout(r *record.Record) *record.OpsRolloutState {
	if d := r.Decision; d != nil {
		if state := d.Memory.OpsRollout; state != nil && state.Phase == opslogv1.RolloutFailed && state.Since.Equal(d.Now) {
			return state
		}
	}
	return nil
}

func (t *tracker) failed(site string, op explain.Op) {
	f := &failedOp{Message: t.failure(site, op)}
	if w := op.Ending.Waited; w != nil {
		f.Waited = w.Reason
	}
	t.Failures, t.unsaved = append(t.Failures, f), true
}

// tellFailures makes one notice of the ops that have failed in one way, less those whose cause has a notice of its own.
func (t *tracker) tellFailures(now time.Time) {
	var held []*failedOp
	byCause := map[string]*notice{}
	for _, f := range t.Failures {
		f.found = cmp.Or(f.found, now)
		cause := subjectOf(f.Message.Site, f.Message.Namespace, f.Message.Reason, f.Message.Cause)
		_, confirming := t.urgentSince[f.subject()]
		switch n := t.standingFor(f); {
		case now.Sub(f.found) < gatherFor && byCause[cause] == nil:
			held = append(held, f)
		case n != nil:
			n.Message.fail(f.Message.Affected)
		case confirming && f.Waited != "":
			held = append(held, f)
		case byCause[cause] != nil:
			byCause[cause].Message.affect(f.Message.Affected)
		default:
			byCause[cause] = t.add(cause, f.Message, now)
			byCause[cause].Ended = now
		}
	}
	t.Failures, t.unsaved = held, t.unsaved || len(held) < len(t.Failures)
}

// standingFor returns the notice of the trouble that an op gave up on, or nil. If that
// trouble went with the op, it will be resolved, and nobody must take that for a success.
func (t *tracker) standingFor(f *failedOp) *notice {
	subject := f.subject()
	if _, over := t.quietSince[subject]; over || f.Waited == "" {
		return nil
	}
	// An op that fails at routine work does so for a reason of its own.
	followed := symptom(f.Waited) && (f.Message.Reason == reasonTimedOut || diagnose.OfMembers(f.Waited))
	for _, n := range t.Notices {
		if covers := followed || slices.Contains(n.Faults, f.Waited); n.Subjects[subject] && covers {
			return n
		}
	}
	return nil
}
