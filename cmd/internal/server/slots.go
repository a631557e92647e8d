package server

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/server/stall"
)

const (
	// A download of the log reads tens of MiB ahead, and a page of JSON is held whole until it is sent.
	downloadsAtOnce = 3
	pagesAtOnce     = 8
	// contendedStall is how long a client may accept nothing while another waits for its slot.
	contendedStall = time.Second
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
			client.WriteError(w, http.StatusServiceUnavailable, errUnavailable.Error())
			return
		}
		defer func() { <-s.taken }()
		next.ServeHTTP(evictable{w, s}, r)
	})
}

// evictable keeps clients that have stopped reading from shutting out those that read.
type evictable struct {
	http.ResponseWriter
	slots *slots
}

func (w evictable) Write(p []byte) (int, error) {
	return stall.Write(w.ResponseWriter, p, contendedStall, func() {
		if w.slots.waiting.Load() > 0 {
			_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now()) // A writer without deadlines never blocks.
		}
	})
}
