package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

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
		e.archiveMark, err = e.MarkArchive()
	}
	return err
}

const archiveEvery = time.Hour

// keepArchived archives what has passed ArchiveAfter, in whole days so that segments are not tiny.
func (t *term) keepArchived(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		done, err := t.ArchiveLog(ctx, t.log, t.notary.Keys(), time.Now().Add(-t.ArchiveAfter).Truncate(min(t.ArchiveAfter, 24*time.Hour)))
		if err != nil && ctx.Err() == nil {
			t.Logger.Error("archiving failed", "error", err)
		} else if done.Trimmed > 0 || done.HeldBack {
			t.Logger.Info("archived", "records", done.Trimmed, "first", done.First, "waitsForHub", done.HeldBack)
		}
	}, archiveEvery)
}
