package faults

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const diskSize = "384m"

// A disk is a small tmpfs in a mount namespace of its own, which needs no privilege.
type disk struct {
	t   *testing.T
	dir string
	// unusable says why this is only a folder, which must not be filled.
	unusable error
}

func newDisk(t *testing.T) *disk {
	d := &disk{t: t, dir: t.TempDir()}
	// It lasts until its input closes, however this process ends.
	holder := exec.Command("unshare", "--user", "--map-root-user", "--mount",
		"sh", "-c", `mount -t tmpfs -o size="$1" tmpfs "$2" && echo mounted && exec cat`, "holder", diskSize, d.dir)
	var complaint strings.Builder
	holder.Stderr = &complaint
	in, out := must(holder.StdinPipe()), must(holder.StdoutPipe())
	if err := holder.Start(); err != nil || !bufio.NewScanner(out).Scan() {
		d.unusable = fmt.Errorf("no tmpfs can be mounted in a user namespace: %w: %s", cmp.Or(err, holder.Wait()), &complaint)
		return d
	}
	t.Cleanup(func() { _, _ = in.Close(), holder.Wait() })
	d.dir = fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, d.dir)
	return d
}

// fill takes every free byte.
func (d *disk) fill() (free func()) {
	if d.unusable != nil {
		d.t.Fatal(d.unusable)
	}
	ballast := must(os.Create(filepath.Join(d.dir, "ballast")))
	chunk, err := make([]byte, 1<<20), error(nil)
	for err == nil {
		_, err = ballast.Write(chunk)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
	return func() { must(0, errors.Join(ballast.Close(), os.Remove(ballast.Name()))) }
}

// withDisk gives a fault that fills a disk, or visibly none on a machine that has no disk to fill.
func (s *site) withDisk(f fault) []fault {
	if err := s.engines[0].disk.unusable; err != nil {
		s.T.Run(f.name, func(t *testing.T) { t.Skip(err) })
		return nil
	}
	return []fault{f}
}

// flipBit changes one bit in a stream's files: mostly in its records, and otherwise in any.
func (s *site) flipBit(store string) {
	var files []string
	anyFile := s.random.IntN(4) == 0
	s.Must(filepath.WalkDir(store, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(path, "/streams/OPSLOG_default/") &&
			!strings.Contains(path, "/obs/") &&
			(anyFile || filepath.Ext(path) == ".blk") && must(entry.Info()).Size() > 0 {
			files = append(files, path)
		}
		return err
	}))
	path := files[s.random.IntN(len(files))]
	content := must(os.ReadFile(path))
	at := s.random.IntN(len(content))
	content[at] ^= 1 << s.random.IntN(8)
	s.Must(os.WriteFile(path, content, 0o600))
	s.T.Logf("flipped a bit of byte %d of %d in %s", at, len(content), filepath.Base(path))
}
