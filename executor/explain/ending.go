package explain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
)

// Ending is how a finished op ended.
type Ending struct {
	Time    time.Time `json:"time"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	// Seq is the decision that ended it.
	Seq uint64 `json:"seq"`
	// Failures holds what the op's status says of each object that failed.
	Failures []string `json:"failures,omitempty"`
	// Waited is the fault that the op was waiting on when it ended, unless it succeeded.
	Waited *record.Wait `json:"waited,omitempty"`
}

func ending(tx *store.Tx, row store.OpRow, state *record.OpState, decision *record.Record) (*Ending, error) {
	status := state.Status
	e := &Ending{Time: decision.Decision.Now, Seq: row.Last}
	e.Reason, e.Message = Cause(status)
	if at := status.CompletionTimestamp; at != nil {
		e.Time = at.UTC()
	}
	if status.Phase == opsv1.OpsSucceed {
		return e, nil
	}
	for _, name := range slices.Sorted(maps.Keys(status.Components)) {
		for _, detail := range status.Components[name].ProgressDetails {
			if detail.Status == opsv1.ProgressFailed {
				e.Failures = append(e.Failures, Join(": ", detail.ObjectKey, detail.Message))
			}
		}
	}
	before, _, err := stateBefore(tx, decision, row.UID)
	if before != nil && len(before.Waits) > 0 {
		if w := before.Waits[0]; diagnose.RuleOf(w.Reason).Fault() || e.Time.Sub(w.Since) >= notable {
			w.Evidence = orEmpty(w.Evidence)
			e.Waited = new(wait.Worded(w))
		}
	}
	return e, err
}

// Cause returns an op's last condition.
func Cause(status opsv1.OpsRequestStatus) (reason, message string) {
	for _, c := range slices.Backward(status.Conditions) {
		if c.Type != opsv1.ConditionWaiting {
			return c.Reason, c.Message
		}
	}
	return "", ""
}

// stateBefore returns an op's state as a decision found it, and the decision that holds it.
func stateBefore(tx *store.Tx, decision *record.Record, uid string) (*record.OpState, *record.Record, error) {
	for _, seq := range slices.Backward(decision.Decision.Basis.States) {
		r, err := tx.Record(seq)
		if err != nil {
			return nil, nil, err
		}
		if state := replay.StateIn(r, uid); state != nil {
			return state, r, nil
		}
	}
	return nil, nil, nil
}

// The search for ops that have just failed reads at most so many records of a Cluster, and in all.
const (
	recentOfCluster = 200
	recentInAll     = 2000
	recentFailures  = 200
)

// latelyFailing returns the subject's Clusters that had one of the log's latest failed or aborted ops.
func (s Subject) latelyFailing(tx *store.Tx) (clusters []record.Key) {
	if s.Cluster != "" {
		cluster, _ := s.findCluster(tx) // The subject has been resolved.
		return []record.Key{cluster}
	}
	for _, phase := range []opsv1.OpsPhase{opsv1.OpsFailed, opsv1.OpsAborted} {
		term, below := store.IndexEntry{Field: store.FieldPhase, Value: strings.ToLower(string(phase))}, store.PositionEnd
		for range recentFailures {
			var entry uint64
			if entry, below = tx.AuditBelow(term, below); entry == 0 {
				break
			}
			if row, _ := tx.Audit(entry); row.Kind == store.AuditOp && (s.Namespace == "" || row.Cluster.Namespace == s.Namespace) {
				clusters = append(clusters, row.Cluster)
			}
		}
	}
	slices.SortFunc(clusters, func(a, b record.Key) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(clusters)
}

// justFailed returns, of each Cluster, the op that ended last, if that was lately and it failed or was aborted.
func justFailed(tx *store.Tx, clusters []record.Key) (failed []Op, err error) {
	for _, cluster := range clusters {
		within := min(recentOfCluster, recentInAll/len(clusters))
		if within == 0 {
			break
		}
		last, err := lastEnded(tx, cluster, within)
		if err != nil {
			return nil, err
		}
		if !last.Deleted && (last.Phase == opsv1.OpsFailed || last.Phase == opsv1.OpsAborted) {
			failed = append(failed, last)
		}
	}
	return failed, nil
}

// lastEnded returns the op that ended last within so many of a Cluster's latest records, or the zero Op.
func lastEnded(tx *store.Tx, cluster record.Key, within int) (last Op, err error) {
	for r := range tx.WalkBackwards(cluster, tx.Cursor().Seq) {
		if within--; within < 0 || last.Ending != nil {
			break
		}
		if r.Decision == nil {
			continue
		}
		// One decision ends all the ops that it finds finished, as in a dump.
		for _, state := range r.Decision.Ops {
			if row, found := tx.Op(cluster, state.UID); found && state.Status.Phase.Final() {
				op, err := Heading(tx, row)
				if err != nil {
					return last, err
				}
				if op.Ending != nil && (last.Ending == nil || op.Ending.Time.After(last.Ending.Time)) {
					last = op
				}
			}
		}
	}
	return last, nil
}
