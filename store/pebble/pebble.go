// Package pebble keeps a store on disk, and replaces one that cannot be trusted.
// It is not a supported API.
package pebble

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/opslog/opslog/store"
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

// An Opener is Open or one of its variants.
type Opener func(dir string) (*store.Store, error)

// Open opens or creates the views in dir. It returns store.ErrDamaged if they must
// be rebuilt; so does any later call that meets damage.
func Open(dir string) (*store.Store, error) {
	return open(dir, budget{memTable: 4 << 20, cache: 16 << 20, records: store.CachedRecords})
}

// OpenOneOfMany is Open for a process that has a store for each site.
func OpenOneOfMany(dir string) (*store.Store, error) {
	return open(dir, budget{memTable: 1 << 20, cache: 4 << 20, records: 128})
}

// OpenForRebuild is Open for folding a whole log at once, in more memory.
func OpenForRebuild(dir string) (*store.Store, error) {
	return open(dir, budget{memTable: 32 << 20, cache: 96 << 20, records: store.CachedRecords, bulk: true})
}

// OpenToSalvage opens views of any schema, to read their cursor and their copies of records.
func OpenToSalvage(dir string) (*store.Store, error) {
	return open(dir, budget{memTable: 4 << 20, cache: 16 << 20, records: store.CachedRecords, salvage: true})
}

func open(dir string, memory budget) (*store.Store, error) {
	if err := settle(dir); err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrUnavailable, err)
	}
	b := &backend{bulk: memory.bulk}
	options := &pebble.Options{
		// Many reads are of keys that do not exist. Each level inherits the filter.
		Levels:             [7]pebble.LevelOptions{{FilterPolicy: bloom.FilterPolicy(10)}},
		CacheSize:          memory.cache,
		MemTableSize:       memory.memTable,
		DisableWAL:         memory.bulk,
		ReadOnly:           memory.salvage,
		FormatMajorVersion: pebble.FormatValueSeparation,
		FS:                 waitingFS(dir),
		Logger:             logger{},
		// The default listener ends the process, and a restart would meet the same block.
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) { b.damaged.Store(true) }},
	}
	if memory.bulk {
		// Records rise in key order, so in files of their own they are not rewritten along with the indexes.
		low, high := store.RecordKeys()
		records := pebble.KeyRange{Start: []byte(low), End: []byte(high)}
		options.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(bytes.Compare, records, pebble.SpanPolicy{})
	}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, store.Classify(err)
	}
	b.db = db
	s := store.New(b, memory.records)
	if memory.salvage {
		// Any schema will do, but not a cursor that cannot be read.
		_, err = s.Cursor()
	} else {
		err = s.CheckSchema()
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

type backend struct {
	db      *pebble.DB
	bulk    bool
	damaged atomic.Bool
}

func (b *backend) Read() (store.Table, func()) {
	snapshot := b.db.NewSnapshot()
	return table{reader: snapshot}, func() { _ = snapshot.Close() }
}

func (b *backend) Write() (store.Table, func(bool) error) {
	batch := b.db.NewIndexedBatch()
	return table{reader: batch, batch: batch}, func(commit bool) (err error) {
		switch {
		case b.damaged.Load():
			err = fmt.Errorf("%w: Pebble found a damaged file", store.ErrDamaged)
		case commit:
			err = batch.Commit(pebble.NoSync)
		}
		return errors.Join(err, batch.Close())
	}
}

func (b *backend) Close() (err error) {
	if b.bulk {
		err = b.db.Flush()
	}
	return errors.Join(err, b.db.Close())
}

type table struct {
	reader pebble.Reader
	batch  *pebble.Batch
}

func (t table) Get(key string) ([]byte, error) {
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

func (t table) Set(key string, value []byte) error { return t.batch.Set([]byte(key), value, nil) }

func (t table) Delete(key string) error { return t.batch.Delete([]byte(key), nil) }

func (t table) Scan(low, high string, reverse bool, visit func(string, []byte) bool) error {
	it, err := t.reader.NewIter(&pebble.IterOptions{LowerBound: []byte(low), UpperBound: []byte(high)})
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

type logger struct{}

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) {
	slog.Error("pebble", "error", fmt.Sprintf(format, args...))
}

func (logger) Fatalf(format string, args ...any) {
	panic(fmt.Sprintf("pebble: "+format, args...))
}
