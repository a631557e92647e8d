// Package fleet is the commands beneath "opslog hub" that tend a fleet's members.
package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/fleet/hub"
	"github.com/opslog/opslog/executor/explain/printable"
)

// Commands returns them.
func Commands() []*cobra.Command {
	return []*cobra.Command{enrolCommand(), revokeCommand(), acceptCommand(), sitesCommand(), senderCommand(), busConfigCommand(), leafConfigCommand()}
}

// AddFolderFlag adds --data.
func AddFolderFlag(cmd *cobra.Command, folder *hub.Folder) {
	cmd.Flags().StringVar((*string)(folder), "data", "opslog-hub", "the hub's data folder")
}

// notef prints one line on stderr, which keeps stdout for keys.
func notef(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln(printable.Line(fmt.Sprintf(format, args...)))
}

// writeSecret writes to a new file that only its owner can read, or to stdout for "-".
func writeSecret(cmd *cobra.Command, path string, secret []byte) error {
	if path == "-" {
		_, err := cmd.OutOrStdout().Write(secret)
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and may hold a key that is in use; name another file with --to", path)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(secret)
	return errors.Join(err, file.Sync(), file.Close())
}
