package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// Rebuild folds the whole log into new views, and returns its last record.
func Rebuild(ctx context.Context, folder Folder, logger *slog.Logger) (uint64, error) {
	unlock, err := folder.lockExisting()
	if err != nil {
		return 0, err
	}
	defer unlock()
	log, err := folder.readLog(ctx, logger)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	head, err := folder.rebuildViews(ctx, log, store.OpenForRebuild)
	return head.Seq, advise(err)
}

// rebuildViews replaces the views with a fold of the whole log, unless that would lose a record.
func (f Folder) rebuildViews(ctx context.Context, log *log.Log, open opener) (head log.Cursor, err error) {
	err = store.Rebuild{
		Dir: f.views(), Open: open,
		Fill: func(next *store.Store) (err error) {
			head, err = catchUp(ctx, next, log)
			return err
		},
		SetAside: func(old store.Cursor) bool { return recovered(ctx, log, old.Log, old.Seq) },
	}.Run()
	if errors.Is(err, store.ErrOnlyCopy) {
		err = fmt.Errorf("%w; %s", err, onlyCopyAdvice)
	}
	return head, err
}

type opener = func(dir string) (*store.Store, error)

// recovered reports whether opslog recover has replaced an earlier log with this one, and saved it through a record.
func recovered(ctx context.Context, log *log.Log, earlier string, through uint64) bool {
	broke, _ := log.Break(ctx) // A log that cannot say vouches for nothing.
	return broke != nil && broke.Log == earlier && through <= broke.Salvaged
}

const onlyCopyAdvice = `save those records with "opslog recover", or give them up by moving the views away`

func foreignViews(dir string, cause error) error {
	return fmt.Errorf("the views in %s hold records that the log does not, so the log was replaced or cut short: %w; %s",
		dir, cause, onlyCopyAdvice)
}

func cursorOf(views *store.Store) (head log.Cursor, err error) {
	err = views.Read(func(tx *store.Tx) error {
		cursor := tx.Cursor()
		head = log.Cursor{Log: cursor.Log, Seq: cursor.Seq, Hash: cursor.Hash}
		return nil
	})
	return head, err
}

func catchUp(ctx context.Context, views *store.Store, log *log.Log) (log.Cursor, error) {
	head, err := cursorOf(views)
	if err != nil {
		return head, err
	}
	return log.Read(ctx, head, func(records []*record.Record) error {
		_, err := projector.Apply(views, records)
		return err
	})
}
