package log

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// fewRecords are asked for by number. On a cluster, making a consumer costs more than that.
const fewRecords = 64

// feed delivers the log's messages in order, from the segments and then from the stream.
type feed struct {
	log *Log
	// first is where the stream is known to begin, and last is the last message that will be asked for.
	first, last uint64
	archive     archiveReader
	consumer    jetstream.Consumer
	messages    jetstream.MessagesContext
}

func (l *Log) feed(first, last uint64) *feed {
	return &feed{log: l, first: first, last: last, archive: archiveReader{dir: l.archive}}
}

func (f *feed) stop(ctx context.Context) {
	f.archive.close()
	f.unsubscribe(ctx)
}

// nextStored returns message seq.
func (f *feed) nextStored(ctx context.Context, seq uint64) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if seq >= f.first {
		raw, missed := f.fromStream(ctx, seq)
		if !errors.Is(missed, ErrBroken) {
			return raw, missed
		}
		// It may have been trimmed since this read began.
		info, err := f.log.info(ctx)
		if err != nil {
			return nil, err
		}
		if f.first = info.State.FirstSeq; seq >= f.first {
			// Damaged files may not show that it was.
			if raw, err := f.archive.get(seq); err == nil {
				return raw, nil
			}
			return nil, missed
		}
		f.unsubscribe(ctx)
	}
	return f.archive.get(seq)
}

// fromStream trusts only the store to say that a message is gone. A consumer skips a damaged
// one without a word, which shows as a gap or as silence, and so does a change of server.
func (f *feed) fromStream(ctx context.Context, seq uint64) ([]byte, error) {
	if f.messages == nil {
		fromLeader := f.log.leaderOnly && f.log.Replicated()
		if f.log.files != nil || f.last-seq < fewRecords || fromLeader {
			return f.log.getMessage(ctx, seq)
		}
		if err := f.subscribe(ctx, seq); err != nil {
			return nil, fmt.Errorf("read the log: %w", err)
		}
	}
	msg, err := f.messages.Next(jetstream.NextMaxWait(readTimeout))
	if err == nil {
		if meta, err := msg.Metadata(); err == nil && meta.Sequence.Stream == seq {
			return msg.Data(), nil
		}
	} else if f.log.bus.conn.IsClosed() {
		return nil, fmt.Errorf("read record %d: %w", seq, nats.ErrConnectionClosed)
	}
	f.unsubscribe(ctx)
	return f.log.getMessage(ctx, seq)
}

func (f *feed) subscribe(ctx context.Context, from uint64) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	f.consumer, err = f.log.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       from,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: 5 * time.Minute,
	})
	if err == nil {
		f.messages, err = f.consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(2*readBatchRecords, readAhead))
	}
	return err
}

func (f *feed) unsubscribe(ctx context.Context) {
	if f.messages == nil {
		return
	}
	f.messages.Stop()
	f.messages = nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// If this fails, the consumer expires by itself.
	_ = f.log.stream.DeleteConsumer(ctx, f.consumer.CachedInfo().Name)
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
