package auth

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/opslog/opslog/cmd/internal/server/stall"
)

// stallTimeout is how long a client may take to send a request, or to accept one chunk of an answer.
// An answer as a whole has no deadline, since a log can be of any length.
const stallTimeout = 30 * time.Second

// peerKey holds a function that checks who is at the other end of the connection, once.
type peerKey struct{}

// Server returns the server to run on l. Only those whom l admits reach handler.
func (l *Listener) Server(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           l.guard(handler),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       stallTimeout,
		IdleTimeout:       2 * time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, sync.OnceValue(func() error { return checkPeer(conn) }))
		},
	}
}

// Serve runs l's Server until ctx ends, which is no error.
func (l *Listener) Serve(ctx context.Context, handler http.Handler) error {
	server := l.Server(handler)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(err, server.Close())
	}
	return nil
}

// A stallListener's connections are reset when their client stops reading.
type stallListener struct {
	*net.TCPListener
	timeout time.Duration
}

func (l stallListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &stallConn{Conn: conn, timeout: l.timeout, reset: func() {
		_ = conn.SetLinger(0) // It fails only if the connection is closed already.
		_ = conn.Close()
	}}, nil
}

// stallConn uses a timer, and leaves the connection's deadlines to the handlers.
type stallConn struct {
	net.Conn
	timeout time.Duration
	reset   func()
}

func (c *stallConn) Write(p []byte) (int, error) { return stall.Write(c.Conn, p, c.timeout, c.reset) }
