package engine

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/server/auth"
	"github.com/opslog/opslog/cmd/internal/server/web"
)

// front is the HTTP server. It keeps its port while the views behind it are replaced.
type front struct {
	server *http.Server

	mu      sync.Mutex
	handler http.Handler
	// open ends, and requests empties, when handler is withdrawn.
	open     context.Context
	requests sync.WaitGroup
}

func listen(options Options) (*front, error) {
	listener, err := auth.Listen(options.Listen, options.Access, options.Kube)
	if err != nil {
		return nil, fmt.Errorf("--listen %s: %w", options.Listen, err)
	}
	f := &front{}
	f.server = listener.Server(web.Handler(web.About{Login: listener.Login()}, f))
	go func() { _ = f.server.Serve(listener) }() // It returns once closed.
	options.Logger.Info("listening", "address", listener.Addr().String(), "url", listener.URL)
	return f, nil
}

func (f *front) close() { _ = f.server.Close() }

// serve puts handler in front. Once withdraw has returned, no request is using it.
func (f *front) serve(handler http.Handler) (withdraw func()) {
	open, cancel := context.WithCancel(context.Background())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handler, f.open = handler, open
	return func() {
		f.mu.Lock()
		f.handler = nil
		f.mu.Unlock()
		cancel()
		f.requests.Wait()
	}
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	handler, open := f.handler, f.open
	if handler != nil {
		f.requests.Add(1)
		defer f.requests.Done()
	}
	f.mu.Unlock()
	if handler == nil {
		client.WriteError(w, http.StatusServiceUnavailable, errReading.Error())
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(open, func() {
		cancel()
		// A client that has stopped reading must not hold up a shutdown.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second))
	})()
	handler.ServeHTTP(w, r.WithContext(ctx))
}
