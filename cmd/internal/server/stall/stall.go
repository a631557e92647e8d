// Package stall notices a client that has stopped reading.
package stall

import (
	"io"
	"slices"
	"sync"
	"time"
)

const chunkSize = 64 << 10

// Write writes p in chunks, so that a slow reader is not taken for one that has stopped. It calls
// stalled after each period in which no chunk was accepted, and never once it has returned.
func Write(w io.Writer, p []byte, period time.Duration, stalled func()) (written int, err error) {
	var mu sync.Mutex
	var timer *time.Timer
	done := false
	mu.Lock()
	timer = time.AfterFunc(period, func() {
		mu.Lock()
		defer mu.Unlock()
		if !done {
			stalled()
			timer.Reset(period)
		}
	})
	mu.Unlock()
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		done = true
		timer.Stop()
	}()
	for chunk := range slices.Chunk(p, chunkSize) {
		n, err := w.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
		timer.Reset(period)
	}
	return written, nil
}
