package executor

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opslog/opslog/events/record"
)

func TestTurnsThatKeepFailingWithNoWaitMakeTheQueueUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failure atomic.Pointer[error]
		q := NewQueue()
		defer q.Close()
		turn := func(context.Context, record.Key) (time.Time, error) { return time.Time{}, *failure.Load() }
		go q.Run(t.Context(), turn, func(record.Key, error) {})
		cause := errors.New("no view")
		for _, c := range []struct {
			err     error
			span    time.Duration
			healthy bool
		}{{cause, time.Second, true}, {cause, time.Minute, false}, {shownError{cause}, time.Minute, true}, {cause, time.Minute, false}, {nil, 0, true}} {
			failure.Store(&c.err)
			q.Add(record.Key{Name: "c"})
			time.Sleep(c.span)
			if synctest.Wait(); q.Healthy() == nil != c.healthy {
				t.Errorf("after %s of %v: %v", c.span, c.err, q.Healthy())
			}
		}
	})
}
