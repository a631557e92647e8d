package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/sitelog"
)

const archiveEvery = time.Hour

type visitor = func(*sitelog.Log, *proof.Keys) error

// visit opens the folder's log and keys, whether or not its engine is running.
func (f Folder) visit(ctx context.Context, logger *slog.Logger, use visitor) error {
	return f.visitWith(ctx, f.logOptions(logger), use)
}

func (f Folder) visitWith(ctx context.Context, options sitelog.Options, use visitor) error {
	if _, err := os.Stat(f.Dir); err != nil {
		return fmt.Errorf("no data folder: %w", err)
	}
	keys, err := f.readSigningKeys()
	if err != nil {
		return fmt.Errorf("the signing key: %w", err)
	}
	options.Existing = true
	unlock, err := f.lock()
	if options.Shared = errors.Is(err, errInUse); err == nil {
		defer unlock()
	} else if !options.Shared {
		return err
	}
	if err := f.finished(); err != nil {
		return err
	}
	log, err := sitelog.Open(ctx, options)
	if err != nil {
		return err
	}
	defer log.Close()
	return use(log, keys)
}

// Archive moves the records from before a time into segments, and trims the stream.
func Archive(ctx context.Context, folder Folder, before time.Time, logger *slog.Logger) (done sitelog.Archived, err error) {
	err = folder.visit(ctx, logger, func(log *sitelog.Log, keys *proof.Keys) error {
		if err = folder.checkArchiveShared(ctx, log); err == nil {
			done, err = folder.archive(ctx, log, keys, before)
		}
		return err
	})
	return done, err
}

func (f Folder) archive(ctx context.Context, log *sitelog.Log, keys *proof.Keys, before time.Time) (sitelog.Archived, error) {
	mirrored, err := log.Mirrored(ctx)
	if err != nil {
		return sitelog.Archived{}, err
	}
	return log.Archive(ctx, keys, before, mirrored)
}

// keepArchived archives what has passed ArchiveAfter, in whole days so that segments are not tiny.
func (t *term) keepArchived(ctx context.Context) {
	for ticks := time.Tick(archiveEvery); t.ArchiveAfter > 0; {
		done, err := t.archive(ctx, t.log, t.notary.Keys(), time.Now().Add(-t.ArchiveAfter).Truncate(min(t.ArchiveAfter, 24*time.Hour)))
		if err != nil && ctx.Err() == nil {
			t.Logger.Error("archiving failed", "error", err)
		} else if done.Trimmed > 0 || done.HeldBack {
			t.Logger.Info("archived", "records", done.Trimmed, "first", done.First, "waitsForHub", done.HeldBack)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
