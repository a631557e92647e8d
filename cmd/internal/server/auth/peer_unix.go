//go:build unix

package auth

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// checkPeerWithoutProc asks lsof.
func checkPeerWithoutProc(client, server *net.TCPAddr) error {
	own, err := exec.Command("lsof", "-nP", "-Fn", "-a", "-u", strconv.Itoa(os.Geteuid()), "-iTCP:"+strconv.Itoa(client.Port)).Output()
	switch {
	case strings.Contains(string(own), "\nn"+client.String()+"->"+server.String()+"\n"):
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%w: %w", ErrUnchecked, err)
	}
	return errOtherUser
}
