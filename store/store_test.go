package store

import (
	"errors"
	"slices"
	"testing"

	"github.com/opslog/opslog/events/record"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onEachBackend(t *testing.T, test func(*testing.T, *Store)) {
	t.Run("memory", func(t *testing.T) { test(t, Memory()) })
	t.Run("pebble", func(t *testing.T) {
		s, err := Open(t.TempDir())
		check(t, err)
		test(t, s)
		check(t, s.Close())
	})
}

func TestViewsOfAnotherSchemaMustBeRebuilt(t *testing.T) {
	for _, written := range []int{0, schema - 1, schema, schema + 1} {
		dir := t.TempDir()
		s, err := Open(dir)
		check(t, err)
		check(t, s.Update(func(tx *Tx) error {
			tx.setRow(key(tableCursor), Cursor{Schema: written, Seq: 1})
			return nil
		}))
		check(t, s.Close())
		if s, err = Open(dir); written == schema {
			check(t, err)
			check(t, s.Close())
		} else if !errors.Is(err, ErrDamaged) {
			t.Errorf("opening schema %d: %v", written, err)
		}
	}
}

func TestARebuildKeepsItsLastWrite(t *testing.T) {
	dir := t.TempDir()
	s, err := OpenForRebuild(dir)
	check(t, err)
	check(t, s.Update(func(tx *Tx) error {
		tx.SetCursor(&record.Record{Seq: 7})
		return nil
	}))
	check(t, s.Close())
	s, err = Open(dir)
	check(t, err)
	check(t, s.Read(func(tx *Tx) error {
		if c := tx.Cursor(); c.Seq != 7 {
			t.Errorf("the views end at %+v", c)
		}
		return nil
	}))
	check(t, s.Close())
}

func TestAReaderKeepsItsSnapshot(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		check(t, s.Read(func(reader *Tx) error {
			check(t, s.Update(func(tx *Tx) error {
				tx.SetCursor(&record.Record{Seq: 1})
				return nil
			}))
			if c := reader.Cursor(); c.Seq != 0 {
				t.Errorf("it saw a later write: %+v", c)
			}
			return nil
		}))
	})
}

func TestAnUnreadableRowIsDamage(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *Store) {
		check(t, s.Update(func(tx *Tx) error { return tx.table.set(key(tableDecided, "demo", "orders"), []byte("{")) }))
		if _, err := s.View(record.Key{Namespace: "demo", Name: "orders"}); !errors.Is(err, ErrDamaged) {
			t.Error(err)
		}
	})
}

func TestHistoriesOfSimilarNamesStayApart(t *testing.T) {
	names := []string{"db", "db-1", "db\x00", "db\x00" + seqPart(1), "db\x01\x01", "dbü"}
	onEachBackend(t, func(t *testing.T, s *Store) {
		check(t, s.Update(func(tx *Tx) error {
			for i, name := range slices.Repeat(names, 3) {
				tx.PutRecord(&record.Record{Seq: uint64(i + 1), Raw: []byte("{}")}, record.Key{Namespace: "demo", Name: name})
			}
			return nil
		}))
		check(t, s.Read(func(tx *Tx) error {
			for i, name := range names {
				first, cluster := uint64(i+1), record.Key{Namespace: "demo", Name: name}
				var got []uint64
				visit := func(seq uint64) bool {
					got = append(got, seq)
					return true
				}
				tx.History(cluster, first+6, visit)
				tx.HistoryBackwards(cluster, first+6, visit)
				if want := []uint64{first + 6, first + 12, first + 6, first}; !slices.Equal(got, want) {
					t.Errorf("%q forwards and then backwards: got %v, want %v", name, got, want)
				}
			}
			return nil
		}))
	})
}
