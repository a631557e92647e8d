package executor

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/opslog/opslog/events/record"
)

// Queue gives turns to the Clusters whose views changed or whose time has come.
type Queue struct {
	keys workqueue.TypedRateLimitingInterface[record.Key]
}

// NewQueue returns a queue that collects Clusters until Run is called.
func NewQueue() *Queue {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[record.Key](100*time.Millisecond, 30*time.Second)
	return &Queue{keys: workqueue.NewTypedRateLimitingQueue(backoff)}
}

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
			if err == nil {
				q.keys.Forget(key)
			} else if ctx.Err() == nil {
				failed(key, err)
				q.keys.AddRateLimited(key)
			}
		})
	}
}
