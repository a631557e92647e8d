// Package store keeps the views and the history: in memory, or on disk with store/pebble.
//
// Everything here is derived from the log, so the folder is never migrated or
// repaired: when it cannot be trusted, another is folded to take its place.
// It is not a supported API.
package store

import (
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"k8s.io/utils/lru"

	"github.com/opslog/opslog/events/record"
)

// schema is raised whenever the fold or a key changes. Views of another schema are rebuilt.
const schema = 12

// CachedRecords is the usual bound on the decoded records held in memory.
const CachedRecords = 1024

// ErrDamaged means that the views must be rebuilt from the log.
var ErrDamaged = errors.New("the views cannot be used")

// ErrUnavailable means that the views may be sound, but cannot be reached at present.
var ErrUnavailable = errors.New("the views are out of reach")

// Store holds the views of one log. It takes one writer and any number of readers.
type Store struct {
	backend Backend
	records *lru.Cache
	// created is set by Since.
	created func(namespace string) time.Time
}

// A Backend is an ordered map with snapshots.
type Backend interface {
	// Read returns a snapshot, and a function that releases it.
	Read() (Table, func())
	// Write returns a table that sees its own writes, and a function that commits or drops them.
	Write() (Table, func(commit bool) error)
	Close() error
}

// A Table is one transaction's access to a Backend.
type Table interface {
	Get(key string) ([]byte, error)
	Set(key string, value []byte) error
	Delete(key string) error
	// Scan visits the keys from low up to but excluding high, until visit returns false.
	Scan(low, high string, reverse bool, visit func(key string, value []byte) bool) error
}

// New returns the views that a backend holds. It keeps up to cached records in memory.
func New(backend Backend, cached int) *Store {
	return &Store{backend: backend, records: lru.New(cached)}
}

// Cursor returns where the views end.
func (s *Store) Cursor() (Cursor, error) {
	return Get(s, func(tx *Tx) (Cursor, error) { return tx.Cursor(), nil })
}

// CheckSchema returns ErrDamaged for views that another release has folded differently.
func (s *Store) CheckSchema() error {
	end, err := s.Cursor()
	if err == nil && end.Seq > 0 && end.Schema != schema {
		return fmt.Errorf("%w: they have schema %d and this release uses %d", ErrDamaged, end.Schema, schema)
	}
	return err
}

// Read runs fn on a consistent state of the views.
func (s *Store) Read(fn func(*Tx) error) error {
	t, release := s.backend.Read()
	defer release()
	return (&Tx{table: t, records: s.records, created: s.created}).run(fn)
}

// Get is Read for a function that returns a value.
func Get[T any](s *Store, fn func(*Tx) (T, error)) (value T, err error) {
	err = s.Read(func(tx *Tx) (err error) {
		value, err = fn(tx)
		return err
	})
	return value, err
}

// Update runs fn and commits its writes together, without waiting for the
// disk: a crash only rewinds the views.
func (s *Store) Update(fn func(*Tx) error) error {
	t, finish := s.backend.Write()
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
	return s.Read(func(tx *Tx) error {
		for key, value := range tx.scan("") {
			if _, err := fmt.Fprintf(w, "%q %s\n", key, value); err != nil {
				return err
			}
		}
		return nil
	})
}

// Close releases the store. No transaction may be running.
func (s *Store) Close() error { return s.backend.Close() }

// Classify says whether err is of the views' content or of their surroundings,
// such as a lock, a permission or a limit on open files.
func Classify(err error) error {
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case 0, syscall.ENOENT, syscall.ENOTDIR, syscall.EISDIR, syscall.EIO:
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
