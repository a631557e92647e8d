package dbtest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/opslog/opslog/test/sandbox"
)

// A Writer writes one new key after another, and notes those that were acknowledged.
type Writer struct {
	mu      sync.Mutex
	db      Client
	keys    []int
	times   []time.Time
	lastErr error
}

// StartWriter writes through the client until the test ends.
func (s *Site) StartWriter() *Writer {
	t := s.T
	w := &Writer{db: s.DB}
	// This ends a write that a member has dropped. It may still take effect.
	writeTimeout := 50 * s.WritePause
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
			time.Sleep(s.WritePause)
		}
	})
	return w
}

// Use makes the writer go on through another client.
func (w *Writer) Use(db Client) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.db = db
}

// Acknowledged returns the keys so far.
func (w *Writer) Acknowledged() []int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.keys)
}

// AwaitWrite waits for one more acknowledgement, and returns the keys of all.
func (w *Writer) AwaitWrite(t *testing.T) (keys []int) {
	t.Helper()
	since := time.Now()
	sandbox.Eventually(t, "a write to be acknowledged", func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if keys = slices.Clone(w.keys); len(keys) == 0 || w.times[len(keys)-1].Before(since) {
			return fmt.Errorf("the last try gave: %w", w.lastErr)
		}
		return nil
	})
	return keys
}

// Since counts the acknowledgements after a time, and gives the longest wait for one.
func (w *Writer) Since(start time.Time) (writes int, longestGap time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, at := range w.times {
		if at.After(start) {
			writes, longestGap, start = writes+1, max(longestGap, at.Sub(start)), at
		}
	}
	return writes, longestGap.Round(10 * time.Millisecond)
}
