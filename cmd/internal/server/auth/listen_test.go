package auth

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"testing"
	"time"
)

func TestAClientThatStopsReadingIsCutOff(t *testing.T) {
	l, err := Listen("127.0.0.1:0", Options{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	l.Listener = stallListener{l.Listener.(stallListener).TCPListener, 50 * time.Millisecond}
	cutOff := make(chan struct{})
	server := l.Server(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer close(cutOff)
		for page := make([]byte, 1<<20); ; {
			if _, err := w.Write(page); err != nil {
				return
			}
		}
	}))
	go func() { _ = server.Serve(l) }()
	defer server.Close()
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET /api/v1/log HTTP/1.1\r\nHost: localhost\r\n\r\n")
	select {
	case <-cutOff:
	case <-time.After(time.Minute):
		t.Fatal("the answer is still being written")
	}
}

// The kernel lists a closed socket as root's, whoever opened it.
func TestOnlyAnOpenSocketHasAnOwner(t *testing.T) {
	checks := map[string]func(net.Conn) error{"this system's": checkPeer}
	if _, err := exec.LookPath("lsof"); err == nil {
		checks["lsof"] = func(c net.Conn) error {
			return checkPeerWithoutProc(c.RemoteAddr().(*net.TCPAddr), c.LocalAddr().(*net.TCPAddr))
		}
	}
	for name, check := range checks {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		client, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		accepted, err := l.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer accepted.Close()
		if err := check(accepted); err != nil {
			t.Errorf("%s: our own client is refused: %v", name, err)
		}
		if client.Close(); check(accepted) == nil {
			t.Errorf("%s: a client that has left is let in", name)
		}
	}
}
