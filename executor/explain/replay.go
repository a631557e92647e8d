package explain

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
)

// Report is the result of a replay, or of one page of it.
type Report struct {
	// Planner is the version that replayed.
	Planner   int `json:"planner"`
	Decisions int `json:"decisions"`
	Diverged  int `json:"diverged"`
	// First is the earliest decision that diverged.
	First *replay.Verdict `json:"firstDivergence,omitempty"`
	// OtherPlanner counts the decisions that another version made, and
	// OtherPlannerDiffer those of them that this version would make otherwise.
	OtherPlanner       int             `json:"otherPlanner"`
	OtherPlannerDiffer int             `json:"otherPlannerDiffer"`
	FirstOtherPlanner  *replay.Verdict `json:"firstOtherPlanner,omitempty"`
	// Compared counts the Cluster edits of another controller that were
	// compared with opslog's, and Differences lists those that differ.
	Compared    int                 `json:"compared"`
	Differences []replay.Difference `json:"differences"`
	// Agreements lists the others.
	Agreements []replay.Difference `json:"agreements"`
	// Next is the cursor of the next page, and empty in the last.
	Next string `json:"next,omitempty"`
}

// Add takes in the next page.
func (r *Report) Add(page Report) {
	r.Planner, r.Next = page.Planner, page.Next
	r.Decisions += page.Decisions
	r.Diverged += page.Diverged
	r.OtherPlanner += page.OtherPlanner
	r.OtherPlannerDiffer += page.OtherPlannerDiffer
	r.Compared += page.Compared
	r.First, r.FirstOtherPlanner = earlier(r.First, page.First), earlier(r.FirstOtherPlanner, page.FirstOtherPlanner)
	r.Differences = orEmpty(append(r.Differences, page.Differences...))
	r.Agreements = orEmpty(append(r.Agreements, page.Agreements...))
}

func earlier(a, b *replay.Verdict) *replay.Verdict {
	if a != nil && b != nil && b.Seq < a.Seq {
		return b
	}
	return cmp.Or(a, b)
}

// cursor is where a replay goes on. Head is fixed by the first page, so that a busy log does not keep it going.
type cursor struct {
	Cluster    record.Key
	From, Head uint64
}

// Replay replays the decisions among the next limit records of a subject.
func Replay(views *store.Store, planner replay.Planner, subject Subject, next string, limit int) (Report, error) {
	report := Report{Planner: planner.Version, Differences: []replay.Difference{}, Agreements: []replay.Difference{}}
	var at cursor
	if next != "" {
		raw, err := base64.RawURLEncoding.DecodeString(next)
		if err != nil || json.Unmarshal(raw, &at) != nil {
			return report, Invalid("%q is not a cursor that a replay gave", next)
		}
	}
	err := views.Read(func(tx *store.Tx) (err error) {
		at.Head = cmp.Or(at.Head, tx.Cursor().Seq)
		var op *store.OpRow
		clusters := []record.Key{{}}
		if !subject.Named() {
			clusters = tx.Clusters(subject.Namespace)
		} else if op, clusters[0], err = subject.Resolve(tx); err != nil {
			return err
		}
		for _, cluster := range clusters[max(slices.Index(clusters, at.Cluster), 0):] {
			from, through := uint64(0), at.Head
			if op != nil {
				from, through = op.First, cmp.Or(op.Last, through)
			}
			if cluster == at.Cluster {
				from = max(from, at.From)
			}
			for r := range tx.Walk(cluster, from) {
				if r.Seq > through {
					break
				}
				if limit--; limit < 0 {
					raw, err := json.Marshal(cursor{cluster, r.Seq, at.Head})
					report.Next = base64.RawURLEncoding.EncodeToString(raw)
					return err
				}
				if r.Decision != nil {
					err = report.check(tx, planner, r)
				} else {
					err = report.compare(tx, planner, r, op)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
	return report, err
}

func (r *Report) check(tx *store.Tx, planner replay.Planner, decision *record.Record) error {
	verdict, err := planner.Check(tx, decision)
	r.Decisions++
	if verdict.OtherPlanner {
		r.OtherPlanner++
	}
	switch {
	case verdict.Diverged():
		r.Diverged++
		r.First = earlier(r.First, &verdict)
	case verdict.Diff != "":
		r.OtherPlannerDiffer++
		r.FirstOtherPlanner = earlier(r.FirstOtherPlanner, &verdict)
	}
	return err
}

// compare judges another controller's edit at the op's first record, so that one page does.
func (r *Report) compare(tx *store.Tx, planner replay.Planner, first *record.Record, only *store.OpRow) error {
	o := first.Object()
	if o == nil || o.Kind != record.KindOpsRequest {
		return nil
	}
	op, found := tx.Op(o.Key(), o.UID)
	if otherOp := only != nil && only.UID != o.UID; otherOp || !found || op.First != first.Seq {
		return nil
	}
	difference, err := planner.Compare(tx, op)
	if difference != nil {
		r.Compared++
		for i, change := range difference.Edit {
			difference.Edit[i] = Readable(change)
		}
		for i, f := range difference.Fields {
			difference.Fields[i].Recorded, difference.Fields[i].Opslog = Readable(f.Recorded), Readable(f.Opslog)
		}
		if len(difference.Fields) > 0 {
			r.Differences = append(r.Differences, *difference)
		} else {
			r.Agreements = append(r.Agreements, *difference)
		}
	}
	return err
}
