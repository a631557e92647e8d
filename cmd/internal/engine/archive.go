package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
)

const archiveEvery = time.Hour

type visitor = func(*log.Log, *proof.Keys) error

// visit opens the folder's log and keys, whether or not its engine is running.
func (f Folder) visit(ctx context.Context, logger *slog.Logger, use visitor) error {
	return f.visitWith(ctx, f.logOptions(logger), use)
}

func (f Folder) visitWith(ctx context.Context, options log.Options, use visitor) error {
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
	siteLog, err := log.Open(ctx, options)
	if err != nil {
		return err
	}
	defer siteLog.Close()
	return use(siteLog, keys)
}

// Archive moves the records from before a time into segments, and trims the stream.
func Archive(ctx context.Context, folder Folder, before time.Time, logger *slog.Logger) (done log.Archived, err error) {
	err = folder.visit(ctx, logger, func(siteLog *log.Log, keys *proof.Keys) error {
		if err = folder.checkArchiveShared(ctx, siteLog); err == nil {
			done, err = folder.archive(ctx, siteLog, keys, before)
		}
		return err
	})
	return done, err
}

func (f Folder) archive(ctx context.Context, siteLog *log.Log, keys *proof.Keys, before time.Time) (log.Archived, error) {
	mirrored, err := siteLog.Mirrored(ctx)
	if err != nil {
		return log.Archived{}, err
	}
	return siteLog.Archive(ctx, keys, before, mirrored)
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
