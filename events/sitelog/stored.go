package sitelog

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Stored yields the bytes of every message up to the head as it is now, and
// checks nothing of them. It ends with ErrBroken at a message that the store has lost.
func (l *Log) Stored(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		acknowledged := l.bus.acknowledged()
		info, err := l.info(ctx)
		var f *feed
		if err == nil {
			f, err = l.feed(ctx, 1)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		defer f.stop(ctx)
		for seq := uint64(1); seq <= max(info.State.LastSeq, acknowledged); seq++ {
			if raw, err := f.nextStored(ctx, seq); !yield(raw, err) || err != nil {
				return
			}
		}
	}
}

// nextStored returns message seq. A consumer skips a damaged message without a word,
// which shows as a gap or, at the end of the stream, as silence.
func (f *feed) nextStored(ctx context.Context, seq uint64) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for {
		msg, err := f.messages.Next(jetstream.NextMaxWait(readPatience))
		if errors.Is(err, nats.ErrTimeout) {
			return f.log.getStored(ctx, seq)
		}
		if err != nil {
			return nil, fmt.Errorf("read record %d: %w", seq, err)
		}
		meta, err := msg.Metadata()
		if err != nil {
			return nil, fmt.Errorf("read record %d: %w", seq, err)
		}
		if meta.Sequence.Stream == seq {
			return msg.Data(), nil
		}
		if meta.Sequence.Stream > seq {
			// Only the store can tell damage from a delivery lost on the way.
			if _, err := f.log.getStored(ctx, seq); err != nil {
				return nil, err
			}
			return nil, fmt.Errorf("read record %d: the bus lost it in delivery; try again", seq)
		}
	}
}

// getStored returns the message at a sequence that the stream is known to have reached.
func (l *Log) getStored(ctx context.Context, seq uint64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := l.stream.GetMsg(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, missing(seq)
	}
	if err != nil {
		return nil, fmt.Errorf("read record %d: %w", seq, err)
	}
	return msg.Data, nil
}
