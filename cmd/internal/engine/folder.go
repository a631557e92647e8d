package engine

import (
	"cmp"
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
	"github.com/opslog/opslog/store"
)

// Folder says where a site keeps its data.
type Folder struct {
	Dir  string
	Site string
	// Bus names an external server for the log, which is otherwise in Dir.
	Bus string
	// Hub is nil unless the site is one of a fleet.
	Hub *Hub
	// Archive, SigningKey and DigestKey are in Dir unless they are set.
	Archive, SigningKey, DigestKey string
}

const (
	lockFile      = "lock"
	digestKeyFile = "digest.key"
)

var errInUse = errors.New("another opslog is using the data folder")

func (f Folder) logDir() string { return filepath.Join(f.Dir, "log") }

func (f Folder) segments() string {
	return filepath.Join(cmp.Or(f.Archive, filepath.Join(f.Dir, "archive")), f.Site)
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
	lock := flock.New(filepath.Join(f.Dir, lockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("%w %s; stop it, or choose another with --data", errInUse, f.Dir)
	}
	return func() { _ = lock.Close() }, nil
}

func (f Folder) openLog(ctx context.Context, logger *slog.Logger) (*sitelog.Log, error) {
	if err := f.finished(); err != nil {
		return nil, err
	}
	return sitelog.Open(ctx, f.logOptions(logger))
}

func (f Folder) logOptions(logger *slog.Logger) sitelog.Options {
	room := func() error { return store.CheckRoom(f.Dir) }
	options := sitelog.Options{Site: f.Site, Dir: f.logDir(), URL: f.Bus, Archive: f.segments(), Room: room, Logger: logger}
	if f.Hub != nil {
		options.Leaf = f.Hub.Leaf
	}
	return options
}

const digestKeyLength = 32

// digestKey returns the key of the digests that stand for secrets, and makes it on first use.
func (f Folder) digestKey() ([]byte, error) {
	path := cmp.Or(f.DigestKey, filepath.Join(f.Dir, digestKeyFile))
	key, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && f.DigestKey == "" {
		key = make([]byte, digestKeyLength)
		_, _ = rand.Read(key) // It never fails.
		err = renameio.WriteFile(path, key, 0o600)
	}
	if err == nil && len(key) != digestKeyLength {
		err = fmt.Errorf("%s is damaged: it must hold exactly %d bytes; restore it, or delete it to have a new one made", path, digestKeyLength)
	}
	return key, err
}
