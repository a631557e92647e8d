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

// httpServer keeps its port while the views behind it are replaced.
type httpServer struct {
	*http.Server
	url string

	mu      sync.Mutex
	handler http.Handler
	// open ends, and requests empties, when handler is replaced.
	open     context.Context
	cancel   context.CancelFunc
	requests sync.WaitGroup
}

func listen(options Options) (*httpServer, error) {
	listener, err := auth.Listen(options.Listen, options.Access, options.Kube)
	if err != nil {
		return nil, fmt.Errorf("--listen %s: %w", options.Listen, err)
	}
	s := &httpServer{url: listener.URL, cancel: func() {}}
	s.Server = listener.Server(web.Handler(web.About{Login: listener.Login()}, s))
	go func() { _ = s.Serve(listener) }() // It returns once closed.
	options.Logger.Info("listening", "address", listener.Addr().String(), "url", listener.URL)
	return s, nil
}

// setHandler replaces the handler. When it returns, no request is using the last one.
func (s *httpServer) setHandler(handler http.Handler) {
	s.mu.Lock()
	s.handler = nil
	s.mu.Unlock()
	s.cancel()
	s.requests.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
	s.open, s.cancel = context.WithCancel(context.Background())
}

func (s *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	handler, open := s.handler, s.open
	if handler != nil {
		s.requests.Add(1)
		defer s.requests.Done()
	}
	s.mu.Unlock()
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
