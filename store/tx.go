package store

import (
	"iter"
	"strconv"
	"time"

	"k8s.io/utils/lru"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

// Tx reads or writes the views. Its methods return no storage errors: the
// first one is kept, and Read or Update returns it in place of fn's own.
type Tx struct {
	table   Table
	records *lru.Cache
	created func(namespace string) time.Time
	// written stays out of the shared cache until it is committed.
	written map[uint64]*record.Record
	err     error
}

func (tx *Tx) run(fn func(*Tx) error) error {
	err := fn(tx)
	if tx.err != nil {
		return tx.err
	}
	return err
}

func (tx *Tx) check(err error) {
	if err != nil && tx.err == nil {
		tx.err = Classify(err)
	}
}

func (tx *Tx) get(key string) []byte {
	value, err := tx.table.Get(key)
	tx.check(err)
	return value
}

func (tx *Tx) delete(key string) { tx.check(tx.table.Delete(key)) }

// between yields the keys from low up to but excluding high, with their values.
func (tx *Tx) between(low, high string, reverse bool) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) { tx.check(tx.table.Scan(low, high, reverse, yield)) }
}

func (tx *Tx) scan(prefix string) iter.Seq2[string, []byte] {
	return tx.between(prefix, prefixEnd(prefix), false)
}

func (tx *Tx) setSeq(key string, seq uint64) {
	tx.check(tx.table.Set(key, strconv.AppendUint(nil, seq, 10)))
}

func (tx *Tx) parseSeq(value []byte) uint64 {
	if value == nil {
		return 0
	}
	seq, err := strconv.ParseUint(string(value), 10, 64)
	tx.check(err)
	return seq
}

func (tx *Tx) getSeq(key string) uint64 { return tx.parseSeq(tx.get(key)) }

func (tx *Tx) seqs(prefix string) (seqs []uint64) {
	for _, value := range tx.scan(prefix) {
		seqs = append(seqs, tx.parseSeq(value))
	}
	return seqs
}

func (tx *Tx) setRow(key string, row any) {
	value, err := json.Marshal(row)
	tx.check(err)
	tx.check(tx.table.Set(key, value))
}

func parseRow[T any](tx *Tx, value []byte) (row T) {
	tx.check(json.Unmarshal(value, &row))
	return row
}

func getRow[T any](tx *Tx, key string) (row T, found bool) {
	if value := tx.get(key); value != nil {
		return parseRow[T](tx, value), true
	}
	return row, false
}

func rows[T any](tx *Tx, prefix string) (all []T) {
	for _, value := range tx.scan(prefix) {
		all = append(all, parseRow[T](tx, value))
	}
	return all
}

// index keeps an entry that points to a row. It writes only a change, since
// a scan steps over every write that Pebble has not compacted.
func (tx *Tx) index(entry, row string, was, is bool) {
	if is && !was {
		tx.check(tx.table.Set(entry, []byte(row)))
	} else if was && !is {
		tx.delete(entry)
	}
}

// indexed returns the rows that the entries under prefix point to.
func indexed[T any](tx *Tx, prefix string) (all []T) {
	for _, primary := range tx.scan(prefix) {
		row, _ := getRow[T](tx, string(primary))
		all = append(all, row)
	}
	return all
}
