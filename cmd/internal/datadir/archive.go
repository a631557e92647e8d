package datadir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
)

// Archive moves the records from before a time into segments, and trims the stream.
func Archive(ctx context.Context, folder Folder, before time.Time, logger *slog.Logger) (done log.Archived, err error) {
	err = folder.withLog(ctx, folder.logOptions(logger), func(siteLog *log.Log, keys *proof.Keys) error {
		if err = folder.checkArchiveShared(ctx, siteLog); err == nil {
			done, err = folder.ArchiveLog(ctx, siteLog, keys, before)
		}
		return err
	})
	return done, err
}

// ArchiveLog is Archive for a log that is open.
func (f Folder) ArchiveLog(ctx context.Context, siteLog *log.Log, keys *proof.Keys, before time.Time) (log.Archived, error) {
	mirrored, err := siteLog.Mirrored(ctx)
	if err != nil {
		return log.Archived{}, err
	}
	return siteLog.Archive(ctx, keys, before, mirrored)
}

// LeaveHub lets a log be trimmed that a hub will no longer mirror.
func LeaveHub(ctx context.Context, folder Folder, logger *slog.Logger) error {
	return folder.withLog(ctx, folder.logOptions(logger), func(l *log.Log, _ *proof.Keys) error { return l.Unmirror(ctx) })
}

// archiveMarkPrefix begins the name of an empty file in the archive. An engine
// that archives names it in its lease, so others can tell whether they see the same folder.
const archiveMarkPrefix = ".mark-"

// MarkArchive returns the name of the archive's mark, which it makes if need be.
func (f Folder) MarkArchive() (string, error) {
	if marks, _ := fs.Glob(os.DirFS(f.segments()), archiveMarkPrefix+"*"); len(marks) > 0 { // The pattern is sound.
		return marks[0], nil
	}
	if err := os.MkdirAll(f.segments(), 0o700); err != nil {
		return "", err
	}
	mark := archiveMarkPrefix + rand.Text()
	return mark, disk.WriteFile(filepath.Join(f.segments(), mark), nil)
}

// CheckSameArchive fails if the active engine keeps an archive, and this folder's is another.
func (f Folder) CheckSameArchive(active log.Holder) error {
	if active.Archive == "" {
		return nil
	}
	if _, err := os.Stat(filepath.Join(f.segments(), filepath.Base(active.Archive))); err != nil {
		return fmt.Errorf("the engine %s archives to another folder than %s; give every engine one shared folder as --archive",
			active.Name, f.segments())
	}
	return nil
}

// checkArchiveShared fails unless the engines at work on an external bus will find what is archived here.
func (f Folder) checkArchiveShared(ctx context.Context, log *log.Log) error {
	if f.Bus == "" {
		return nil
	}
	switch active, err := log.Holder(ctx); {
	case err != nil, active.ID == "":
		return err
	case active.Archive == "":
		return errors.New("the engines on this bus have no --archive, so they would not find the records; " +
			"restart them with one shared folder")
	default:
		return f.CheckSameArchive(active)
	}
}
