// Package log keeps a site's records in a JetStream stream.
//
// The stream's sequence is the record's, each record holds the hash of the one
// before it, and every commit names the sequence that it expects to follow. So
// two writers cannot fork the log, and a reader notices what the store lost.
//
// It is not a supported API.
package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/log/embedded"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

var (
	// ErrBroken means that a record is missing, damaged or out of the chain.
	ErrBroken = errors.New("the log is broken")
	// ErrUnreadable means that a server counts a record and does not deliver it. It says no more
	// for a damaged file than for one that it failed to open.
	ErrUnreadable = fmt.Errorf("%w, or the bus cannot read its store", ErrBroken)
	// ErrForeignCursor means that a cursor is not a point of this log.
	ErrForeignCursor = errors.New("the cursor is not a point of this log")
	// ErrOtherSite means that the log belongs to another site.
	ErrOtherSite = errors.New("the log belongs to another site")
	// ErrFenced means that another writer has appended to the log.
	ErrFenced = errors.New("another writer has taken over the log")
	// ErrNoLog means that the bus has no log of the site.
	ErrNoLog = errors.New("there is no such log")
	// ErrClosed means that the appender was closed.
	ErrClosed = errors.New("the appender is closed")
)

const (
	streamPrefix   = "OPSLOG_"
	metadataSite   = "opslog.io/site"
	metadataFormat = "opslog.io/format"

	clusteredReplicas = 3
)

// Options says where a site's log is.
type Options struct {
	Site string
	// Dir is the embedded server's folder. The caller must hold a lock on it:
	// two servers on one folder both start, and both accept writes.
	Dir string
	// URL names an external server, to be used instead of an embedded one.
	URL string
	// Leaf is how the embedded server dials a hub.
	Leaf embedded.Leaf
	// Shared says that another process has Dir, and has called Share.
	Shared bool
	// Archive is the folder of the segments, if the log may have any.
	Archive string
	// Existing makes Open fail with ErrNoLog where it would create the log.
	Existing bool
	// ReadOnly implies Existing, and reads the files in Dir with no server, so that nothing there changes.
	// Such a log can only be read and closed.
	ReadOnly bool
	// LeaderOnly reads a replicated log from its leader's copy, one request a record. Otherwise
	// a long read is served by a replica that NATS picks at random.
	LeaderOnly bool
	// First is the record at which a new stream begins, for a log that is being restored.
	First uint64
	// Largest is the size of a record that the bus must be able to take.
	Largest int
	// Room, if set, holds commits back for as long as it returns an error.
	Room   func() error
	Logger *slog.Logger
}

// Log is an open log. It is safe for concurrent use.
type Log struct {
	site       string
	archive    string
	leaderOnly bool
	room       func() error
	logger     *slog.Logger
	bus        *bus
	js         jetstream.JetStream
	// stream is never asked for Info, which would write to the shared handle.
	stream jetstream.Stream
	// files takes the place of js and stream in an embedded log that is ReadOnly.
	files *files
}

// Open opens the site's log, and creates it if there is none.
func Open(ctx context.Context, opts Options) (*Log, error) {
	if err := proof.ValidateSite(opts.Site); err != nil {
		return nil, err
	}
	l := &Log{site: opts.Site, archive: opts.Archive, leaderOnly: opts.LeaderOnly, room: opts.Room}
	l.logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if l.room == nil {
		l.room = func() error { return nil }
	}
	var err error
	switch {
	case opts.URL != "":
		l.bus, err = dial(opts.URL, opts.Site, l.logger)
	case opts.Shared:
		l.bus, err = join(opts.Dir)
	case opts.ReadOnly:
		err = l.readFiles(opts.Dir)
	default:
		l.bus, err = embed(opts, l.room, l.logger)
	}
	if err != nil {
		return nil, fmt.Errorf("open the log: %w", err)
	}
	if err := l.attach(ctx, opts); err != nil {
		l.bus.close()
		return nil, fmt.Errorf("open the log at %s: %w", l.bus.where, err)
	}
	return l, nil
}

// Close releases the bus. Close the appender first, so that it can drain.
func (l *Log) Close() error {
	l.bus.close()
	return nil
}

func (l *Log) attach(ctx context.Context, opts Options) (err error) {
	if l.files != nil {
		return l.checkFormat(ctx, l.files.last)
	}
	if err := checkLimit("the bus has a max_payload", l.bus.conn.MaxPayload(), opts.Largest); err != nil {
		return err
	}
	if l.js, err = jetstream.New(l.bus.conn); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	l.stream, err = l.js.Stream(ctx, streamPrefix+l.site)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		l.stream, err = l.create(ctx, opts)
	}
	if err != nil {
		return fmt.Errorf("JetStream stream %s: %w", streamPrefix+l.site, err)
	}
	info := l.stream.CachedInfo()
	if err := checkConfig(info.Config, l.site); err != nil {
		return err
	}
	if err := checkLimit("the stream has a max_msg_size", int64(info.Config.MaxMsgSize), opts.Largest); err != nil {
		return err
	}
	if info.State.Msgs == 0 {
		return nil
	}
	return l.checkFormat(ctx, info.State.LastSeq)
}

// checkLimit takes a limit below 1 for none, as NATS does.
func checkLimit(setting string, limit int64, largest int) error {
	if need := int64(largest + headerRoom); largest > 0 && limit > 0 && limit < need {
		return fmt.Errorf("%s of %d bytes, and needs %d, or it would refuse a record", setting, limit, need)
	}
	return nil
}

