package datadir

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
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
	head, err := folder.RebuildViews(ctx, log, pebble.OpenForRebuild)
	return head.Seq, Advise(err)
}

// RebuildViews replaces the views with a fold of the whole log, unless that would lose a record.
func (f Folder) RebuildViews(ctx context.Context, log *log.Log, open pebble.Opener) (head log.Cursor, err error) {
	err = pebble.Rebuild{
		Dir: f.ViewsDir(), Open: open,
		Fill: func(next *store.Store) (err error) {
			head, err = CatchUp(ctx, next, log)
			return err
		},
		SetAside: func(old store.Cursor) bool { return recovered(ctx, log, old.Log, old.Seq) },
	}.Run()
	if errors.Is(err, pebble.ErrOnlyCopy) {
		err = fmt.Errorf("%w; %s", err, onlyCopyAdvice)
	}
	return head, err
}

// recovered reports whether opslog recover has replaced an earlier log with this one, and saved it through a record.
func recovered(ctx context.Context, log *log.Log, earlier string, through uint64) bool {
	broke, _ := log.Break(ctx) // A log that cannot say vouches for nothing.
	return broke != nil && broke.Log == earlier && through <= broke.Salvaged
}

const onlyCopyAdvice = `save those records with "opslog recover", or give them up by moving the views away`

// ForeignViews explains views that end at no point of the log. A recovery left them behind, or they hold the only copy of lost records.
func (f Folder) ForeignViews(ctx context.Context, siteLog *log.Log, end log.Cursor, cause error) error {
	if recovered(ctx, siteLog, end.Log, end.Seq) {
		return fmt.Errorf("%w: they are of log %s, which opslog recover has replaced", store.ErrDamaged, end.Log)
	}
	return fmt.Errorf("the views in %s hold records that the log does not, so the log was replaced or cut short: %w; %s",
		f.ViewsDir(), cause, onlyCopyAdvice)
}

func cursorOf(views *store.Store) (log.Cursor, error) {
	end, err := views.Cursor()
	return log.Cursor{Log: end.Log, Seq: end.Seq, Hash: end.Hash}, err
}

// CatchUp folds the records that the views lack, and returns where they then end.
func CatchUp(ctx context.Context, views *store.Store, log *log.Log) (log.Cursor, error) {
	head, err := cursorOf(views)
	if err != nil {
		return head, err
	}
	return log.Read(ctx, head, func(records []*record.Record) error {
		_, err := projector.Apply(views, records)
		return err
	})
}

// LastEpoch returns the zero Epoch for views that have none.
func LastEpoch(views *store.Store) (record.Epoch, error) {
	return store.Get(views, func(tx *store.Tx) (record.Epoch, error) { return tx.Epoch(), nil })
}
