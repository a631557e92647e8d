package store

import (
	"sync"

	"github.com/google/btree"
)

// Memory returns a store that lives in memory, for a file or a dry run.
func Memory() *Store {
	tree := btree.NewG(16, func(a, b entry) bool { return a.key < b.key })
	return New(&memoryBackend{tree: tree}, CachedRecords)
}

type entry struct {
	key   string
	value []byte
}

// memoryBackend never changes a published tree: a writer works on a lazy clone.
type memoryBackend struct {
	mu   sync.Mutex
	tree *btree.BTreeG[entry]
}

func (b *memoryBackend) Read() (Table, func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return memoryTable{b.tree}, func() {}
}

func (b *memoryBackend) Write() (Table, func(bool) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	draft := b.tree.Clone()
	return memoryTable{draft}, func(commit bool) error {
		if commit {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.tree = draft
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
			return e.key == high || e.key >= low && visit(e.key, e.value)
		})
	} else {
		t.tree.AscendRange(entry{key: low}, entry{key: high}, func(e entry) bool { return visit(e.key, e.value) })
	}
	return nil
}
