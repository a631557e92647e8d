package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"k8s.io/utils/lru"
)

// A budget is what a store keeps in memory. Pebble takes two memtables out of the cache.
type budget struct {
	memTable uint64
	cache    int64
	records  int
	// bulk gives up the write-ahead log, so that only Close makes all writes last.
	bulk bool
	// salvage only reads, and takes any schema.
	salvage bool
}

// Open opens or creates the views in dir. It returns ErrDamaged if they must
// be rebuilt; so does any later call that meets damage.
func Open(dir string) (*Store, error) {
	return open(dir, budget{memTable: 4 << 20, cache: 16 << 20, records: cachedRecords})
}

// OpenOneOfMany is Open for a process that has a store for each site.
func OpenOneOfMany(dir string) (*Store, error) {
	return open(dir, budget{memTable: 1 << 20, cache: 4 << 20, records: 128})
}

// OpenForRebuild is Open for folding a whole log at once, in more memory.
func OpenForRebuild(dir string) (*Store, error) {
	return open(dir, budget{memTable: 32 << 20, cache: 96 << 20, records: cachedRecords, bulk: true})
}

// OpenToSalvage opens views of any schema, to read their cursor and their copies of records.
func OpenToSalvage(dir string) (*Store, error) {
	return open(dir, budget{memTable: 4 << 20, cache: 16 << 20, records: cachedRecords, salvage: true})
}

func open(dir string, memory budget) (*Store, error) {
	if err := settle(dir); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	b := &pebbleBackend{bulk: memory.bulk}
	options := &pebble.Options{
		// Many reads are of keys that do not exist. Each level inherits the filter.
		Levels:             [7]pebble.LevelOptions{{FilterPolicy: bloom.FilterPolicy(10)}},
		CacheSize:          memory.cache,
		MemTableSize:       memory.memTable,
		DisableWAL:         memory.bulk,
		ReadOnly:           memory.salvage,
		FormatMajorVersion: pebble.FormatValueSeparation,
		FS:                 patientFS(dir),
		Logger:             pebbleLogger{},
		// The default listener ends the process, and a restart would meet the same block.
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) { b.damaged.Store(true) }},
	}
	if memory.bulk {
		// Records rise in key order, so in files of their own they are not rewritten along with the indexes.
		records := pebble.KeyRange{Start: []byte(key(tableRecords)), End: []byte(prefixEnd(key(tableRecords)))}
		options.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(bytes.Compare, records, pebble.SpanPolicy{})
	}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, classify(err)
	}
	b.db = db
	s := &Store{backend: b, records: lru.New(memory.records)}
	err = s.Read(func(tx *Tx) error {
		if c := tx.Cursor(); c.Seq > 0 && c.Schema != schema && !memory.salvage {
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
	bulk    bool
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

func (b *pebbleBackend) close() (err error) {
	if b.bulk {
		err = b.db.Flush()
	}
	return errors.Join(err, b.db.Close())
}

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
	// NextPrefix seeks past a key's older versions, where Next steps over each.
	first, next := it.First, it.NextPrefix
	if reverse {
		first, next = it.Last, it.Prev
	}
	for ok := first(); ok; ok = next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return errors.Join(err, it.Close())
		}
		if !visit(string(it.Key()), value) {
			break
		}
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
