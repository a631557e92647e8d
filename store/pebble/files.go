package pebble

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/opslog/opslog/store"
)

// reserve is left free on the disk, so that writes under way can end and the engine can still answer.
const reserve = 64 << 20

// CheckRoom returns an error if the disk that holds dir is too full to write to.
func CheckRoom(dir string) error {
	// A file system that reports no size has no limit that could be kept to.
	if usage, err := vfs.Default.GetDiskUsage(dir); err == nil && usage.TotalBytes > 0 && usage.AvailBytes < reserve {
		return fmt.Errorf("the disk of %s is full: it has less than %d MiB free", dir, reserve>>20)
	}
	return nil
}

// DiskUsage returns the bytes that are free on the disk that holds dir, and its size, which is 0 if the file system reports none.
func DiskUsage(dir string) (free, size uint64, err error) {
	usage, err := vfs.Default.GetDiskUsage(dir)
	return usage.AvailBytes, usage.TotalBytes, err
}

// checkRoomBeside returns an error if the disk cannot take a second folder of the size of dir.
func checkRoomBeside(dir string) error {
	entries, _ := os.ReadDir(dir) // A folder that is absent takes no room.
	needed := uint64(reserve)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), ".sst") {
			needed += uint64(info.Size())
		}
	}
	if usage, err := vfs.Default.GetDiskUsage(dir); err == nil && usage.TotalBytes > 0 && usage.AvailBytes < needed {
		return fmt.Errorf("new views are built beside those in %s, which needs %d MiB, and the disk has %d MiB free",
			dir, needed>>20, usage.AvailBytes>>20)
	}
	return nil
}

// waitingFS makes a write that finds the disk full wait for room. Pebble would end the process.
func waitingFS(dir string) vfs.FS {
	return vfs.OnDiskFull(ownFS{vfs.Default}, func() {
		for CheckRoom(dir) != nil {
			time.Sleep(100 * time.Millisecond)
		}
	})
}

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
		return nil, fmt.Errorf("%w: lock %s: %w", store.ErrUnavailable, name, err)
	}
	_ = os.Chmod(name, 0o600) // It is empty.
	return lock, nil
}
