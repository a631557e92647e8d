package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/opslog/opslog/events/sitelog"
)

// Folder says where a site keeps its data.
type Folder struct {
	Dir  string
	Site string
	// Bus names an external server for the log, which is otherwise in Dir.
	Bus string
}

func (f Folder) views() string { return filepath.Join(f.Dir, "views") }

// lock keeps every other process out of the folder. The system releases it when ours ends, however it ends.
func (f Folder) lock() (unlock func(), err error) {
	if err := sitelog.ValidateSite(f.Site); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(f.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w", err)
	}
	lock := flock.New(filepath.Join(f.Dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("another opslog is using the data folder %s; stop it, or choose another with --data", f.Dir)
	}
	return func() { _ = lock.Close() }, nil
}

func (f Folder) openLog(ctx context.Context, logger *slog.Logger) (*sitelog.Log, error) {
	return sitelog.Open(ctx, sitelog.Options{Site: f.Site, Dir: filepath.Join(f.Dir, "log"), URL: f.Bus, Logger: logger})
}

const digestKeyLength = 32

// digestKey returns the key of the digests that stand for secrets, and makes it on first use.
func (f Folder) digestKey() ([]byte, error) {
	path := filepath.Join(f.Dir, "digest.key")
	key, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		key = make([]byte, digestKeyLength)
		_, _ = rand.Read(key) // It never fails.
		err = renameio.WriteFile(path, key, 0o600)
	}
	if err == nil && len(key) != digestKeyLength {
		err = fmt.Errorf("%s is damaged; restore it, or delete it to have a new one made", path)
	}
	return key, err
}
