package log

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	bucketPrefix = "opslog-"
	leaseKey     = "lease"
	// A holder renews this often in one Timeout, and counts on the lease for all but the last of those beats.
	beats = 5
)

// Holder is an engine that has the lease, or wants it.
type Holder struct {
	// ID is of one process. It is empty in a lease that was given up.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Archive names a file in the holder's archive, if it keeps one.
	Archive string `json:"archive,omitempty"`
	// Timeout is how long the others must see no renewal before they take over.
	Timeout time.Duration `json:"patience"`
}

// Candidate competes for the lease of a log on an external bus. The lease only
// chooses who tries to write; the stream's sequence is the fence. No two clocks
// are compared: each engine measures intervals on its own.
type Candidate struct {
	log    *Log
	self   Holder
	bucket jetstream.KeyValue

	// revision has been the lease's since then, and holder wrote it.
	revision uint64
	since    time.Time
	holder   Holder
	renewing bool
}

// Candidate enters self for the lease, under a new ID.
func (l *Log) Candidate(self Holder) *Candidate {
	self.ID = rand.Text()
	return &Candidate{log: l, self: self}
}

// Holder returns the other engine that had the lease at the last Try, and whether that was seen to renew it.
func (c *Candidate) Holder() (holder Holder, renewing bool) { return c.holder, c.renewing }

// Try takes the lease if it is free or has run out, and otherwise returns nil.
func (c *Candidate) Try(ctx context.Context) (*Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, firstAttemptTimeout)
	defer cancel()
	lease, err := c.try(ctx)
	if err != nil {
		// The holder cannot renew on a bus that is down, so that time does not count against it.
		c.since = time.Now()
		return nil, fmt.Errorf("ask %s for the lease: %w", c.log.bus.where, err)
	}
	return lease, nil
}

func (c *Candidate) try(ctx context.Context) (_ *Lease, err error) {
	if c.bucket == nil {
		if c.bucket, err = c.log.bucket(ctx); err != nil {
			return nil, err
		}
	}
	holder, revision, err := readLease(ctx, c.bucket)
	if err != nil {
		return nil, err
	}
	if revision != c.revision {
		c.renewing = c.revision != 0 && revision > c.revision
		c.holder, c.revision, c.since = holder, revision, time.Now()
	}
	if holder.ID != "" && holder.ID != c.self.ID && time.Since(c.since) < holder.Timeout {
		return nil, nil
	}
	lease := &Lease{bucket: c.bucket, self: c.self, revision: revision, lost: make(chan struct{}), stopped: make(chan struct{})}
	if err := lease.write(ctx, c.self); conflict(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	lease.stop = stop
	go lease.keep(renewing)
	return lease, nil
}

// Holder returns the engine that has the lease, or had it when it failed. Its ID is empty if there is none.
func (l *Log) Holder(ctx context.Context) (holder Holder, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err = l.readKey(ctx, leaseKey, &holder)
	return holder, err
}

// bucket holds what a site's engines share beside the log.
func (l *Log) bucket(ctx context.Context) (jetstream.KeyValue, error) {
	bucket, err := l.js.KeyValue(ctx, bucketPrefix+l.site)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		replicas := l.stream.CachedInfo().Config.Replicas
		return l.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucketPrefix + l.site, Replicas: replicas})
	}
	return bucket, err
}

// readKey decodes a value in the bucket, and reports whether there is one. It does not create the bucket.
func (l *Log) readKey(ctx context.Context, key string, into any) (found bool, err error) {
	bucket, err := l.js.KeyValue(ctx, bucketPrefix+l.site)
	var entry jetstream.KeyValueEntry
	if err == nil {
		entry, err = bucket.Get(ctx, key)
	}
	switch {
	// NATS also finds no key in a bucket that it cannot read.
	case errors.Is(err, jetstream.ErrBucketNotFound), errors.Is(err, jetstream.ErrKeyNotFound):
		return false, l.confirmAbsent(ctx, key)
	case err != nil:
		return false, err
	}
	return true, json.Unmarshal(entry.Value(), into)
}

