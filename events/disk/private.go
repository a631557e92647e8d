package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	groupAndOthers = 0o077
	others         = 0o007
)

// MakePrivate creates dir if need be, and closes it to other users, along with
// everything under the entries that match patterns. The rest is not opslog's.
//
// A volume's root may belong to someone else, and Kubernetes gives its fsGroup
// access to all in it. So what cannot be changed is an error only if everybody can reach it.
func MakePrivate(dir string, patterns ...string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.Stat(dir)
	if err != nil {
		return err
	}
	// The sticky bit marks a folder that is meant to be shared, such as /tmp.
	open := root.Mode()&fs.ModeSticky != 0
	if !open && Narrow(dir) != nil {
		open = root.Mode()&others != 0
	}
	folder := os.DirFS(dir)
	for _, pattern := range patterns {
		names, err := fs.Glob(folder, pattern)
		if err != nil {
			return err
		}
		for _, name := range names {
			path := filepath.Join(dir, name)
			if err := Narrow(path); err != nil && open && openToAll(path) {
				return fmt.Errorf("every user can read %s, and that cannot be changed: %w", path, err)
			}
			NarrowAll(path)
		}
	}
	return nil
}

// NarrowAll narrows a folder and all in it, as far as it can.
func NarrowAll(dir string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeSymlink == 0 {
			_ = Narrow(filepath.Join(dir, name))
		}
		return nil
	})
}

// Narrow takes away all access to path but its owner's. A file that is absent needs nothing.
func Narrow(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.Mode()&groupAndOthers != 0 {
		err = os.Chmod(path, info.Mode()&^groupAndOthers)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func openToAll(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&others != 0
}
