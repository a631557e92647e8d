// Package disk writes files that last and that, as a rule, only their owner can read.
//
// It is not a supported API.
package disk

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// WriteFile is Write for content that is at hand.
func WriteFile(path string, content []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}, nil)
}

// Copy is Write for content that can be read, and for a file with a mode of its own.
func Copy(path string, content io.Reader, mode os.FileMode) error {
	return Write(path, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	}, func(draft string) error { return os.Chmod(draft, mode) })
}

// WritePublic replaces a file that holds no secret. It keeps the mode of the old one.
func WritePublic(path string, content []byte) error { return renameio.WriteFile(path, content, 0o644) }

// Write gives path all that write writes, or leaves it alone. A check, which
// may be nil, gets the name of the complete draft and can still refuse it.
func Write(path string, write func(io.Writer) error, check func(draft string) error) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	// When root replaces an engine's file, the engine must still be able to read it.
	if old, err := os.Stat(path); err == nil && os.Geteuid() == 0 {
		owner := old.Sys().(*syscall.Stat_t)
		_ = file.Chown(int(owner.Uid), int(owner.Gid)) // Some file systems have no owners.
	}
	buffered := bufio.NewWriter(file)
	if err := cmp.Or(write(buffered), buffered.Flush()); err != nil {
		return err
	}
	if check != nil {
		if err := check(file.Name()); err != nil {
			return err
		}
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(path))
}

// SyncFolder makes the names in a folder last.
func SyncFolder(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
