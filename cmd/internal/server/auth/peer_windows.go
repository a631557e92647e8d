package auth

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/windows"
)

// checkPeerWithoutProc asks netstat which process has the client's end, and compares its user with ours.
func checkPeerWithoutProc(client, server *net.TCPAddr) error {
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnchecked, err)
	}
	table, err := exec.Command(filepath.Join(system, "netstat.exe"), "-n", "-o").Output()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnchecked, err)
	}
	for line := range strings.Lines(string(table)) {
		// The columns are the protocol, both addresses, the state in the user's language, and the process.
		fields := strings.Fields(line)
		if len(fields) < 5 || fields[1] != client.String() || fields[2] != server.String() {
			continue
		}
		if pid, err := strconv.ParseUint(fields[len(fields)-1], 10, 32); err == nil && isOurs(uint32(pid)) {
			return nil
		}
	}
	return errOtherUser
}

func isOurs(pid uint32) bool {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return false
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var token windows.Token
	if windows.OpenProcessToken(process, windows.TOKEN_QUERY, &token) != nil {
		return false
	}
	defer token.Close()
	theirs, err := token.GetTokenUser()
	if err != nil {
		return false
	}
	ours, err := windows.GetCurrentProcessToken().GetTokenUser()
	return err == nil && ours.User.Sid.Equals(theirs.User.Sid)
}
