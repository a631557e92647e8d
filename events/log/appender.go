package log

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/record"
)

const (
	// queueLength counts calls to Enqueue.
	queueLength = 2048
	// drainTimeout is how long Close goes on retrying a bus that refuses commits.
	drainTimeout = 5 * time.Second
)

// Appender is the one writer of a log. It is safe for concurrent use.
type Appender struct {
	log       *Log
	committed func([]*record.Record) error

	// intake is held for reading while sending to queue, and for writing to close it.
	intake    sync.RWMutex
	queue     chan *Pending
	closeOnce sync.Once
	closing   chan struct{}
	giveUp    chan struct{}
	cancel    context.CancelFunc

	// err is set before done is closed.
	err  error
	done chan struct{}

	// trouble is why the last attempt to commit failed, or nil.
	trouble atomic.Pointer[error]

	// These belong to the goroutine that commits.
	tip        tip
	maxBatch   int
	maxMessage int64
}

// Pending is the future result of one call to Enqueue.
type Pending struct {
	appender *Appender
	// records are the caller's until they are linked, and then the stored ones.
	records []*record.Record
	err     error
	done    chan struct{}
}

// Appender becomes the log's writer by appending an epoch record after head,
// which is what Read returned. It fails with ErrFenced if the log has moved on.
// ctx bounds this call only.
//
// committed is given every stored record, the epoch included, in order and
// before anyone waiting for it. It must not append. Its error stops the appender.
func (l *Log) Appender(ctx context.Context, head Cursor, epoch record.Epoch, committed func([]*record.Record) error) (*Appender, error) {
	info, err := l.info(ctx)
	if err != nil {
		return nil, err
	}
	if info.State.LastSeq < l.bus.acknowledged() {
		return nil, missing(info.State.LastSeq + 1)
	}
	last, err := l.locate(ctx, head, info.State.LastSeq)
	if err != nil {
		return nil, err
	}
	a := &Appender{
		log: l, committed: committed,
		queue:   make(chan *Pending, queueLength),
		closing: make(chan struct{}), giveUp: make(chan struct{}), done: make(chan struct{}),
		tip:      tip{Cursor: Cursor{Log: strings.ToLower(rand.Text())}, term: 1},
		maxBatch: 1, maxMessage: int64(info.Config.MaxMsgSize),
	}
	// A server that ignored the batch headers would store records unfenced.
	if info.Config.AllowAtomicPublish {
		a.maxBatch = maxBatchRecords
	}
	if last != nil {
		a.tip = tip{Cursor: head, term: last.Term + 1, time: last.Time}
	}
	if epoch.UnwatchedSince = a.tip.time; time.Until(a.tip.time) > maxSkew {
		epoch.UnwatchedSince = l.lastPastTime(ctx, head.Seq)
	}

	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	a.cancel = cancel
	go func() {
		defer cancel()
		a.err = a.run(life)
		close(a.done)
	}()
	if _, err := a.Append(ctx, &record.Record{Epoch: &epoch}); err != nil {
		if trouble := a.Healthy(); ctx.Err() != nil && trouble != nil {
			err = fmt.Errorf("%w: %w", err, trouble)
		}
		cancel()
		<-a.done
		return nil, fmt.Errorf("append the epoch record: %w", err)
	}
	return a, nil
}

// lastPastTime returns the time of the record before those that a wrong clock
// dated in the future. An earlier one, or none, only makes the gap longer.
func (l *Log) lastPastTime(ctx context.Context, head uint64) time.Time {
	for back := uint64(1); back < head; back = min(2*back, max(head-1, back+1)) {
		r, err := l.get(ctx, head-back)
		if err != nil {
			break
		}
		if r.Time.Before(time.Now()) {
			return r.Time
		}
	}
	return time.Time{}
}

// Enqueue queues records to be stored next to each other, after those of every
// call that has returned. It blocks while the queue is full. Only the bodies
// are read, and they must not change until Wait returns.
func (a *Appender) Enqueue(ctx context.Context, recs ...*record.Record) (*Pending, error) {
	a.intake.RLock()
	defer a.intake.RUnlock()
	select {
	case <-a.done:
		return nil, a.err
	case <-a.closing:
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	default:
	}
	p := &Pending{appender: a, records: slices.Clone(recs), done: make(chan struct{})}
	select {
	case a.queue <- p:
		return p, nil
	case <-a.done:
		return nil, a.err
	case <-a.closing:
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Wait returns the records as stored, once they are durable and committed has
// seen them. If one is too large or cannot be encoded, none of them is stored.
// After any other error they may be stored or not.
func (p *Pending) Wait(ctx context.Context) ([]*record.Record, error) {
	var err error
	select {
	case <-p.done:
	case <-p.appender.done:
		err = p.appender.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case <-p.done:
		return p.records, p.err
	default:
		return nil, err
	}
}

// Append is Enqueue and then Wait.
func (a *Appender) Append(ctx context.Context, recs ...*record.Record) ([]*record.Record, error) {
	p, err := a.Enqueue(ctx, recs...)
	if err != nil {
		return nil, err
	}
	return p.Wait(ctx)
}

// Healthy returns nil, or why records cannot be stored at present.
func (a *Appender) Healthy() error {
	return cmp.Or(a.Err(), a.log.Healthy(), ptr.Deref(a.trouble.Load(), nil))
}

// Stalled returns why records cannot be stored, if the queue has filled up for it.
func (a *Appender) Stalled() error {
	if len(a.queue) < queueLength {
		return nil
	}
	return a.Healthy()
}

// Done is closed once the appender has stopped for good.
func (a *Appender) Done() <-chan struct{} { return a.done }

// Err returns nil until Done is closed, and then the cause: ErrClosed after a clean Close.
func (a *Appender) Err() error {
	select {
	case <-a.done:
		return a.err
	default:
		return nil
	}
}

// Abort stops at once, whatever is queued or in flight.
func (a *Appender) Abort() { a.cancel() }

// Close stores what is queued and stops. It returns an error if the appender
// had failed, or if the bus would not take the rest.
func (a *Appender) Close() error {
	a.closeOnce.Do(func() {
		close(a.closing)
		a.intake.Lock()
		close(a.queue)
		a.intake.Unlock()
		timer := time.AfterFunc(drainTimeout, func() { close(a.giveUp) })
		defer timer.Stop()
		<-a.done
	})
	if errors.Is(a.err, ErrClosed) {
		return nil
	}
	return a.err
}

func (a *Appender) setTrouble(err error) {
	was := ptr.Deref(a.trouble.Swap(&err), nil)
	if was == nil && err != nil {
		a.log.logger.Warn("the log cannot be written; retrying", "error", err)
	} else if was != nil && err == nil {
		a.log.logger.Info("the log can be written again")
	}
}
