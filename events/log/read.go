package log

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

const (
	readBatchRecords = 512
	readBatchBytes   = 8 << 20
	// readAhead must exceed the largest record, or that one is never delivered.
	readAhead = 4 * MaxPayload
	// readTimeout is how long a reader waits for a record before asking for it by number.
	readTimeout = time.Second
)

// Cursor is a point of a log. The zero Cursor lies before the first record.
type Cursor struct {
	Log  string
	Seq  uint64
	Hash string
}

// CursorAt returns the point just after r.
func CursorAt(r *record.Record) Cursor { return Cursor{Log: r.Log, Seq: r.Seq, Hash: r.Hash} }

// Precedes reports whether r is the next record of the same log.
func (c Cursor) Precedes(r *record.Record) bool {
	sameLog := c.Seq == 0 || r.Log == c.Log
	return sameLog && r.Seq == c.Seq+1 && r.Prev == c.Hash
}

// Read passes fn the records that follow after, in batches, up to the head as
// it was when Read began. It returns the point that fn has accepted, also with
// an error: the sound records before a bad one are delivered.
func (l *Log) Read(ctx context.Context, after Cursor, fn func([]*record.Record) error) (Cursor, error) {
	info, err := l.info(ctx)
	if err != nil {
		return after, err
	}
	head := max(info.State.LastSeq, l.bus.acknowledged())
	if after.Seq > info.State.LastSeq && head > info.State.LastSeq {
		return after, missing(info.State.LastSeq + 1)
	}
	// A reader that has kept up needs no archive: the next record's link shows that its cursor is of this log.
	if after.Seq == 0 || after.Seq+1 != info.State.FirstSeq || after.Seq == head {
		_, err = l.locate(ctx, after, head)
	}
	if err != nil || after.Seq == head {
		return after, err
	}
	feed := l.feed(info.State.FirstSeq, head)
	defer feed.stop(ctx)

	for batch, readErr := range feed.batches(ctx, after, head) {
		if len(batch) > 0 {
			end := CursorAt(batch[len(batch)-1])
			if err := fn(batch); err != nil {
				return after, err
			}
			after = end
		}
		if readErr != nil {
			return after, readErr
		}
	}
	return after, nil
}

// locate returns the record that c points at, or nil for the zero Cursor.
func (l *Log) locate(ctx context.Context, c Cursor, head uint64) (*record.Record, error) {
	if c.Seq == 0 {
		return nil, nil
	}
	if head == 0 {
		return nil, fmt.Errorf("%w: it is at record %d, beyond the head of an empty log", ErrForeignCursor, c.Seq)
	}
	r, err := l.get(ctx, min(c.Seq, head))
	switch {
	case err != nil:
		return nil, err
	case r.Log != c.Log:
		return nil, fmt.Errorf("%w: it is of log %s, and this is log %s", ErrForeignCursor, c.Log, r.Log)
	case c.Seq > head:
		return nil, fmt.Errorf("%w: it is at record %d, beyond the head at %d", ErrForeignCursor, c.Seq, head)
	case r.Hash != c.Hash:
		return nil, fmt.Errorf("%w: record %d has another hash", ErrForeignCursor, c.Seq)
	}
	return r, nil
}

// batches reads each batch while the one before it is being used, since decoding costs as much as folding.
func (f *feed) batches(ctx context.Context, at Cursor, head uint64) iter.Seq2[[]*record.Record, error] {
	return func(yield func([]*record.Record, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var ahead sync.WaitGroup
		defer ahead.Wait()
		defer cancel()
		next, nextErr := f.batch(ctx, at, head)
		for more := true; more; ahead.Wait() {
			batch, err := next, nextErr
			if more = err == nil && batch[len(batch)-1].Seq < head; more {
				from := CursorAt(batch[len(batch)-1])
				ahead.Go(func() { next, nextErr = f.batch(ctx, from, head) })
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}

// batch returns the next records that are linked to at, and why it stopped short, if it did.
func (f *feed) batch(ctx context.Context, at Cursor, head uint64) ([]*record.Record, error) {
	var batch []*record.Record
	for size := 0; at.Seq < head && len(batch) < readBatchRecords && size < readBatchBytes; {
		r, err := f.next(ctx, at.Seq+1)
		switch {
		case err != nil:
			return batch, err
		case at.Seq > 0 && r.Log != at.Log:
			return batch, fmt.Errorf("%w: record %d is of log %s, not %s", ErrBroken, r.Seq, r.Log, at.Log)
		case r.Prev != at.Hash:
			return batch, fmt.Errorf("%w: record %d does not hold the hash of record %d, so one of them was changed",
				ErrBroken, r.Seq, at.Seq)
		}
		batch, size, at = append(batch, r), size+len(r.Raw), CursorAt(r)
	}
	return batch, nil
}

// next returns record seq.
func (f *feed) next(ctx context.Context, seq uint64) (*record.Record, error) {
	raw, err := f.nextStored(ctx, seq)
	if err != nil {
		return nil, err
	}
	return f.log.decode(seq, raw)
}

// Stored yields the bytes of every message up to the head as it is now, and
// checks nothing of them. A message that the store has lost ends it with a proof.Fault.
func (l *Log) Stored(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		first, head, err := l.Extent(ctx)
		if err != nil {
			yield(nil, asFault(1, err))
			return
		}
		f := l.feed(first, head)
		defer f.stop(ctx)
		for seq := uint64(1); seq <= head; seq++ {
			if raw, err := f.nextStored(ctx, seq); !yield(raw, asFault(seq, err)) || err != nil {
				return
			}
		}
	}
}

// asFault tells a lost record, which is a fault of the log, from a failure to read it.
func asFault(seq uint64, err error) error {
	switch {
	case errors.Is(err, ErrNotArchived), errors.Is(err, segment.ErrDamaged):
		return proof.Faultf(seq, "%s", err)
	case errors.Is(err, ErrBroken):
		return proof.Faultf(seq, "record %d was dropped or damaged: the bus no longer holds it", seq)
	}
	return err
}
