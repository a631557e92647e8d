package audit

import (
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

func TestRecordsAreFoundByTimeAfterAClockWasSetBack(t *testing.T) {
	l := newLog("a", store.Memory())
	write := func(at time.Time, count int) uint64 {
		l.now = at
		for range count {
			l.op("shop", "orders", "kubectl", "Restart")
		}
		return l.last.Seq
	}
	hour := func(n int) time.Time { return start.Add(time.Duration(n) * time.Hour) }
	before := write(hour(1), 1)
	write(start.AddDate(1, 0, 0), 20)
	after := write(hour(3), 1)
	write(hour(5), 1)
	err := l.fold().Views.Read(func(tx *store.Tx) error {
		for at, want := range map[time.Time]uint64{hour(0): 0, hour(2): before, hour(4): after} {
			if got := tx.LatestAt(record.Key{Namespace: "shop", Name: "orders"}, at); got != want {
				t.Errorf("the last record by %v is %d, not %d", at, got, want)
			}
		}
		s := &selection{tx: tx}
		s.Size = l.last.Seq
		err := s.bound(hour(2), hour(4))
		if s.From != after || s.Through != after {
			t.Errorf("an export has records %d to %d, not %d alone", s.From, s.Through, after)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
