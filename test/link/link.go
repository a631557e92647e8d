// Package link is a TCP proxy on loopback that a test can cut. It is not a supported API.
package link

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Link leads from Address to one target.
type Link struct {
	Address string

	deaf, silent atomic.Bool
	mu           sync.Mutex
	down         bool
	conns        []net.Conn
}

// New returns a link that lasts until the test ends.
func New(t testing.TB, target string) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Address: listener.Addr().String()}
	t.Cleanup(func() { _ = listener.Close(); l.Cut() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			l.connect(client, target)
		}
	}()
	return l
}

func (l *Link) connect(client net.Conn, target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		_ = client.Close()
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	l.conns = append(l.conns, client, server)
	go relay(server, client, l.silent.Load)
	go relay(client, server, func() bool { return l.silent.Load() || l.deaf.Load() })
}

func relay(to, from net.Conn, losing func() bool) {
	_, _ = io.Copy(lossy{to, losing}, from) // Either way the connection is over.
	if !losing() {
		_ = to.Close()
	}
}

type lossy struct {
	to     io.Writer
	losing func() bool
}

func (w lossy) Write(p []byte) (int, error) {
	if w.losing() {
		return len(p), nil
	}
	return w.to.Write(p)
}

// LoseReplies lets requests arrive, and drops what the target answers.
func (l *Link) LoseReplies() { l.deaf.Store(true) }

// Silence drops everything, and tells neither end.
func (l *Link) Silence() { l.silent.Store(true) }

// Cut closes every connection, and each new one.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.down, l.conns = true, nil
}

// Mend ends a fault. Connections that may have lost bytes are closed.
func (l *Link) Mend() {
	l.Cut()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
	l.deaf.Store(false)
	l.silent.Store(false)
}
