package embedded

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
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

// Share lets other processes reach the server through a Socket, until stop is called.
func (e *Server) Share() (stop func(), err error) {
	dir, listener := e.config.Dir, (*net.UnixListener)(nil)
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
			go e.relay(client)
		}
	}()
	return stop, nil
}

func (e *Server) relay(client net.Conn) {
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

// Socket is the folder of a server that another process shares.
type Socket string

// InProcessConn connects a client.
func (s Socket) InProcessConn() (conn net.Conn, err error) {
	err = atSocket(string(s), func(path string) error {
		conn, err = net.Dial("unix", path)
		return err
	})
	return conn, err
}
