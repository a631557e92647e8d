package databases

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/opslog/opslog/test/sandbox"
)

const (
	writePause = 20 * time.Millisecond
	// writeTimeout ends a write that a member has dropped. It may still take effect.
	writeTimeout = time.Second
)

// A writer writes one new key after another, and notes those that were acknowledged.
type writer struct {
	t       *testing.T
	mu      sync.Mutex
	db      database
	keys    []int
	times   []time.Time
	lastErr error
}

func startWriter(t *testing.T, db database) *writer {
	w := &writer{t: t, db: db}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for key := 0; t.Context().Err() == nil; key++ {
			ctx, cancel := context.WithTimeout(t.Context(), writeTimeout)
			w.mu.Lock()
			db := w.db
			w.mu.Unlock()
			err := db.write(ctx, key)
			cancel()
			w.mu.Lock()
			if w.lastErr = err; err == nil {
				w.keys, w.times = append(w.keys, key), append(w.times, time.Now())
			}
			w.mu.Unlock()
			time.Sleep(writePause)
		}
	})
	return w
}

// use makes the writer go on through another client.
func (w *writer) use(db database) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.db = db
}

// acknowledged returns the keys so far.
func (w *writer) acknowledged() []int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.keys)
}

// awaitWrite waits for one more acknowledgement, and returns the keys of all.
func (w *writer) awaitWrite() (keys []int) {
	w.t.Helper()
	since := time.Now()
	sandbox.Eventually(w.t, "a write to be acknowledged", func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if keys = slices.Clone(w.keys); len(keys) == 0 || w.times[len(keys)-1].Before(since) {
			return fmt.Errorf("the last try gave: %w", w.lastErr)
		}
		return nil
	})
	return keys
}

// since counts the acknowledgements after a time, and gives the longest wait for one.
func (w *writer) since(start time.Time) (writes int, longestGap time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, at := range w.times {
		if at.After(start) {
			writes, longestGap, start = writes+1, max(longestGap, at.Sub(start)), at
		}
	}
	return writes, longestGap.Round(10 * time.Millisecond)
}
