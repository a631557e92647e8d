package store_test

import (
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// Each decision rests on what the steps of the one before it returned, back to the Cluster's first.
func TestWhatIsHiddenIsToldWithoutReadingTheHistory(t *testing.T) {
	views, made := store.Memory(), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	cluster := record.Key{Namespace: "demo", Name: "orders"}
	var last uint64
	put := func(r *record.Record) uint64 {
		last++
		r.Seq, r.Time = last, made.Add(time.Hour)
		var err error
		r.Raw, err = record.Encode(r)
		check(t, err)
		check(t, views.Update(func(tx *store.Tx) error {
			tx.PutRecord(r, cluster)
			return nil
		}))
		return last
	}
	decide := func(basis ...uint64) uint64 {
		return put(&record.Record{Decision: &record.Decision{Cluster: cluster, Basis: record.Basis{Objects: basis}}})
	}
	write := func(decision uint64, pod string, created time.Time) uint64 {
		object := &record.Object{Ref: record.Ref{Kind: record.KindPod, Namespace: "demo", Name: pod}, Created: created}
		return put(&record.Record{Outcome: &record.Outcome{Cluster: cluster, Decision: decision, Object: object}})
	}
	judge := func(seq uint64) (hidden bool, cost int) {
		tenant := views.Since(func(string) time.Time {
			cost++
			return made
		})
		hidden, err := store.Get(tenant, func(tx *store.Tx) (bool, error) { return tx.Hides(seq), nil })
		check(t, err)
		return hidden, cost
	}

	var pods []uint64
	var costs []int
	for range 12 {
		decision := decide(pods...)
		pods = []uint64{write(decision, "orders-0", made), write(decision, "orders-1", made)}
		hidden, cost := judge(pods[0])
		if costs = append(costs, cost); hidden {
			t.Errorf("record %d, of the present namespace, is hidden", pods[0])
		}
	}
	if costs[1] == 0 || costs[11] != costs[1] {
		t.Errorf("the cost grows with the history: %v", costs)
	}

	stale := decide(pods[0], write(decide(pods...), "orders-2", made.Add(-time.Second)))
	for _, seq := range []uint64{stale, write(stale, "orders-0", made)} {
		if hidden, _ := judge(seq); !hidden {
			t.Errorf("record %d rests on a pod of the earlier namespace, and is shown", seq)
		}
	}
}
