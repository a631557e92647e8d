package store

import (
	"sort"
	"time"

	"github.com/opslog/opslog/events/record"
)

// HistoryBackwards visits, latest first, the sequences up to and including
// `through` of the records about a Cluster, until visit returns false.
func (tx *Tx) HistoryBackwards(cluster record.Key, through uint64, visit func(seq uint64) bool) {
	prefix := key(tableHistory, cluster.Namespace, cluster.Name)
	tx.check(tx.table.scan(prefix, prefixEnd(prefix+seqPart(through)), true, func(_ string, value []byte) bool {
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
// It bisects, so where a clock was set back it finds one of the places at which t was passed.
func (tx *Tx) LatestAt(cluster record.Key, t time.Time) uint64 {
	through := sort.Search(int(tx.Cursor().Seq), func(i int) bool {
		seq := tx.Latest(cluster, uint64(i)+1)
		if seq == 0 {
			return false
		}
		r, err := tx.Record(seq)
		tx.check(err)
		return err != nil || r.Time.After(t)
	})
	return tx.Latest(cluster, uint64(through))
}
