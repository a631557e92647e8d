package log

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/record"
)

const (
	firstBackoff = 20 * time.Millisecond
	maxBackoff   = 2 * time.Second
)

// commit stores one or more of the first records, and returns how many. Every
// attempt sends the same bytes with the same expectation, so however late an
// earlier attempt arrives, the records are stored once.
func (a *Appender) commit(ctx context.Context, recs []*record.Record) (int, error) {
	patience := requestTimeout
	if a.log.Replicated() {
		patience = firstAttemptTimeout
	}
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		attempt, failure := a.nextCommit(recs), a.log.room()
		sending, cancel := context.WithTimeout(ctx, patience)
		if failure == nil {
			failure = a.log.publish(sending, attempt)
		}
		cancel()
		if failure == nil {
			a.setTrouble(nil)
			return len(attempt), nil
		}
		asking, cancel := context.WithTimeout(ctx, patience)
		stored, err := a.log.countStored(asking, recs)
		cancel()
		patience = min(patience+firstAttemptTimeout/2, requestTimeout)
		if own := a.log.bus.embedded; own != nil && stored == 0 && a.log.room() == nil && own.Revive(streamPrefix+a.log.site) {
			err = nil
		}
		switch {
		case stored > 0:
			a.setTrouble(nil)
			return stored, nil
		case errors.Is(err, ErrFenced), errors.Is(err, ErrBroken):
			return 0, err
		case a.log.bus.conn.IsClosed():
			return 0, fmt.Errorf("store record %d: %w", recs[0].Seq, nats.ErrConnectionClosed)
		case refusedAsBatch(failure) && len(attempt) > 1:
			a.maxBatch = len(attempt) / 2
			continue
		}
		failure = fmt.Errorf("store record %d at %s: %w", recs[0].Seq, a.log.bus.where, failure)
		a.setTrouble(failure)
		select {
		case <-time.After(backoff):
		case <-a.giveUp:
			return 0, fmt.Errorf("closed with records not stored: %w", failure)
		case <-ctx.Done():
			return 0, failure
		}
	}
}

// refusedAsBatch reports whether the server is set to take only smaller batches, or none.
func refusedAsBatch(err error) bool {
	return refusedWith(err, codeBatchTooLarge, codeBatchesDisabled)
}

// publish makes one attempt to store recs, atomically if there are several.
// It sends no message id: a mismatch of those can stop a replicated stream.
func (l *Log) publish(ctx context.Context, recs []*record.Record) error {
	var msg *nats.Msg
	batchID := rand.Text()
	for i, r := range recs {
		if msg != nil {
			if err := l.bus.conn.PublishMsg(msg); err != nil {
				return err
			}
		}
		msg = &nats.Msg{Subject: subject(r), Data: r.Raw, Header: nats.Header{}}
		if i == 0 {
			msg.Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(r.Seq-1, 10))
		}
		if len(recs) > 1 {
			msg.Header.Set(headerBatchID, batchID)
			msg.Header.Set(headerBatchSequence, strconv.Itoa(i+1))
		}
	}
	if len(recs) > 1 {
		msg.Header.Set(headerBatchCommit, "1")
	}
	reply, err := l.bus.conn.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return err
	}
	var ack struct {
		Error *jetstream.APIError `json:"error"`
		Seq   uint64              `json:"seq"`
	}
	if err := json.Unmarshal(reply.Data, &ack); err != nil {
		return fmt.Errorf("read the acknowledgement: %w", err)
	}
	if ack.Error != nil {
		return ack.Error
	}
	if want := recs[len(recs)-1].Seq; ack.Seq != want {
		return fmt.Errorf("record %d was acknowledged as %d", want, ack.Seq)
	}
	return nil
}

// countStored reads the tail of the log to learn how many of recs it holds.
// One hash is enough, since it covers every record before it.
func (l *Log) countStored(ctx context.Context, recs []*record.Record) (int, error) {
	info, err := l.info(ctx)
	if err != nil {
		return 0, err
	}
	head, before := info.State.LastSeq, recs[0].Seq-1
	if head < before {
		return 0, fmt.Errorf("%w: it ends at record %d, but record %d was acknowledged", ErrBroken, head, before)
	}
	if head == before {
		return 0, nil
	}
	n := int(min(head-before, uint64(len(recs))))
	ours := recs[n-1]
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := l.stream.GetMsg(ctx, ours.Seq)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return 0, l.notFound(ctx, ours.Seq)
	case err != nil:
		return 0, err
	case record.Hash(msg.Data) != ours.Hash:
		return 0, fmt.Errorf("%w: record %d is not this writer's", ErrFenced, ours.Seq)
	}
	return n, nil
}