// confirmAbsent fails if the bucket counts an entry for a key and cannot deliver it.
func (l *Log) confirmAbsent(ctx context.Context, key string) error {
	bucket := bucketPrefix + l.site
	stream, err := l.js.Stream(ctx, "KV_"+bucket)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	subject := "$KV." + bucket + "." + key
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(subject))
	if err != nil || info.State.Subjects[subject] == 0 {
		return err
	}
	entry, err := stream.GetLastMsgForSubject(ctx, subject)
	if err != nil || entry.Header.Get("KV-Operation") == "" {
		return errors.Join(fmt.Errorf("the bus has %s in the bucket %s, and did not deliver it", key, bucket), err)
	}
	return nil
}

// readLease may be answered by a replica that lags.
func readLease(ctx context.Context, bucket jetstream.KeyValue) (holder Holder, revision uint64, err error) {
	entry, err := bucket.Get(ctx, leaseKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return holder, 0, nil
	}
	if err != nil {
		return holder, 0, err
	}
	return holder, entry.Revision(), json.Unmarshal(entry.Value(), &holder)
}

func conflict(err error) bool {
	return refusedWith(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

// Lease is the right to act for a site. A nil Lease, which is that of an embedded log, is always held.
type Lease struct {
	bucket   jetstream.KeyValue
	self     Holder
	revision uint64
	// until is measured from before a renewal was sent, so it passes before anyone's Timeout does.
	until atomic.Pointer[time.Time]

	// successor is set before lost is closed.
	successor     string
	lost, stopped chan struct{}
	stop          context.CancelFunc
}

func (l *Lease) write(ctx context.Context, holder Holder) (err error) {
	value, _ := json.Marshal(holder) // It has only strings and a number.
	until, revision := time.Now().Add(holder.Timeout/beats*(beats-1)), l.revision
	if revision == 0 {
		revision, err = l.bucket.Create(ctx, leaseKey, value)
	} else {
		revision, err = l.bucket.Update(ctx, leaseKey, value, revision)
	}
	if err == nil {
		l.revision = revision
		l.until.Store(&until)
	}
	return err
}

func (l *Lease) keep(ctx context.Context) {
	defer close(l.stopped)
	for ticks := time.Tick(l.self.Timeout / beats); l.successor == ""; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			l.renew(ctx)
		}
	}
	close(l.lost)
}

func (l *Lease) renew(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*l.self.Timeout/beats)
	defer cancel()
	if !conflict(l.write(ctx, l.self)) {
		return
	}
	switch holder, revision, err := readLease(ctx, l.bucket); {
	case err != nil, revision != 0 && revision <= l.revision:
	case holder.ID == l.self.ID, revision == 0:
		// An earlier renewal arrived after all, or someone emptied the bucket.
		l.revision = revision
		_ = l.write(ctx, l.self) // The next beat tries again.
	default:
		l.successor = holder.Name
	}
}

// Held returns nil while no other engine can have taken over, and ErrFenced once one has.
func (l *Lease) Held() error {
	if l == nil {
		return nil
	}
	select {
	case <-l.lost:
		return fmt.Errorf("%w: the lease went to %s", ErrFenced, l.successor)
	default:
	}
	// The monotonic clock stands still while a machine sleeps, so the wall clock is asked too.
	if now, until := time.Now(), *l.until.Load(); now.After(until) || now.Round(0).After(until.Round(0)) {
		return errors.New("the lease could not be renewed, so nothing is acted on")
	}
	return nil
}

// Release lets another engine take over at once.
func (l *Lease) Release(ctx context.Context) {
	if l == nil {
		return
	}
	l.stop()
	<-l.stopped
	l.until.Store(&time.Time{})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// A renewal that was cut short may have arrived. If this fails, the lease runs out by itself.
	if holder, revision, err := readLease(ctx, l.bucket); err == nil && holder.ID == l.self.ID {
		l.revision = max(l.revision, revision)
	}
	_ = l.write(ctx, Holder{Name: l.self.Name})
}
