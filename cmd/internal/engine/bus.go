package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/log"
)

// archiveMarkPrefix begins the name of an empty file in the archive. An engine
// that archives names it in its lease, so others can tell whether they see the same folder.
const archiveMarkPrefix = ".mark-"

// checkBus fails if an external bus could lose a record, or if this engine could not serve the whole log after a failover.
func (e *engine) checkBus(ctx context.Context) (err error) {
	if e.Bus == "" {
		return nil
	}
	if err := e.log.CheckSync(ctx, e.BusMonitors, e.BusSyncsAlways); err != nil {
		return err
	}
	if err := e.log.CheckArchived(ctx); err != nil {
		return fmt.Errorf("%w; every engine on a bus needs the same --archive", err)
	}
	if e.Archive == "" && e.ArchiveAfter > 0 {
		return errors.New("with --bus, --archive-after needs --archive: a folder that every engine on the bus shares")
	}
	if e.Archive != "" {
		e.archiveMark, err = e.markArchive()
	}
	return err
}

func (f Folder) markArchive() (string, error) {
	if marks, _ := fs.Glob(os.DirFS(f.segments()), archiveMarkPrefix+"*"); len(marks) > 0 { // The pattern is sound.
		return marks[0], nil
	}
	if err := os.MkdirAll(f.segments(), 0o700); err != nil {
		return "", err
	}
	mark := archiveMarkPrefix + rand.Text()
	return mark, disk.WriteFile(filepath.Join(f.segments(), mark), nil)
}

func (f Folder) seesArchive(mark string) bool {
	_, err := os.Stat(filepath.Join(f.segments(), filepath.Base(mark)))
	return err == nil
}

func (f Folder) otherArchive(active log.Holder) error {
	return fmt.Errorf("the engine %s archives to another folder than %s; give every engine one shared folder as --archive",
		active.Name, f.segments())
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
		return errors.New("the engines on this bus have no --archive, so they would not find the records; restart them with one shared folder")
	case !f.seesArchive(active.Archive):
		return f.otherArchive(active)
	}
	return nil
}