// checkFormat reads the last record, which has the newest format, since that never
// goes down. Damage is left to Read, which can name the first bad record.
func (l *Log) checkFormat(ctx context.Context, last uint64) error {
	if last == 0 {
		return nil
	}
	if _, err := l.get(ctx, last); !errors.Is(err, ErrBroken) {
		return err
	}
	return nil
}

func (l *Log) create(ctx context.Context, opts Options) (jetstream.Stream, error) {
	switch segments, err := segment.List(l.archive); {
	case err != nil:
		return nil, err
	case l.bus.folder != nil && l.bus.folder.heldRecords:
		return nil, fmt.Errorf("%w: the folder has held records, but the stream could not be loaded", ErrBroken)
	case len(segments) > 0 && opts.First == 0:
		return nil, fmt.Errorf("%w: %s holds its old records, but the stream is gone", ErrBroken, l.archive)
	case opts.Existing, opts.ReadOnly:
		return nil, ErrNoLog
	}
	config := streamConfig(l.site)
	if opts.First > 1 {
		config.FirstSeq = opts.First
	}
	return CreateStream(ctx, l.js, config)
}

// CreateStream makes a stream with three replicas on a cluster, and one otherwise.
func CreateStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	// Only trying tells a cluster from a lone server that has a cluster's name, as a leaf does.
	replicated := config
	// A killed replica rewinds its store, and NATS before 2.15.4 then appends to a compressed block and ruins it.
	replicated.Replicas, replicated.Compression = clusteredReplicas, jetstream.NoCompression
	stream, err := js.CreateStream(ctx, replicated)
	if refusedWith(err, codeReplicasNotSupported) {
		config.Replicas = 1
		return js.CreateStream(ctx, config)
	}
	return stream, err
}

func streamConfig(site string) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:        streamPrefix + site,
		Subjects:    []string{"ops." + site + ".>"},
		Storage:     jetstream.FileStorage,
		Discard:     jetstream.DiscardNew,
		Compression: jetstream.S2Compression,
		DenyDelete:  true,
		// No record has a message ID, yet a server that starts reads all that lie within this window. It allows none shorter.
		Duplicates:         100 * time.Millisecond,
		AllowAtomicPublish: true,
		Metadata:           map[string]string{metadataSite: site, metadataFormat: strconv.Itoa(record.Format)},
	}
}

func checkConfig(cfg jetstream.StreamConfig, site string) error {
	format, err := strconv.Atoi(cfg.Metadata[metadataFormat])
	switch {
	case err != nil:
		return fmt.Errorf("stream %s was not made by opslog", cfg.Name)
	case format > record.Format:
		return fmt.Errorf("it has format %d and this release reads up to %d: %w", format, record.Format, record.ErrNewerFormat)
	case cfg.Metadata[metadataSite] != site:
		return fmt.Errorf("%w: %q, not %q", ErrOtherSite, cfg.Metadata[metadataSite], site)
	case cfg.MaxAge > 0 || cfg.MaxMsgsPerSubject > 0 || cfg.Discard != jetstream.DiscardNew ||
		cfg.Retention != jetstream.LimitsPolicy || cfg.Storage != jetstream.FileStorage:
		return fmt.Errorf("stream %s is set to drop records: "+
			"it needs file storage, limits retention, discard new, and no age or per-subject limit", cfg.Name)
	case cfg.PersistMode == jetstream.AsyncPersistMode:
		return fmt.Errorf("stream %s acknowledges records before it syncs them: it needs the default persist mode", cfg.Name)
	}
	return nil
}

// info returns the stream's present configuration and state.
func (l *Log) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	if l.files != nil {
		return &jetstream.StreamInfo{State: jetstream.StreamState{FirstSeq: l.files.first, LastSeq: l.files.last}}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := l.js.Stream(ctx, streamPrefix+l.site)
	// Without a leader, any replica may answer, however far behind it is.
	if err == nil && stream.CachedInfo().Cluster != nil && stream.CachedInfo().Cluster.Leader == "" {
		err = errNoLeader
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = fmt.Errorf("%w: %w", ErrBroken, err)
	}
	if err != nil {
		return nil, fmt.Errorf("ask for the head of the log: %w", err)
	}
	return stream.CachedInfo(), nil
}

// get returns the record at a sequence that the log is known to have reached.
func (l *Log) get(ctx context.Context, seq uint64) (*record.Record, error) {
	f := l.feed(0, seq)
	defer f.stop(ctx)
	return f.next(ctx, seq)
}

// decode checks all that can be checked of a record without its neighbours.
func (l *Log) decode(seq uint64, data []byte) (*record.Record, error) {
	r, err := record.Decode(data)
	switch {
	case errors.Is(err, record.ErrNewerFormat):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: record %d is damaged: %w", ErrBroken, seq, err)
	case r.Seq != seq:
		return nil, fmt.Errorf("%w: record %d calls itself record %d", ErrBroken, seq, r.Seq)
	case r.Site != l.site:
		return nil, fmt.Errorf("%w: record %d is of site %q, not %q", ErrOtherSite, seq, r.Site, l.site)
	}
	return r, nil
}

func missing(seq uint64) error {
	return fmt.Errorf("%w: record %d is missing or damaged", ErrBroken, seq)
}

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
