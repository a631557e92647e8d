package store

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
	"time"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/record"
)

// ErrNoRecord is returned for a sequence that the store does not hold.
var ErrNoRecord = errors.New("no such record")

// Cursor is the last record that was folded.
type Cursor struct {
	Schema int
	Log    string
	Seq    uint64
	Hash   string
}

// Cursor returns the last record that was folded, or the zero Cursor.
func (tx *Tx) Cursor() Cursor {
	c, _ := getRow[Cursor](tx, key(tableCursor))
	return c
}

// SetCursor marks r as the last record that was folded.
func (tx *Tx) SetCursor(r *record.Record) {
	tx.setRow(key(tableCursor), Cursor{Schema: schema, Log: r.Log, Seq: r.Seq, Hash: r.Hash})
}

// PutRecord keeps a copy of r, and lists it in the history of a Cluster unless about is zero.
func (tx *Tx) PutRecord(r *record.Record, about record.Key) {
	tx.check(tx.table.Set(key(tableRecords, seqPart(r.Seq)), r.Raw))
	tx.written[r.Seq] = r
	if r.Epoch != nil {
		tx.setSeq(key(tableEpochs, seqPart(r.Seq)), r.Seq)
		tx.setSeq(key(tableLastEpoch), r.Seq)
	}
	if about == (record.Key{}) {
		return
	}
	tx.setSeq(key(tableHistory, about.Namespace, about.Name, seqPart(r.Seq)), r.Seq)
	o := r.Object()
	isClusterOrOp := o != nil && (o.Kind == record.KindCluster || o.Kind == record.KindOpsRequest)
	if r.Decision != nil || isClusterOrOp {
		tx.setRow(key(tableClusters, about.Namespace, about.Name), about)
	}
}

// Record returns one record, which must not be changed.
func (tx *Tx) Record(seq uint64) (*record.Record, error) {
	if r, ok := tx.written[seq]; ok {
		return r, nil
	}
	if r, ok := tx.records.Get(seq); ok {
		return r.(*record.Record), nil
	}
	raw, err := tx.Stored(seq)
	if err != nil {
		return nil, err
	}
	r, err := record.Decode(raw)
	if err != nil {
		tx.check(err)
		return nil, err
	}
	tx.records.Add(seq, r)
	return r, nil
}

// Stored returns the bytes of the views' copy of a record, without decoding them.
func (tx *Tx) Stored(seq uint64) ([]byte, error) {
	if raw := tx.get(key(tableRecords, seqPart(seq))); raw != nil {
		return raw, nil
	}
	return nil, fmt.Errorf("record %d: %w", seq, ErrNoRecord)
}

// linked returns a record that a row points to. Only damaged views lack it: then tx fails, and the record is empty.
func (tx *Tx) linked(seq uint64) *record.Record {
	r, err := tx.Record(seq)
	if err != nil {
		tx.check(err)
		return &record.Record{}
	}
	return r
}

// ObjectAt returns the object in a record that a row points to. If the views are damaged, it is empty and tx fails.
func (tx *Tx) ObjectAt(seq uint64) *record.Object {
	if o := tx.linked(seq).Object(); o != nil {
		return o
	}
	return &record.Object{}
}

// Records yields records that rows point to. If the views are damaged, it ends early and tx fails.
func (tx *Tx) Records(seqs []uint64) iter.Seq[*record.Record] {
	return func(yield func(*record.Record) bool) { slices.Values(seqs)(tx.reading(yield)) }
}

// Walk yields the records of History.
func (tx *Tx) Walk(cluster record.Key, from uint64) iter.Seq[*record.Record] {
	return func(yield func(*record.Record) bool) { tx.History(cluster, from, tx.reading(yield)) }
}

// WalkBackwards yields the records of HistoryBackwards.
func (tx *Tx) WalkBackwards(cluster record.Key, through uint64) iter.Seq[*record.Record] {
	return func(yield func(*record.Record) bool) { tx.HistoryBackwards(cluster, through, tx.reading(yield)) }
}

func (tx *Tx) reading(yield func(*record.Record) bool) func(seq uint64) bool {
	return func(seq uint64) bool {
		r := tx.linked(seq)
		return tx.err == nil && yield(r)
	}
}

// History visits, in order, the sequences from `from` on of the records about
// a Cluster, until visit returns false.
func (tx *Tx) History(cluster record.Key, from uint64, visit func(seq uint64) bool) {
	prefix := key(tableHistory, cluster.Namespace, cluster.Name)
	first, visit := tx.shown(cluster, visit)
	tx.check(tx.table.Scan(prefix+seqPart(max(from, first)), prefixEnd(prefix), false, func(_ string, value []byte) bool {
		return visit(tx.parseSeq(value))
	}))
}

