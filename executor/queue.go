package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/opslog/opslog/events/record"
)

// Queue gives turns to the Clusters whose views changed or whose time has come.
type Queue struct {
	keys workqueue.TypedRateLimitingInterface[record.Key]
	// failing holds since when each Cluster's turns have failed with no wait to show for it.
	failing sync.Map
}

// shownError is the failure of a turn that has been recorded as a wait.
type shownError struct{ error }

func (e shownError) Unwrap() error { return e.error }

// failureTimeout is how long turns may fail before the engine says that it is not ready.
const failureTimeout = 30 * time.Second

// Healthy returns an error while a Cluster's turns keep failing and not even a wait can be recorded.
func (q *Queue) Healthy() error {
	clusters := 0
	for _, since := range q.failing.Range {
		if time.Since(since.(time.Time)) >= failureTimeout {
			clusters++
		}
	}
	if clusters > 0 {
		return fmt.Errorf("turns keep failing, for %d of the Clusters; see the engine's log", clusters)
	}
	return nil
}

// Backoff returns what paces the turns of Clusters that fail.
func Backoff() workqueue.TypedRateLimiter[record.Key] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[record.Key](100*time.Millisecond, 30*time.Second)
}

// NewQueue returns a queue that collects Clusters until Run is called.
func NewQueue() *Queue { return &Queue{keys: workqueue.NewTypedRateLimitingQueue(Backoff())} }

// Add asks for a turn of each Cluster.
func (q *Queue) Add(keys ...record.Key) {
	for _, key := range keys {
		q.keys.Add(key)
	}
}

// Close starts no more turns. Run returns once those under way have ended.
func (q *Queue) Close() { q.keys.ShutDown() }

// Run gives turns until Close. A turn that fails is reported and tried again.
// Each has its own goroutine, so no number of hanging actions starves another Cluster.
func (q *Queue) Run(ctx context.Context, turn func(context.Context, record.Key) (time.Time, error), failed func(record.Key, error)) {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		key, _ := q.keys.Get()
		if q.keys.ShuttingDown() {
			return
		}
		running.Go(func() {
			defer q.keys.Done(key)
			wake, err := turn(ctx, key)
			if !wake.IsZero() {
				q.keys.AddAfter(key, time.Until(wake))
			}
			if _, shown := errors.AsType[shownError](err); shown || err == nil {
				q.failing.Delete(key)
			} else {
				q.failing.LoadOrStore(key, time.Now())
			}
			if err == nil {
				q.keys.Forget(key)
			} else if ctx.Err() == nil {
				failed(key, err)
				q.keys.AddRateLimited(key)
			}
		})
	}
}
