package api

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A download of the log reads tens of MiB ahead, and a page of JSON is held whole until it is sent.
	downloadsAtOnce = 3
	pagesAtOnce     = 8
	// contendedStall is how long a client may accept nothing while another waits for its slot.
	contendedStall = time.Second
	chunkSize      = 64 << 10
)

// slots bounds the answers that are under way, and so the memory that they hold.
type slots struct {
	taken   chan struct{}
	waiting atomic.Int64
}

// limits holds the slots of one API.
type limits struct{ downloads, pages *slots }

func newLimits() limits {
	return limits{&slots{taken: make(chan struct{}, downloadsAtOnce)}, &slots{taken: make(chan struct{}, pagesAtOnce)}}
}

// limit gives a route's handler its slots. A new route counts as a page.
func (l limits) limit(path string, handler http.Handler) http.Handler {
	switch path {
	case "/api/v1/log", "/api/v1/export", "/api/v1/audit.csv":
		return l.downloads.limit(handler)
	// These answers are short. Probes must not wait, and verify has a queue of its own.
	case "/readyz", "/api/v1/status", "/api/v1/verify", "/api/v1/commands":
		return handler
	}
	return l.pages.limit(handler)
}

func (s *slots) limit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.waiting.Add(1)
		select {
		case s.taken <- struct{}{}:
			s.waiting.Add(-1)
		case <-r.Context().Done():
			s.waiting.Add(-1)
			writeError(w, http.StatusServiceUnavailable, errUnavailable.Error())
			return
		}
		defer func() { <-s.taken }()

		watched, done := &watchedWriter{ResponseWriter: w}, make(chan struct{})
		var watcher sync.WaitGroup
		watcher.Go(func() { s.evictIfStalled(watched, done) })
		defer watcher.Wait()
		defer close(done)
		next.ServeHTTP(watched, r)
	})
}

// evictIfStalled keeps clients that have stopped reading from shutting out those that read.
func (s *slots) evictIfStalled(w *watchedWriter, done <-chan struct{}) {
	ticker := time.NewTicker(contendedStall / 4)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		if since := w.blockedSince.Load(); since != nil && time.Since(*since) >= contendedStall && s.waiting.Load() > 0 {
			_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now()) // A writer without deadlines never blocks.
			return
		}
	}
}

type watchedWriter struct {
	http.ResponseWriter
	// blockedSince is nil between writes.
	blockedSince atomic.Pointer[time.Time]
}

func (w *watchedWriter) Write(p []byte) (written int, err error) {
	defer w.blockedSince.Store(nil)
	for chunk := range slices.Chunk(p, chunkSize) {
		w.blockedSince.Store(new(time.Now()))
		n, err := w.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
