package store

import (
	"errors"
	"fmt"
	"slices"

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
	raw := tx.get(key(tableRecords, seqPart(seq)))
	if raw == nil {
		return nil, fmt.Errorf("record %d: %w", seq, ErrNoRecord)
	}
	r, err := record.Decode(raw)
	if err != nil {
		tx.check(err)
		return nil, err
	}
	tx.records.Add(seq, r)
	return r, nil
}

// object returns the object in a record that a row points to.
func (tx *Tx) object(seq uint64) *record.Object {
	r, err := tx.Record(seq)
	if err != nil {
		tx.check(err)
		return nil
	}
	return r.Object()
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
		tx.check(tx.table.Scan(low, prefixEnd(key(tableClusters)), false, func(_ string, value []byte) bool {
			namespace := parseRow[record.Key](tx, value).Namespace
			if next := prefixEnd(key(tableClusters, namespace)); next > low {
				namespaces, from = append(namespaces, namespace), next
			}
			return false
		}))
	}
	return namespaces
}

// Epochs returns the sequences of the epoch records, in order.
func (tx *Tx) Epochs() []uint64 { return tx.seqs(key(tableEpochs)) }

// LastEpoch returns the sequence of the latest epoch record, or 0.
func (tx *Tx) LastEpoch() uint64 { return tx.parseSeq(tx.get(key(tableLastEpoch))) }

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

// PutDecided replaces a Cluster's latest decision.
func (tx *Tx) PutDecided(cluster record.Key, d Decided) {
	tx.setRow(key(tableDecided, cluster.Namespace, cluster.Name), d)
}
