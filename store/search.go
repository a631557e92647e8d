package store

import (
	"slices"
	"sort"
	"time"

	"github.com/opslog/opslog/events/record"
)

const tableSetbacks = "setback" // seq

// HistoryBackwards visits, latest first, the sequences up to and including
// `through` of the records about a Cluster, until visit returns false.
func (tx *Tx) HistoryBackwards(cluster record.Key, through uint64, visit func(seq uint64) bool) {
	prefix := key(tableHistory, cluster.Namespace, cluster.Name)
	first, visit := tx.shown(cluster, visit)
	if through < first {
		return
	}
	tx.check(tx.table.Scan(prefix+seqPart(first), prefixEnd(prefix+seqPart(through)), true, func(_ string, value []byte) bool {
		return visit(tx.parseSeq(value))
	}))
}

// Latest returns the last record about a Cluster up to and including `through`, or 0.
func (tx *Tx) Latest(cluster record.Key, through uint64) (latest uint64) {
	tx.HistoryBackwards(cluster, through, func(seq uint64) bool {
		latest = seq
		return false
	})
	return latest
}

// LatestAt returns the last record about a Cluster that was written by t, or 0.
func (tx *Tx) LatestAt(cluster record.Key, t time.Time) uint64 {
	for _, run := range slices.Backward(tx.Runs()) {
		written := sort.Search(int(run.Last+1-run.First), func(i int) bool {
			seq := tx.Latest(cluster, run.First+uint64(i))
			if seq < run.First {
				return false
			}
			r, err := tx.Record(seq)
			tx.check(err)
			return err != nil || r.Time.After(t)
		})
		if seq := tx.Latest(cluster, run.First-1+uint64(written)); seq >= run.First {
			return seq
		}
	}
	return 0
}

// A Run is a stretch of the log in which time never goes back, so it can be bisected.
type Run struct{ First, Last uint64 }

// Runs returns the log's runs in order. There is one, unless a clock was set back.
func (tx *Tx) Runs() (runs []Run) {
	first := uint64(1)
	for _, seq := range tx.seqs(key(tableSetbacks)) {
		runs, first = append(runs, Run{first, seq - 1}), seq
	}
	return append(runs, Run{first, tx.Cursor().Seq})
}

// PutSetback notes a record that is dated earlier than the one before it.
func (tx *Tx) PutSetback(seq uint64) { tx.setSeq(key(tableSetbacks, seqPart(seq)), seq) }
