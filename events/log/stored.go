package log

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/proof"
)

// Stored yields the bytes of every message up to the head as it is now, and
// checks nothing of them. A message that the store has lost ends it with a proof.Fault.
func (l *Log) Stored(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		acknowledged := l.bus.acknowledged()
		info, err := l.info(ctx)
		if err != nil {
			yield(nil, asFault(1, err))
			return
		}
		head := max(info.State.LastSeq, acknowledged)
		f := l.feed(info.State.FirstSeq, head)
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

// getStored returns the message at a sequence that the log is known to have reached.
func (l *Log) getStored(ctx context.Context, seq uint64) ([]byte, error) {
	f := l.feed(0, seq)
	defer f.stop(ctx)
	return f.nextStored(ctx, seq)
}

// getMessage asks the stream alone.
func (l *Log) getMessage(ctx context.Context, seq uint64) ([]byte, error) {
	if l.files != nil {
		return l.files.get(l.files.blocks, seq)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := l.stream.GetMsg(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, l.notFound(ctx, seq)
	}
	if err != nil {
		return nil, fmt.Errorf("read record %d: %w", seq, err)
	}
	return msg.Data, nil
}

// notFound works out what "no message found" meant. NATS answers that for every error of its store.
func (l *Log) notFound(ctx context.Context, seq uint64) error {
	stream, err := l.js.Stream(ctx, streamPrefix+l.site)
	var info *jetstream.StreamInfo
	if err == nil {
		info, err = stream.Info(ctx, jetstream.WithDeletedDetails(true))
	}
	if err != nil {
		return fmt.Errorf("read record %d: %w", seq, err)
	}
	if seq < info.State.FirstSeq || seq > info.State.LastSeq || slices.Contains(info.State.Deleted, seq) {
		return missing(seq)
	}
	if l.bus.folder == nil {
		return fmt.Errorf("%w: it counts record %d and does not deliver it; see its server's log", ErrUnreadable, seq)
	}
	switch sound, err := l.bus.folder.holds(seq); {
	case err != nil:
		return fmt.Errorf("read record %d: %w: %w", seq, errStore, err)
	case sound:
		return fmt.Errorf("read record %d, which is sound: %w", seq, errStore)
	}
	return missing(seq)
}
