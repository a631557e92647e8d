package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/opslog/opslog/events/disk"
)

// format is that of the files in a hub's folder.
const format = 1

// Folder is a hub's data folder.
type Folder string

func (f Folder) path(elem ...string) string {
	return filepath.Join(append([]string{string(f)}, elem...)...)
}

var errInUse = errors.New("another hub is using the data folder")

// lock keeps a second hub out of the folder.
func (f Folder) lock() (unlock func(), err error) {
	lock := flock.New(f.path("lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("%w %s; stop it, or choose another with --data", errInUse, f)
	}
	return func() { _ = lock.Close() }, nil
}

// edit runs change while no other process changes the hub's keys or members.
func (f Folder) edit(change func() error) error {
	lock := flock.New(f.path("edit.lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("cannot lock the data folder: %w", err)
	}
	defer lock.Close()
	return change()
}

// versioned is a file's content with its format.
type versioned[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// load returns the zero value for a file that is absent.
func load[T any](path string) (data T, err error) {
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return data, nil
	}
	if err != nil {
		return data, err
	}
	var file versioned[T]
	switch err := json.Unmarshal(raw, &file); {
	case file.Format > format:
		return data, fmt.Errorf("%s has format %d and this release reads up to %d: use the newer opslog", path, file.Format, format)
	case err != nil || file.Format < 1:
		return data, fmt.Errorf("%s is damaged; restore it from a backup", path)
	}
	return file.Data, nil
}

func save[T any](path string, data T) error {
	raw, err := json.MarshalIndent(versioned[T]{format, data}, "", "  ")
	if err != nil {
		return err
	}
	return disk.WriteFile(path, append(raw, '\n'))
}
