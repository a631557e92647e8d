package datadir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/opslog/opslog/events/archive/backup"
	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

// Backup writes the whole log, and the files at the top of the folder, to w. The engine may be running.
func Backup(ctx context.Context, folder Folder, w io.Writer, logger *slog.Logger) (made backup.Manifest, err error) {
	options := folder.logOptions(logger)
	options.ReadOnly = true
	err = folder.withLog(ctx, options, func(siteLog *log.Log, keys *proof.Keys) error {
		first, last, err := siteLog.Extent(ctx)
		if err != nil {
			return err
		}
		if last == 0 {
			return errors.New("the log is empty")
		}
		writer := backup.NewWriter(w, keys, first-1)
		if err := folder.addFiles(writer); err != nil {
			return err
		}
		if _, err := siteLog.Read(ctx, log.Cursor{}, writer.Add); err != nil {
			return err
		}
		made = writer.Manifest
		return writer.Close()
	})
	return made, err
}

func (f Folder) addFiles(writer *backup.Writer) error {
	entries, err := os.ReadDir(f.Dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		// An earlier backup may have been put here too.
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || info.Size() > backup.MaxFile ||
			name == lockFile || name[0] == '.' || strings.HasSuffix(name, ".zip") {
			continue
		}
		content, err := os.ReadFile(filepath.Join(f.Dir, name))
		if err != nil {
			return err
		}
		if err := writer.AddFile(name, content); err != nil {
			return err
		}
	}
	return nil
}

// Restore puts a backup in a folder that has no log. If it is cut short, the same call completes it.
func Restore(ctx context.Context, folder Folder, path string, logger *slog.Logger) (backup.Manifest, error) {
	from, err := backup.Open(path)
	if err != nil {
		return backup.Manifest{}, err
	}
	defer from.Close()
	if folder.Site != "" && folder.Site != from.Site {
		return from.Manifest, fmt.Errorf("%s is of site %q, not %q", path, from.Site, folder.Site)
	}
	folder.Site = from.Site
	unlock, err := folder.Lock()
	if err != nil {
		return from.Manifest, err
	}
	defer unlock()
	switch work, err := folder.unfinished(); {
	case err != nil:
		return from.Manifest, err
	case work == nil:
		err = folder.vacant(ctx, from, logger)
		if err == nil {
			err = folder.begin(unfinished{Command: "restore", Hash: from.Hash})
		}
		if err != nil {
			return from.Manifest, err
		}
	case work.Hash != from.Hash:
		return from.Manifest, folder.finished()
	}
	if err := folder.restore(ctx, from, logger); err != nil {
		return from.Manifest, err
	}
	return from.Manifest, folder.finish()
}

// vacant returns an error if a restore would replace anything, or the bus could not take it.
func (f Folder) vacant(ctx context.Context, from *backup.Backup, logger *slog.Logger) error {
	paths := []string{f.logDir(), f.ViewsDir(), f.segments(), f.KeyFile(), f.digestKeyPath()}
	for name, content := range from.Files {
		path := filepath.Join(f.Dir, name)
		// Writing the same bytes again loses nothing.
		if existing, err := os.ReadFile(path); err != nil || !bytes.Equal(existing, content) {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return fmt.Errorf("%s exists, and a restore replaces nothing: move it away, or name a new folder", path)
		}
	}
	if f.Bus == "" {
		return nil
	}
	options := f.logOptions(logger)
	options.Existing, options.Largest = true, from.Largest
	siteLog, err := log.Open(ctx, options)
	if errors.Is(err, log.ErrNoLog) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(fmt.Errorf("the bus has a log of site %q, and a restore replaces nothing", f.Site), siteLog.Close())
}

func (f Folder) restore(ctx context.Context, from *backup.Backup, logger *slog.Logger) error {
	for name, content := range from.Files {
		if name == lockFile || name == unfinishedFile {
			continue
		}
		if err := disk.WriteFile(filepath.Join(f.Dir, name), content); err != nil {
			return err
		}
	}
	options := f.logOptions(logger)
	options.First, options.Largest = from.Archived+1, from.Largest
	siteLog, err := log.Open(ctx, options)
	if err != nil {
		return err
	}
	defer siteLog.Close()
	for _, s := range from.Segments {
		if s.Last <= from.Archived {
			err = f.placeSegment(s)
		} else {
			_, err = s.Each(func(records []*record.Record) error { return siteLog.Put(ctx, records) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f Folder) placeSegment(s backup.Segment) error {
	content, err := s.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	return segment.Place(f.segments(), s.Span, content)
}
