// Package datadir is a site's data folder, and the tools that tend it without an
// engine: archive, backup, restore, recover, rebuild and verify.
package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/log/embedded"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/store/pebble"
)

// Folder says where a site keeps its data.
type Folder struct {
	Dir  string
	Site string
	// Bus names an external server for the log, which is otherwise in Dir.
	Bus string
	// Leaf is how the embedded server dials a hub. An external bus has that in its own configuration.
	Leaf embedded.Leaf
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

// ViewsDir is the folder of the views.
func (f Folder) ViewsDir() string { return filepath.Join(f.Dir, "views") }

// Lock keeps every other process out of the folder. The system releases it when ours ends, however it ends.
func (f Folder) Lock() (unlock func(), err error) {
	if err := proof.ValidateSite(f.Site); err != nil {
		return nil, err
	}
	if err := f.makePrivate(); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w", err)
	}
	lock := flock.New(filepath.Join(f.Dir, lockFile))
	return f.tryLock(lock, lock.TryLock)
}

// lockExisting is Lock for a command that needs a site's folder. A mistyped one must not be made private.
func (f Folder) lockExisting() (unlock func(), err error) {
	if _, err := os.Stat(f.Dir); err != nil {
		return nil, fmt.Errorf("no data folder: %w", err)
	}
	signs := []string{f.ViewsDir(), f.segments(), filepath.Join(f.logDir(), "jetstream"), f.digestKeyPath()}
	if f.Bus == "" && !slices.ContainsFunc(signs, exists) {
		return nil, fmt.Errorf("%w in %s", log.ErrNoLog, f.Dir)
	}
	return f.Lock()
}

// lockToRead keeps writers out of the folder, and changes nothing in it.
func (f Folder) lockToRead() (unlock func(), err error) {
	lock := flock.New(filepath.Join(f.Dir, lockFile), flock.SetFlag(os.O_RDONLY))
	unlock, err = f.tryLock(lock, lock.TryRLock)
	// A process that had the folder would have made the file.
	if errors.Is(err, fs.ErrNotExist) {
		return func() {}, nil
	}
	return unlock, err
}

func (f Folder) tryLock(lock *flock.Flock, try func() (bool, error)) (unlock func(), err error) {
	locked, err := try()
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("%w %s; stop it, or choose another with --data", errInUse, f.Dir)
	}
	return func() { _ = lock.Close() }, nil
}

// makePrivate creates the folder, and closes to other users whatever an earlier release or a copy left open.
func (f Folder) makePrivate() error {
	// These may be mounted read-only, with modes that are not ours to choose.
	disk.NarrowAll(f.segments())
	_, _ = disk.Narrow(f.SigningKey), disk.Narrow(f.DigestKey)
	return disk.MakePrivate(f.Dir, "log", "views", "views.*", "archive", asidePrefix+"*", "*.key", lockFile, unfinishedFile)
}

// readLog opens the log without changing it. A server that starts on damaged files would cut them short.
func (f Folder) readLog(ctx context.Context, logger *slog.Logger) (*log.Log, error) {
	options := f.logOptions(logger)
	options.ReadOnly = true
	return f.openIfFinished(ctx, options)
}

// OpenLog opens the log for an engine, and creates it if there is none.
func (f Folder) OpenLog(ctx context.Context, logger *slog.Logger) (*log.Log, error) {
	options := f.logOptions(logger)
	options.Largest = log.MaxRecord
	return f.openIfFinished(ctx, options)
}

func (f Folder) openIfFinished(ctx context.Context, options log.Options) (*log.Log, error) {
	if err := f.finished(); err != nil {
		return nil, err
	}
	return log.Open(ctx, options)
}

func (f Folder) logOptions(logger *slog.Logger) log.Options {
	room := func() error { return pebble.CheckRoom(f.Dir) }
	return log.Options{Site: f.Site, Dir: f.logDir(), URL: f.Bus, Leaf: f.Leaf, Archive: f.segments(), Room: room, Logger: logger}
}

// withLog opens the folder's log and keys, whether or not its engine is running.
func (f Folder) withLog(ctx context.Context, options log.Options, use func(*log.Log, *proof.Keys) error) error {
	if _, err := os.Stat(f.Dir); err != nil {
		return fmt.Errorf("no data folder: %w", err)
	}
	keys, err := f.ReadSigningKeys()
	if err != nil {
		return fmt.Errorf("the signing key: %w", err)
	}
	options.Existing = true
	unlock, err := f.Lock()
	if options.Shared = errors.Is(err, errInUse); err == nil {
		defer unlock()
	} else if !options.Shared {
		return err
	}
	siteLog, err := f.openIfFinished(ctx, options)
	if err != nil {
		return err
	}
	defer siteLog.Close()
	return use(siteLog, keys)
}
