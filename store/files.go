package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ownFS keeps Pebble's files private, and tells a lock that is held from damage.
type ownFS struct{ vfs.FS }

func (f ownFS) MkdirAll(dir string, _ os.FileMode) error { return f.FS.MkdirAll(dir, 0o700) }

func (f ownFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.Create(name, category)
	_ = os.Chmod(name, 0o600) // On a file system with no modes, the folder's must do.
	return file, err
}

func (f ownFS) Lock(name string) (io.Closer, error) {
	lock, err := f.FS.Lock(name)
	if err != nil {
		return nil, fmt.Errorf("%w: lock %s: %w", ErrUnavailable, name, err)
	}
	_ = os.Chmod(name, 0o600) // It is empty.
	return lock, nil
}

// classify says whether err is of the views' content or of their surroundings,
// such as a lock, a permission or a limit on open files.
func classify(err error) error {
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case 0, syscall.ENOENT, syscall.ENOTDIR, syscall.EISDIR, syscall.EIO:
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
