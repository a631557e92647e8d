// Package store keeps the views and the history in Pebble.
//
// Everything here is derived from the log, so the folder is never migrated or
// repaired: when it cannot be trusted, Rebuild folds another to take its place.
// It is not a supported API.
package store

import (
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/utils/lru"

	"github.com/opslog/opslog/events/record"
)

// schema is raised whenever the fold or a key changes. Views of another schema are rebuilt.
const schema = 8

// cachedRecords bounds the decoded records held in memory.
const cachedRecords = 1024

// ErrDamaged means that the views must be rebuilt from the log.
var ErrDamaged = errors.New("the views cannot be used")

// ErrUnavailable means that the views may be sound, but cannot be reached at present.
var ErrUnavailable = errors.New("the views are out of reach")

// Store holds the views of one log. It takes one writer and any number of readers.
type Store struct {
	backend backend
	records *lru.Cache
	// created is set by Since.
	created func(namespace string) time.Time
}

type backend interface {
	read() (table, func())
	// write returns a table that sees its own writes, and a function that commits or drops them.
	write() (table, func(commit bool) error)
	close() error
}

type table interface {
	get(key string) ([]byte, error)
	set(key string, value []byte) error
	delete(key string) error
	// scan visits the keys from low up to but excluding high, until visit returns false.
	scan(low, high string, reverse bool, visit func(key string, value []byte) bool) error
}

// Read runs fn on a consistent state of the views.
func (s *Store) Read(fn func(*Tx) error) error {
	t, release := s.backend.read()
	defer release()
	return (&Tx{table: t, records: s.records, created: s.created}).run(fn)
}

// Update runs fn and commits its writes together, without waiting for the
// disk: a crash only rewinds the views.
func (s *Store) Update(fn func(*Tx) error) error {
	t, finish := s.backend.write()
	tx := &Tx{table: t, records: s.records, written: map[uint64]*record.Record{}}
	err := tx.run(fn)
	if err := errors.Join(err, finish(err == nil)); err != nil {
		return err
	}
	for seq, r := range tx.written {
		s.records.Add(seq, r)
	}
	return nil
}

// Dump writes every key and value in order, for comparing two stores.
func (s *Store) Dump(w io.Writer) error {
	return s.Read(func(tx *Tx) (err error) {
		tx.scan("", func(key string, value []byte) bool {
			_, err = fmt.Fprintf(w, "%q %s\n", key, value)
			return err == nil
		})
		return err
	})
}

// Close releases the store. No transaction may be running.
func (s *Store) Close() error { return s.backend.close() }
