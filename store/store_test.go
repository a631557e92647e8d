package store_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onEachBackend(t *testing.T, test func(*testing.T, *store.Store)) {
	t.Run("memory", func(t *testing.T) { test(t, store.Memory()) })
	t.Run("pebble", func(t *testing.T) {
		s, err := pebble.Open(t.TempDir())
		check(t, err)
		test(t, s)
		check(t, s.Close())
	})
}

func TestViewsOfAnotherSchemaMustBeRebuilt(t *testing.T) {
	for _, written := range []int{0, store.Schema - 1, store.Schema, store.Schema + 1} {
		dir := t.TempDir()
		s, err := pebble.Open(dir)
		check(t, err)
		check(t, s.Update(func(tx *store.Tx) error {
			tx.SetCursorRow(store.Cursor{Schema: written, Seq: 1})
			return nil
		}))
		check(t, s.Close())
		if s, err = pebble.Open(dir); written == store.Schema {
			check(t, err)
			check(t, s.Close())
		} else if !errors.Is(err, store.ErrDamaged) {
			t.Errorf("opening schema %d: %v", written, err)
		}
	}
}

func TestARebuildKeepsItsLastWrite(t *testing.T) {
	dir := t.TempDir()
	s, err := pebble.OpenForRebuild(dir)
	check(t, err)
	check(t, s.Update(func(tx *store.Tx) error {
		tx.SetCursor(&record.Record{Seq: 7})
		return nil
	}))
	check(t, s.Close())
	s, err = pebble.Open(dir)
	check(t, err)
	check(t, s.Read(func(tx *store.Tx) error {
		if c := tx.Cursor(); c.Seq != 7 {
			t.Errorf("the views end at %+v", c)
		}
		return nil
	}))
	check(t, s.Close())
}

func TestAReaderKeepsItsSnapshot(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s *store.Store) {
		check(t, s.Read(func(reader *store.Tx) error {
			check(t, s.Update(func(tx *store.Tx) error {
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
	onEachBackend(t, func(t *testing.T, s *store.Store) {
		check(t, s.Update(func(tx *store.Tx) error { return tx.SpoilDecidedRow("demo", "orders") }))
		if _, err := s.View(record.Key{Namespace: "demo", Name: "orders"}); !errors.Is(err, store.ErrDamaged) {
			t.Error(err)
		}
	})
}

func TestHistoriesOfSimilarNamesStayApart(t *testing.T) {
	names := []string{"db", "db-1", "db\x00", "db\x00" + store.SeqPart(1), "db\x01\x01", "dbü"}
	onEachBackend(t, func(t *testing.T, s *store.Store) {
		check(t, s.Update(func(tx *store.Tx) error {
			for i, name := range slices.Repeat(names, 3) {
				tx.PutRecord(&record.Record{Seq: uint64(i + 1), Raw: []byte("{}")}, record.Key{Namespace: "demo", Name: name})
			}
			return nil
		}))
		check(t, s.Read(func(tx *store.Tx) error {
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

func TestARowThatPointsToNoRecordMeansDamage(t *testing.T) {
	cluster, views := record.Key{Namespace: "prod", Name: "orders"}, store.Memory()
	err := views.Update(func(tx *store.Tx) error {
		tx.PutDecided(cluster, store.Decided{Seq: 7})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, isEmpty := range map[string]func(*store.Tx) bool{
		"ObjectAt":     func(tx *store.Tx) bool { return tx.ObjectAt(7).UID == "" },
		"LastDecision": func(tx *store.Tx) bool { return tx.LastDecision(cluster).Steps == nil },
		"Records":      func(tx *store.Tx) bool { return slices.Collect(tx.Records([]uint64{7})) == nil },
	} {
		empty, err := store.Get(views, func(tx *store.Tx) (bool, error) { return isEmpty(tx), nil })
		if !empty || !errors.Is(err, store.ErrDamaged) {
			t.Errorf("%s: empty is %v, and the error %v", name, empty, err)
		}
	}
}
