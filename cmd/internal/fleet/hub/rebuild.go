package hub

import (
	"context"
	"errors"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
)

// rebuildViews folds new views beside the old. The site may be gone for good, so
// the old views fill in what the hub's copy lacks, and are kept if even that falls short.
func (l *siteLog) rebuildViews(ctx context.Context, cause error) error {
	l.logger.Warn("rebuilding the views from the hub's copy of the log", "cause", cause)
	f, err := l.newFollower()
	if err != nil {
		return err
	}
	return pebble.Rebuild{
		Dir: l.viewsDir(), Open: pebble.OpenOneOfMany, Reached: f.Checked.Size,
		Fill: func(next *store.Store) error {
			f.store = next
			return contained(func() error { return f.refold(ctx) })
		},
		SetAside: func(old store.Cursor) bool {
			l.logger.Error("the new views lack records of the old, which are kept beside them", "new", f.at.Seq, "old", old.Seq)
			return true
		},
	}.Run()
}

func (f *follower) refold(ctx context.Context) error {
	if err := f.foldHeld(ctx); err != nil {
		return err
	}
	old, err := pebble.OpenToSalvage(f.viewsDir())
	if err != nil {
		return ignoring(err, store.ErrDamaged)
	}
	defer old.Close()
	held := f.at.Seq
	for more := true; more && err == nil; {
		more, err = f.foldFrom(old)
		err = errors.Join(err, ctx.Err())
	}
	if err != nil || f.at.Seq == held {
		return err
	}
	// The views must not be the only copy again.
	return f.writeSegments()
}

// foldFrom folds the next records of other views, and reports whether there were any that continue these.
func (f *follower) foldFrom(old *store.Store) (bool, error) {
	var batch []*record.Record
	err := old.Read(func(tx *store.Tx) error {
		for len(batch) < segment.BatchRecords {
			r, err := tx.Record(f.at.Seq + uint64(len(batch)) + 1)
			if err != nil {
				return err
			}
			batch = append(batch, r)
		}
		return nil
	})
	if errors.Is(err, store.ErrUnavailable) || len(batch) == 0 {
		return false, ignoring(ignoring(err, store.ErrDamaged), store.ErrNoRecord)
	}
	err = f.foldLinked(batch)
	return err == nil, ignoring(err, log.ErrBroken)
}

// saveLoose saves what the mirror holds past the views, since the mirror is about to go.
func (f *follower) saveLoose(ctx context.Context) error {
	if f.mirror == nil {
		return nil
	}
	first, last, err := f.mirror.Extent(ctx)
	if err != nil || last <= f.at.Seq {
		return err
	}
	_, err = log.SaveLoose(f.dir, max(first, f.at.Seq+1), last, func(seq uint64) ([]byte, error) {
		raw, err := f.mirror.Loose(ctx, seq)
		return raw, ignoring(err, log.ErrUnreadable)
	})
	return err
}
