package store

import (
	"sync/atomic"

	"github.com/google/btree"
)

// Memory returns a store that lives in memory, for a file or a dry run.
func Memory() *Store {
	b := &memoryBackend{}
	b.tree.Store(btree.NewG(16, func(a, b entry) bool { return a.key < b.key }))
	return New(b, CachedRecords)
}

type entry struct {
	key   string
	value []byte
}

// memoryBackend never changes a published tree: a writer works on a lazy clone.
type memoryBackend struct {
	tree atomic.Pointer[btree.BTreeG[entry]]
}

func (b *memoryBackend) Read() (Table, func()) { return memoryTable{b.tree.Load()}, func() {} }

func (b *memoryBackend) Write() (Table, func(bool) error) {
	draft := b.tree.Load().Clone()
	return memoryTable{draft}, func(commit bool) error {
		if commit {
			b.tree.Store(draft)
		}
		return nil
	}
}

func (*memoryBackend) Close() error { return nil }

type memoryTable struct{ tree *btree.BTreeG[entry] }

func (t memoryTable) Get(key string) ([]byte, error) {
	e, _ := t.tree.Get(entry{key: key})
	return e.value, nil
}

func (t memoryTable) Set(key string, value []byte) error {
	t.tree.ReplaceOrInsert(entry{key, value})
	return nil
}

func (t memoryTable) Delete(key string) error {
	t.tree.Delete(entry{key: key})
	return nil
}

func (t memoryTable) Scan(low, high string, reverse bool, visit func(string, []byte) bool) error {
	if reverse {
		t.tree.DescendLessOrEqual(entry{key: high}, func(e entry) bool {
			if e.key == high {
				return true
			}
			return e.key >= low && visit(e.key, e.value)
		})
	} else {
		t.tree.AscendRange(entry{key: low}, entry{key: high}, func(e entry) bool { return visit(e.key, e.value) })
	}
	return nil
}
