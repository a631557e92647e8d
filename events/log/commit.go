package log

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/events/record"
)

const (
	// An atomic batch costs about six synced writes whatever its size, so fewer
	// records than minBatchRecords are quicker one by one.
	minBatchRecords = 10
	maxBatchRecords = 1000
	maxBatchBytes   = 16 << 20
	// headerRoom is kept free for the headers, which count as payload.
	headerRoom = 512
	// maxSkew is how far the clock may lag the last record and be taken for jitter. Past
	// that, it was wrong when that record was written, and the log follows it back.
	maxSkew = 5 * time.Second
)

// tip is the last record that was linked, stored or not.
type tip struct {
	Cursor
	term uint64
	time time.Time
}

// group is a run of linked records, and the calls that wait for them.
type group struct {
	records []*record.Record
	bytes   int
	waiting []*Pending
}

// run commits what is queued until the queue is closed or a commit fails for good.
func (a *Appender) run(ctx context.Context) error {
	for {
		g, err := a.gather(ctx)
		if err != nil {
			return err
		}
		for len(g.records) > 0 {
			n, err := a.commit(ctx, g.records)
			if err != nil {
				return err
			}
			stored := g.records[n-1].Seq
			a.log.acknowledge(stored)
			if err := a.committed(g.records[:n:n]); err != nil {
				return fmt.Errorf("apply the records up to %d: %w", stored, err)
			}
			g.records = g.records[n:]
			for len(g.waiting) > 0 && g.waiting[0].lastSeq() <= stored {
				close(g.waiting[0].done)
				g.waiting = g.waiting[1:]
			}
		}
	}
}

func (l *Log) acknowledge(seq uint64) {
	if folder := l.bus.folder; folder != nil {
		if err := folder.acknowledge(seq); err != nil {
			l.logger.Warn("the head of the log could not be noted", "error", err)
		}
	}
}

func (p *Pending) lastSeq() uint64 {
	if len(p.records) == 0 {
		return 0
	}
	return p.records[len(p.records)-1].Seq
}

// gather waits for one call, and takes with it whatever else is queued.
func (a *Appender) gather(ctx context.Context) (*group, error) {
	g := &group{}
	mayGrow := func() bool { return len(a.queue) > 0 && len(g.records) < maxBatchRecords && g.bytes < maxBatchBytes }
	for len(g.records) == 0 || mayGrow() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case p, open := <-a.queue:
			if !open {
				return nil, ErrClosed
			}
			p.records, p.err = a.link(p.records)
			// A call without records still waits for those before it.
			if p.err != nil || len(g.records)+len(p.records) == 0 {
				close(p.done)
				continue
			}
			g.waiting = append(g.waiting, p)
			g.records = append(g.records, p.records...)
			for _, r := range p.records {
				g.bytes += len(r.Raw)
			}
		}
	}
	return g, nil
}

// link chains records to the tip, all of them or none. It returns what their
// bytes decode to: a record that no reader could decode is never stored, and
// the live fold sees exactly what a rebuild will.
func (a *Appender) link(recs []*record.Record) ([]*record.Record, error) {
	limit := a.log.bus.conn.MaxPayload()
	if a.maxMessage > 0 {
		limit = min(limit, a.maxMessage)
	}
	limit -= headerRoom

	at := a.tip
	if now := time.Now().UTC(); now.After(at.time) || at.time.Sub(now) > maxSkew {
		at.time = now
	}
	linked := make([]*record.Record, len(recs))
	for i, body := range recs {
		if body == nil {
			return nil, errors.New("encode record: it is nil")
		}
		r := *body
		r.Log, r.Site, r.Seq, r.Term, r.Prev, r.Time = at.Log, a.log.site, at.Seq+1, at.term, at.Hash, at.time
		raw, err := record.Encode(&r)
		if err != nil {
			return nil, err
		}
		if int64(len(raw)) > limit {
			return nil, fmt.Errorf("%w: this %s has %d bytes, and the bus takes %d", record.ErrTooLarge, r.Type, len(raw), limit)
		}
		if linked[i], err = record.Decode(raw); err != nil {
			return nil, err
		}
		at.Cursor = CursorAt(linked[i])
	}
	a.tip = at
	return linked, nil
}

// nextCommit returns the first records, as many as should go in one commit.
func (a *Appender) nextCommit(recs []*record.Record) []*record.Record {
	n := 0
	for size := 0; n < len(recs) && n < a.maxBatch && size < maxBatchBytes; n++ {
		size += len(recs[n].Raw)
	}
	if n < minBatchRecords {
		n = 1
	}
	return recs[:n]
}

// commit stores one or more of the first records, and returns how many. Every
// attempt sends the same bytes with the same expectation, so however late an
// earlier attempt arrives, the records are stored once.
func (a *Appender) commit(ctx context.Context, recs []*record.Record) (int, error) {
	timeout := requestTimeout
	if a.log.Replicated() {
		timeout = firstAttemptTimeout
	}
	backoff := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Cap: 2 * time.Second, Steps: math.MaxInt32}
	for {
		attempt, failure := a.nextCommit(recs), a.log.room()
		sending, cancel := context.WithTimeout(ctx, timeout)
		if failure == nil {
			failure = a.log.publish(sending, attempt)
		}
		cancel()
		if failure == nil {
			a.setTrouble(nil)
			return len(attempt), nil
		}
		asking, cancel := context.WithTimeout(ctx, timeout)
		stored, err := a.log.countStored(asking, recs)
		cancel()
		timeout = min(timeout+firstAttemptTimeout/2, requestTimeout)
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
		// The server is set to take only smaller batches, or none.
		case refusedWith(failure, codeBatchTooLarge, codeBatchesDisabled) && len(attempt) > 1:
			a.maxBatch = len(attempt) / 2
			continue
		}
		failure = fmt.Errorf("store record %d at %s: %w", recs[0].Seq, a.log.bus.where, failure)
		a.setTrouble(failure)
		select {
		case <-time.After(backoff.Step()):
		case <-a.giveUp:
			return 0, fmt.Errorf("closed with records not stored: %w", failure)
		case <-ctx.Done():
			return 0, failure
		}
	}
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
	raw, err := l.getMessage(ctx, ours.Seq)
	switch {
	case err != nil:
		return 0, err
	case record.Hash(raw) != ours.Hash:
		return 0, fmt.Errorf("%w: record %d is not this writer's", ErrFenced, ours.Seq)
	}
	return n, nil
}
