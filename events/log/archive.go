package log

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

// Extent returns the first and the last record that the stream holds. Those before it are archived.
func (l *Log) Extent(ctx context.Context) (first, last uint64, err error) {
	info, err := l.info(ctx)
	if err != nil {
		return 0, 0, err
	}
	return max(info.State.FirstSeq, 1), max(info.State.LastSeq, l.bus.acknowledged()), nil
}

// Created returns when the log's stream was made. A restored log has the id of the original, and a later stream.
func (l *Log) Created(ctx context.Context) (time.Time, error) {
	info, err := l.info(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return info.Created, nil
}

// Archived is what a call to Archive did.
type Archived struct {
	Segments []segment.File
	// Trimmed counts the records that left the stream, and First is where it now begins.
	Trimmed, First uint64
	// HeldBack says that older records stayed because of the limit.
	HeldBack bool
}

var errEnough = errors.New("enough was read")

// Archive moves the records from before a time, and up to the record limit, into
// segments. The last record always stays. A writer may be running. If Archive is
// cut short, the next call completes it.
func (l *Log) Archive(ctx context.Context, keys *proof.Keys, before time.Time, limit uint64) (done Archived, err error) {
	if err := os.MkdirAll(l.archive, 0o700); err != nil {
		return done, err
	}
	lock := flock.New(filepath.Join(l.archive, ".lock"))
	if locked, err := lock.TryLock(); err != nil || !locked {
		return done, errors.Join(fmt.Errorf("another opslog is archiving to %s, or it cannot be locked", l.archive), err)
	}
	defer lock.Close()

	first, last, err := l.Extent(ctx)
	if err != nil {
		return done, err
	}
	end, err := l.checkArchive(first)
	if err != nil {
		return done, err
	}
	filer := &segment.Filer{Dir: l.archive, Keys: keys}
	defer filer.Discard()
	through := end.Seq
	_, err = l.Read(ctx, end, func(batch []*record.Record) error {
		for _, r := range batch {
			// A record that a wrong clock dated in the future must not hold up those behind it.
			if r.Seq >= last || !r.Time.Before(before) && time.Until(r.Time) <= maxSkew {
				return errEnough
			}
			if done.HeldBack = r.Seq > limit; done.HeldBack {
				return errEnough
			}
			if err := filer.Add(r); err != nil {
				return err
			}
			through = r.Seq
		}
		return nil
	})
	if errors.Is(err, ErrForeignCursor) {
		return done, fmt.Errorf("the segments in %s are not of this log: %w", l.archive, err)
	}
	if err != nil && !errors.Is(err, errEnough) {
		return done, err
	}
	if err := filer.Seal(); err != nil {
		return done, err
	}
	done.Segments, done.First = filer.Filed, max(first, min(through+1, min(limit, last)+1, last))
	if done.Trimmed = done.First - first; done.Trimmed == 0 {
		return done, nil
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	return done, l.stream.Purge(ctx, jetstream.WithPurgeSequence(done.First))
}

// CheckArchived fails unless the archive has a segment for every record that was trimmed. It reads only their names.
func (l *Log) CheckArchived(ctx context.Context) error {
	first, _, err := l.Extent(ctx)
	if err != nil {
		return err
	}
	files, err := segment.List(l.archive)
	next := uint64(1)
	for _, file := range files {
		if file.First <= next {
			next = max(next, file.Last+1)
		}
	}
	if err == nil && next < first {
		return fmt.Errorf("%w: record %d is no longer in the stream, and no segment in %q holds it", ErrNotArchived, next, l.archive)
	}
	return err
}

// checkArchive returns where the segments end. It reads the last, and any whose
// records the stream still has, since those copies are about to go.
func (l *Log) checkArchive(first uint64) (end Cursor, err error) {
	files, err := segment.List(l.archive)
	if err != nil {
		return end, err
	}
	for i, file := range files {
		if i < len(files)-1 && file.Last < first {
			continue
		}
		span, err := segment.Check(file.Path, nil)
		if err != nil {
			return end, err
		}
		if end.Seq == 0 && span.First > first || end.Seq > 0 && !span.Follows(segment.Span{Last: end.Seq, Hash: end.Hash}) {
			return end, fmt.Errorf("the segment before %s is missing", file.Path)
		}
		end = Cursor{Log: span.Log, Seq: span.Last, Hash: span.Hash}
	}
	if end.Seq+1 < first {
		return end, fmt.Errorf("%w: the stream begins at record %d, and the segments in %s end at %d", ErrNotArchived, first, l.archive, end.Seq)
	}
	return end, nil
}
