package store

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// reserve is left free on the disk, so that writes under way can end and the engine can still answer.
const reserve = 64 << 20

// CheckRoom returns an error if the disk that holds dir is too full to write to.
func CheckRoom(dir string) error {
	// A file system that reports no size has no limit that could be kept to.
	if usage, err := vfs.Default.GetDiskUsage(dir); err == nil && usage.TotalBytes > 0 && usage.AvailBytes < reserve {
		return fmt.Errorf("the disk of %s is full: it has less than %d MiB free",
			dir, reserve>>20)
	}
	return nil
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
		return fmt.Errorf("new views are built beside those in %s, which needs %d MiB, and the disk has %d MiB free", dir, needed>>20, usage.AvailBytes>>20)
	}
	return nil
}

// patientFS makes a write that finds the disk full wait for room. Pebble would end the process.
func patientFS(dir string) vfs.FS {
	return vfs.OnDiskFull(ownFS{vfs.Default}, func() {
		for CheckRoom(dir) != nil {
			time.Sleep(100 * time.Millisecond)
		}
	})
}
