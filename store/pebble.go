package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"k8s.io/utils/lru"
)

// Open opens or creates the views in dir. It returns ErrDamaged if they must
// be rebuilt; so does any later call that meets damage.
func Open(dir string) (*Store, error) { return open(dir, nil, 0, cachedRecords) }

// What each of many stores in one process keeps in memory, and the block cache that they share.
const (
	smallMemTable = 1 << 20
	smallRecords  = 128
	sharedBlocks  = 128 << 20
)

var sharedCache = sync.OnceValue(func() *pebble.Cache { return pebble.NewCache(sharedBlocks) })

// OpenOneOfMany is Open for a process that has a store for each site.
func OpenOneOfMany(dir string) (*Store, error) {
	return open(dir, sharedCache(), smallMemTable, smallRecords)
}

func open(dir string, blocks *pebble.Cache, memTable uint64, records int) (*Store, error) {
	b := &pebbleBackend{}
	db, err := pebble.Open(dir, &pebble.Options{
		Cache:              blocks,
		MemTableSize:       memTable,
		FormatMajorVersion: pebble.FormatValueSeparation,
		FS:                 patientFS(dir),
		Logger:             pebbleLogger{},
		// The default listener ends the process, and a restart would meet the same block.
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) { b.damaged.Store(true) }},
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	b.db = db
	s := &Store{backend: b, records: lru.New(records)}
	err = s.Read(func(tx *Tx) error {
		if c := tx.Cursor(); c.Seq > 0 && c.Schema != schema {
			return fmt.Errorf("%w: they have schema %d and this release uses %d", ErrDamaged, c.Schema, schema)
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

type pebbleBackend struct {
	db      *pebble.DB
	damaged atomic.Bool
}

func (b *pebbleBackend) read() (table, func()) {
	snapshot := b.db.NewSnapshot()
	return pebbleTable{reader: snapshot}, func() { _ = snapshot.Close() }
}

func (b *pebbleBackend) write() (table, func(bool) error) {
	batch := b.db.NewIndexedBatch()
	return pebbleTable{reader: batch, batch: batch}, func(commit bool) (err error) {
		switch {
		case b.damaged.Load():
			err = fmt.Errorf("%w: Pebble found a damaged file", ErrDamaged)
		case commit:
			err = batch.Commit(pebble.NoSync)
		}
		return errors.Join(err, batch.Close())
	}
}

func (b *pebbleBackend) close() error { return b.db.Close() }

type pebbleTable struct {
	reader pebble.Reader
	batch  *pebble.Batch
}

func (t pebbleTable) get(key string) ([]byte, error) {
	value, closer, err := t.reader.Get([]byte(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	value = bytes.Clone(value)
	return value, closer.Close()
}

func (t pebbleTable) set(key string, value []byte) error { return t.batch.Set([]byte(key), value, nil) }

func (t pebbleTable) delete(key string) error { return t.batch.Delete([]byte(key), nil) }

func (t pebbleTable) scan(low, high string, reverse bool, visit func(string, []byte) bool) error {
	it, err := t.reader.NewIterWithContext(context.Background(), &pebble.IterOptions{LowerBound: []byte(low), UpperBound: []byte(high)})
	if err != nil {
		return err
	}
	first, next := it.First, it.Next
	if reverse {
		first, next = it.Last, it.Prev
	}
	for ok := first(); ok && visit(string(it.Key()), it.Value()); {
		ok = next()
	}
	return it.Close()
}

type pebbleLogger struct{}

func (pebbleLogger) Infof(string, ...any) {}

func (pebbleLogger) Errorf(format string, args ...any) {
	slog.Error("pebble", "error", fmt.Sprintf(format, args...))
}

func (pebbleLogger) Fatalf(format string, args ...any) {
	panic(fmt.Sprintf("pebble: "+format, args...))
}
