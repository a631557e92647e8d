package disk

import (
	"errors"
	"os"
	"path/filepath"
)

// A draft stands in for renameio's, which has none for Windows, where only the kubectl plugin runs.
// Windows has no modes, so a file is as private as its folder.
type draft struct {
	*os.File
	path string
}

func newDraft(path string) (*draft, error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	return &draft{file, path}, err
}

// CloseAtomicallyReplace is as atomic as Windows' rename, which promises less than Unix's.
func (d *draft) CloseAtomicallyReplace() error {
	if err := errors.Join(d.Sync(), d.Close()); err != nil {
		return err
	}
	return os.Rename(d.Name(), d.path)
}

// Cleanup removes a draft that has replaced nothing.
func (d *draft) Cleanup() error { return errors.Join(d.Close(), os.Remove(d.Name())) }

// WritePublic replaces a file that holds no secret.
func WritePublic(path string, content []byte) error { return WriteFile(path, content) }

// SyncFolder does nothing, because Windows refuses to sync a folder.
func SyncFolder(string) error { return nil }
