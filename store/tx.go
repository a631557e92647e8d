package store

import (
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

func (tx *Tx) scan(prefix string, visit func(key string, value []byte) bool) {
	tx.check(tx.table.Scan(prefix, prefixEnd(prefix), false, visit))
}

func (tx *Tx) scanBackwards(prefix string, visit func(key string, value []byte) bool) {
	tx.check(tx.table.Scan(prefix, prefixEnd(prefix), true, visit))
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

func (tx *Tx) seqs(prefix string) []uint64 {
	var seqs []uint64
	tx.scan(prefix, func(_ string, value []byte) bool {
		seqs = append(seqs, tx.parseSeq(value))
		return true
	})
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

func rows[T any](tx *Tx, prefix string) []T {
	var all []T
	tx.scan(prefix, func(_ string, value []byte) bool {
		all = append(all, parseRow[T](tx, value))
		return true
	})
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
	tx.scan(prefix, func(_ string, primary []byte) bool {
		row, _ := getRow[T](tx, string(primary))
		all = append(all, row)
		return true
	})
	return all
}
