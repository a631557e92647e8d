package draft

import (
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

func TestAFailureDatedInTheFutureDoesNotPutOffItsRetry(t *testing.T) {
	now, step := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), record.Step{Verb: record.VerbEdit}
	for failed, want := range map[time.Time]bool{now: true, now.AddDate(1, 0, 0): false} {
		v := &view.View{}
		v.Memory.Attempts = map[string]record.Attempt{attemptKey(step): {Since: failed, Last: failed, Failures: 1, Failure: &record.Failure{}}}
		if got := New(v, now).BackingOff(step); got != want {
			t.Errorf("after a failure at %v, backing off is %v", failed, got)
		}
	}
}
