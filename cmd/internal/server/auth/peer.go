package auth

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"github.com/prometheus/procfs"
)

var errOtherUser = errors.New("on loopback only the user who started this server, and root, may read it; " +
	"to let others in, start it with --require-login")

// checkPeer returns nil if the other end of a loopback connection is this user's, or root's, who can read the data folder anyway.
func checkPeer(conn net.Conn) error {
	client, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	server, _ := conn.LocalAddr().(*net.TCPAddr)
	if !isTCP {
		return errOtherUser
	}
	if runtime.GOOS != "linux" {
		return checkPeerWithoutProc(client, server)
	}
	// The table is not read at one instant, so it can miss a socket while others come and go.
	for range 3 {
		switch uid, found, err := socketOwner(client, server); {
		case err != nil:
			return fmt.Errorf("%w: %w", ErrUnchecked, err)
		case found && uid == 0, found && uid == os.Geteuid():
			return nil
		case found:
			return errOtherUser
		}
	}
	return errOtherUser
}

// socketOwner looks up the client's end of a connection in the kernel's tables.
func socketOwner(client, server *net.TCPAddr) (uid int, found bool, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, false, err
	}
	// An IPv6 socket can connect to an IPv4 address.
	//nolint:staticcheck // Netlink is faster, but needs a module that not every kernel or sandbox has.
	for _, table := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} {
		sockets, err := table()
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return 0, false, err
		}
		for _, s := range sockets {
			from := s.LocalAddr.Equal(client.IP) && int(s.LocalPort) == client.Port
			to := s.RemAddr.Equal(server.IP) && int(s.RemPort) == server.Port
			// A socket that its process has closed has no inode, and is listed as root's.
			if from && to && s.Inode != 0 {
				return int(s.UID), true, nil
			}
		}
	}
	return 0, false, nil
}
