package web_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/cmd/internal/server/web"
)

// An engine serves the real API over a stream that can grow, and can be made to stall, to go away or to lag.
type engine struct {
	*stream
	t   *testing.T
	url string

	mu  sync.Mutex
	api http.Handler
	// front, if set, has each request first, and reports whether it has answered.
	front  func(http.ResponseWriter, *http.Request) bool
	cutOff time.Time
}

func newEngine(t *testing.T, s *stream) *engine {
	e := &engine{stream: s, t: t}
	e.publish()
	listener := httptest.NewServer(web.Handler(web.About{}, e))
	t.Cleanup(listener.Close)
	e.url = listener.URL + "/"
	return e
}

// publish serves the stream as it now is, with its time as the clock.
func (e *engine) publish() {
	now, cutOff := e.now, e.cutOff
	api := server.NewHandler(server.Options{
		Views: e.play(e.t), Site: "default", Mode: "observe", Now: func() time.Time { return now },
		Stalled: func() (time.Time, bool) { return cutOff, !cutOff.IsZero() },
		Ready: func() error {
			if !cutOff.IsZero() {
				return errors.New("the API server does not answer")
			}
			return nil
		},
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	e.api = api
}

func (e *engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	api, front := e.api, e.front
	e.mu.Unlock()
	if front == nil || !front(w, r) {
		api.ServeHTTP(w, r)
	}
}

func (e *engine) intercept(front func(http.ResponseWriter, *http.Request) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.front = front
}

// stall holds every request until resume is called. It returns once it holds one.
func (e *engine) stall() (resume func()) {
	holding, over := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(holding) })
	e.intercept(func(http.ResponseWriter, *http.Request) bool {
		hold()
		select {
		case <-over:
		case <-e.t.Context().Done():
		}
		return false
	})
	select {
	case <-holding:
	case <-time.After(time.Minute):
		e.t.Fatal("the page has stopped asking")
	}
	return func() { close(over) }
}

// leave drops every connection until back is called.
func (e *engine) leave() (back func()) {
	e.intercept(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	return func() { e.intercept(nil) }
}
