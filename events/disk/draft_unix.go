//go:build unix

package disk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// newDraft opens a private file that is to replace path.
func newDraft(path string) (*renameio.PendingFile, error) {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return nil, err
	}
	// When root replaces an engine's file, the engine must still be able to read it.
	if old, err := os.Stat(path); err == nil && os.Geteuid() == 0 {
		owner := old.Sys().(*syscall.Stat_t)
		_ = file.Chown(int(owner.Uid), int(owner.Gid)) // Some file systems have no owners.
	}
	return file, nil
}

// WritePublic replaces a file that holds no secret. It keeps the mode of the old one.
func WritePublic(path string, content []byte) error { return renameio.WriteFile(path, content, 0o644) }

// SyncFolder makes the names in a folder last.
func SyncFolder(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
