package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/sitelog"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// Rebuild folds the whole log into new views, and returns its last record.
func Rebuild(ctx context.Context, folder Folder, logger *slog.Logger) (uint64, error) {
	if _, err := os.Stat(folder.Dir); err != nil {
		return 0, fmt.Errorf("no data folder: %w", err)
	}
	unlock, err := folder.lock()
	if err != nil {
		return 0, err
	}
	defer unlock()
	log, err := folder.openLog(ctx, logger)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	// If the log turns out broken, the old views may be the only copy of its records.
	next := folder.views() + ".new"
	if err := os.RemoveAll(next); err != nil {
		return 0, err
	}
	views, head, err := openViews(ctx, next, log)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(views.Close(), os.RemoveAll(folder.views())); err != nil {
		return 0, err
	}
	return head.Seq, os.Rename(next, folder.views())
}

// openViews opens the views in dir, and folds into them what they lack of the log.
func openViews(ctx context.Context, dir string, log *sitelog.Log) (*store.Store, sitelog.Cursor, error) {
	views, err := store.OpenForRebuild(dir)
	if err != nil {
		return nil, sitelog.Cursor{}, err
	}
	head, err := catchUp(ctx, views, log)
	if errors.Is(err, sitelog.ErrForeignCursor) {
		err = foreignViews(dir, err)
	}
	if err != nil {
		return nil, head, errors.Join(err, views.Close())
	}
	return views, head, nil
}

func foreignViews(dir string, cause error) error {
	return fmt.Errorf("the views in %s hold records that the log does not, so the log was replaced or cut short: %w; save those records with \"opslog recover\", or give them up with \"opslog rebuild\"", dir, cause)
}

func cursorOf(views *store.Store) (head sitelog.Cursor, err error) {
	err = views.Read(func(tx *store.Tx) error {
		cursor := tx.Cursor()
		head = sitelog.Cursor{Log: cursor.Log, Seq: cursor.Seq, Hash: cursor.Hash}
		return nil
	})
	return head, err
}

func catchUp(ctx context.Context, views *store.Store, log *sitelog.Log) (sitelog.Cursor, error) {
	head, err := cursorOf(views)
	if err != nil {
		return head, err
	}
	return log.Read(ctx, head, func(records []*record.Record) error {
		_, err := projector.Apply(views, records)
		return err
	})
}
