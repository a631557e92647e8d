package auth

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// stallTimeout is how long a client may take to send a request, or to accept one chunk of an answer.
	// An answer as a whole has no deadline, since a log can be of any length.
	stallTimeout = 30 * time.Second
	chunkSize    = 64 << 10
)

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

func (c *stallConn) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, chunkSize) {
		stalled := time.AfterFunc(c.timeout, c.reset)
		n, err := c.Conn.Write(chunk)
		stalled.Stop()
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