// Clusters returns every Cluster that has a history, deleted ones too, in one
// namespace or in all if it is empty.
func (tx *Tx) Clusters(namespace string) []record.Key {
	return slices.DeleteFunc(rows[record.Key](tx, namespacePrefix(tableClusters, namespace)), tx.hidesCluster)
}

// HasHistory reports whether Clusters lists a Cluster.
func (tx *Tx) HasHistory(cluster record.Key) bool {
	return tx.get(key(tableClusters, cluster.Namespace, cluster.Name)) != nil && !tx.hidesCluster(cluster)
}

// Namespaces returns, in order, the namespaces of all that Clusters lists. It reads one row of each.
func (tx *Tx) Namespaces() []string {
	namespaces := []string{}
	for from := key(tableClusters); from != ""; {
		low := from
		from = ""
		for _, value := range tx.between(low, prefixEnd(key(tableClusters)), false) {
			namespace := parseRow[record.Key](tx, value).Namespace
			if next := prefixEnd(key(tableClusters, namespace)); next > low {
				from = next
				if namespace != record.DefinitionsKey.Namespace {
					namespaces = append(namespaces, namespace)
				}
			}
			break
		}
	}
	return namespaces
}

// Epochs returns the sequences of the epoch records, in order.
func (tx *Tx) Epochs() []uint64 { return tx.seqs(key(tableEpochs)) }

// LastEpoch returns the sequence of the latest epoch record, or 0.
func (tx *Tx) LastEpoch() uint64 { return tx.getSeq(key(tableLastEpoch)) }

// Epoch returns the latest epoch, or the zero Epoch.
func (tx *Tx) Epoch() record.Epoch {
	if seq := tx.LastEpoch(); seq != 0 {
		return ptr.Deref(tx.linked(seq).Epoch, record.Epoch{})
	}
	return record.Epoch{}
}

// Decided is a Cluster's latest decision, with the outcomes recorded for it.
type Decided struct {
	Seq      uint64
	Outcomes []uint64 `json:",omitempty"`
}

// Decided returns a Cluster's latest decision, or the zero Decided.
func (tx *Tx) Decided(cluster record.Key) Decided {
	d, _ := getRow[Decided](tx, key(tableDecided, cluster.Namespace, cluster.Name))
	return d
}

// LastDecision returns what Decided points to, or the zero Decision.
func (tx *Tx) LastDecision(cluster record.Key) record.Decision {
	if seq := tx.Decided(cluster).Seq; seq != 0 {
		return ptr.Deref(tx.linked(seq).Decision, record.Decision{})
	}
	return record.Decision{}
}

// PutDecided replaces a Cluster's latest decision.
func (tx *Tx) PutDecided(cluster record.Key, d Decided) {
	tx.setRow(key(tableDecided, cluster.Namespace, cluster.Name), d)
}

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
			return seq >= run.First && tx.linked(seq).Time.After(t)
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

// FirstFrom returns the first record of a run that was written at t or later, or else the one after the run.
func (tx *Tx) FirstFrom(run Run, t time.Time) (seq uint64, err error) {
	earlier := sort.Search(int(run.Last+1-run.First), func(i int) bool {
		r, failure := tx.Record(run.First + uint64(i))
		err = cmp.Or(err, failure)
		return failure != nil || !r.Time.Before(t)
	})
	return run.First + uint64(earlier), err
}

// PutSetback notes a record that is dated earlier than the one before it.
func (tx *Tx) PutSetback(seq uint64) { tx.setSeq(key(tableSetbacks, seqPart(seq)), seq) }

// Scope bounds the records that a bundle is about. Its others are context: what lies between them is unknown.
type Scope struct {
	From, Through uint64
	// AsOf is the time at which it ends.
	AsOf time.Time
}

// Holds reports whether a record is in the scope. The zero Scope, that of a whole log, holds all.
func (s Scope) Holds(seq uint64) bool {
	within := s.From <= seq && seq <= s.Through
	return within || s.Through == 0
}

// Scope returns the scope of the views.
func (tx *Tx) Scope() Scope {
	s, _ := getRow[Scope](tx, key(tableScope))
	return s
}

// SetScope says that the views are those of a bundle.
func (tx *Tx) SetScope(s Scope) { tx.setRow(key(tableScope), s) }

// Unlist takes a record out of a Cluster's history. It can still be read by its sequence.
func (tx *Tx) Unlist(cluster record.Key, seq uint64) {
	tx.delete(key(tableHistory, cluster.Namespace, cluster.Name, seqPart(seq)))
}
