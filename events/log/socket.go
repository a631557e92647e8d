package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"
)

const (
	// socketFile lets commands reach the embedded server of a running engine.
	// Whoever can open it could as well change the files beside it.
	socketFile = "bus.sock"
	// maxSocketPath is what a socket's address holds on every system.
	maxSocketPath = 103
)

// atSocket gives use a name for the socket in dir, however long dir's own is.
func atSocket(dir string, use func(path string) error) error {
	if path := filepath.Join(dir, socketFile); len(path) <= maxSocketPath {
		return use(path)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketFile))
}

// Share lets other processes open an embedded log with Options.Shared, until stop is called.
func (l *Log) Share() (stop func(), err error) {
	if l.bus.embedded == nil {
		return func() {}, nil
	}
	dir, listener := l.bus.folder.dir, (*net.UnixListener)(nil)
	path := filepath.Join(dir, socketFile)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	err = atSocket(dir, func(path string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	stop = func() { _, _ = listener.Close(), os.Remove(path) }
	if err := os.Chmod(path, 0o600); err != nil {
		stop()
		return nil, err
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.bus.embedded.relay(client)
		}
	}()
	return stop, nil
}

func (e *embedded) relay(client net.Conn) {
	defer client.Close()
	inner, err := e.InProcessConn()
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(inner, client)
		_ = inner.Close()
	}()
	_, _ = io.Copy(client, inner)
}

// socket is the folder of a log that another process shares.
type socket string

func (s socket) InProcessConn() (conn net.Conn, err error) {
	err = atSocket(string(s), func(path string) error {
		conn, err = net.Dial("unix", path)
		return err
	})
	return conn, err
}

func join(dir string) (*bus, error) {
	conn, err := nats.Connect("", nats.InProcessServer(socket(dir)), nats.Timeout(requestTimeout), nats.NoReconnect())
	if err != nil {
		return nil, fmt.Errorf("reach the engine that has %s: %w", dir, err)
	}
	return &bus{conn: conn, where: dir}, nil
}
