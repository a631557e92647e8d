package log

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A hub's mirror is fed by a durable consumer that the site makes for it. That
// consumer dies with its stream, so a log that is recreated is never appended to
// the mirror of the old, and its heartbeats end the mirror's back-off after an outage.
const (
	feederPrefix = "hub-"
	// feederWindow bounds the records on their way to a mirror.
	feederWindow   = 2048
	metadataMirror = "opslog.io/mirror"
	mirroredKey    = "mirrored"
)

// Conn returns the log's connection, which an embedded server shares with its hub.
func (l *Log) Conn() *nats.Conn { return l.bus.conn }

// Feed has the records from a sequence on sent to a mirror's subject, unless they are already. It feeds no other mirror.
func (l *Log) Feed(ctx context.Context, mirror, subject string, from uint64) error {
	if _, err := l.stream.PushConsumer(ctx, feederPrefix+mirror); !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return err
	}
	if err := l.feedNone(ctx); err != nil {
		return err
	}
	_, err := l.stream.CreatePushConsumer(ctx, jetstream.ConsumerConfig{
		Durable:        feederPrefix + mirror,
		DeliverSubject: subject,
		DeliverPolicy:  jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:    from,
		AckPolicy:      jetstream.AckFlowControlPolicy,
		FlowControl:    true,
		IdleHeartbeat:  time.Second,
		MaxAckPending:  feederWindow,
	})
	return err
}

// feeders names the consumers that feed a mirror.
func (l *Log) feeders(ctx context.Context) (found []string, err error) {
	names := l.stream.ConsumerNames(ctx)
	for name := range names.Name() {
		if strings.HasPrefix(name, feederPrefix) {
			found = append(found, name)
		}
	}
	return found, names.Err()
}

func (l *Log) feedNone(ctx context.Context) error {
	feeders, err := l.feeders(ctx)
	for _, name := range feeders {
		err = errors.Join(err, l.stream.DeleteConsumer(ctx, name))
	}
	return err
}

// Resume answers the one request that a mirror makes of the JetStream API: to go on from what it has acknowledged.
func (l *Log) Resume(ctx context.Context, request string) ([]byte, error) {
	if !strings.HasPrefix(request, "CONSUMER.RESET."+streamPrefix+l.site+"."+feederPrefix) {
		return nil, fmt.Errorf("a mirror has no need of %q", request)
	}
	answer, err := l.bus.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+request, nil)
	if err != nil {
		return nil, err
	}
	return answer.Data, nil
}

// SetMirrored notes on the bus how far a hub has the log.
func (l *Log) SetMirrored(ctx context.Context, held Cursor) error {
	bucket, err := l.bucket(ctx)
	if err == nil {
		value, _ := json.Marshal(held) // It has only strings and a number.
		_, err = bucket.Put(ctx, mirroredKey, value)
	}
	return err
}

// Mirrored returns the last record that may be trimmed: the last that the hub has, or any if there is no hub.
func (l *Log) Mirrored(ctx context.Context) (uint64, error) {
	var held Cursor
	var feeders []string
	noted, err := l.readKey(ctx, mirroredKey, &held)
	if err == nil && !noted {
		feeders, err = l.feeders(ctx)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("ask how much the hub has mirrored: %w", err)
	case len(feeders) > 0:
		return 0, nil
	case !noted:
		return math.MaxUint64, nil
	}
	_, last, err := l.Extent(ctx)
	if err == nil {
		_, err = l.locate(ctx, held, last)
	}
	if errors.Is(err, ErrForeignCursor) {
		return 0, nil
	}
	return held.Seq, err
}

// Unmirror forgets the hub.
func (l *Log) Unmirror(ctx context.Context) error {
	bucket, err := l.bucket(ctx)
	if err != nil {
		return err
	}
	return errors.Join(l.feedNone(ctx), bucket.Delete(ctx, mirroredKey))
}

// Mirror is a hub's copy of a site's log: segments in a folder, and after them a stream that NATS fills.
type Mirror struct {
	*Log
	ID string
}

// OpenMirror fails with ErrNoLog if there is none. The caller keeps the connection, so it does not close a Mirror.
func OpenMirror(ctx context.Context, js jetstream.JetStream, site, archive string) (*Mirror, error) {
	stream, err := js.Stream(ctx, streamPrefix+site)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, ErrNoLog
	}
	if err != nil {
		return nil, err
	}
	config := stream.CachedInfo().Config
	return &Mirror{ID: config.Metadata[metadataMirror], Log: &Log{
		site: site, archive: archive, room: func() error { return nil }, logger: slog.New(slog.DiscardHandler),
		bus: &bus{conn: js.Conn(), where: "the hub's bus"}, js: js, stream: stream,
	}}, checkConfig(config, site)
}

// MirrorConfig describes a new mirror, which begins wherever its feed does. Its requests
// go to subjects under control, and each record that it stores is announced under stored, which ends in ">".
func MirrorConfig(site, id, feed, control, stored string) jetstream.StreamConfig {
	config := streamConfig(site)
	config.Subjects, config.AllowAtomicPublish, config.Metadata[metadataMirror] = nil, false, id
	config.Duplicates = 0 // For a mirror that means none.
	config.RePublish = &jetstream.RePublish{Source: "ops.>", Destination: stored, HeadersOnly: true}
	config.Mirror = &jetstream.StreamSource{
		Name:     config.Name,
		External: &jetstream.ExternalStream{APIPrefix: control},
		Consumer: &jetstream.StreamConsumerSource{Name: feederPrefix + id, DeliverSubject: feed},
	}
	return config
}

// DeleteMirror removes a site's mirror, if it has one.
func DeleteMirror(ctx context.Context, js jetstream.JetStream, site string) error {
	return (&Log{site: site, js: js}).Delete(ctx)
}
