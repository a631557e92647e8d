package hub

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/pebble"
)

const (
	queueStream  = "OPSLOG_COMMANDS"
	queueSubject = "opslog.hub.commands"
	maxQueued    = 1000
	// queueAge is past any command's expiry, so that a site that comes back records what it missed.
	queueAge = 7 * link.MaxLifetime
)

// A queue holds a site's commands until the site has recorded what became of them.
type queue struct {
	*siteLog
	added    chan struct{}
	releases *releases
	// cipher keeps a request's secrets from the bus's disks, where a command may wait for days.
	cipher cipher.AEAD
}

func newQueue(l *siteLog) *queue {
	// None of these fails with a key of 32 bytes.
	key, _ := hkdf.Key(sha256.New, l.hub.id.seed, nil, "opslog command queue", 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return &queue{siteLog: l, added: make(chan struct{}, 1), releases: &releases{path: filepath.Join(l.dir, releasesFile)}, cipher: aead}
}

// decrypted returns a queued command. One that does not decrypt goes to the site as it is, which checks its signature.
func (q *queue) decrypted(stored []byte) []byte {
	if signed, err := q.cipher.Open(nil, nil, stored, nil); err == nil {
		return signed
	}
	return stored
}

// send stores a command for a site, and returns the name of its parcel.
func (h *Hub) send(ctx context.Context, site string, signed []byte) (parcel string, err error) {
	l := h.find(site)
	if l == nil || l.queue == nil {
		return "", fmt.Errorf("site %s has no queue at present", site)
	}
	// A stream that has met a full disk refuses every write until its server restarts.
	if err := pebble.CheckRoom(l.dir); err != nil {
		return "", fmt.Errorf("the command is not queued: %w", err)
	}
	defer l.queue.wake()
	parcel = rand.Text()
	switch command, _ := link.Peek(signed); command.Verb {
	case record.CommandRelease:
		return parcel, l.queue.releases.hold(command, parcel, signed)
	case record.CommandAbort:
		// The abort may expire while its site is away, and the rollout must not start when that is back.
		if err := l.queue.releases.drop(func(r heldRelease) bool { return r.isFor(command) }); err != nil {
			l.logger.Warn("the release of an aborted rollout cannot be dropped", "error", err)
		}
	}
	if err := l.queue.add(ctx, parcel, signed); err != nil {
		return "", fmt.Errorf("the command may or may not be queued: %w", err)
	}
	return parcel, nil
}

func (q *queue) add(ctx context.Context, parcel string, signed []byte) error {
	_, err := ensureStream(ctx, q.js, jetstream.StreamConfig{
		Name: queueStream, Subjects: []string{queueSubject}, Storage: jetstream.FileStorage,
		Discard: jetstream.DiscardNew, MaxMsgs: maxQueued, MaxAge: queueAge,
	})
	if err == nil {
		encrypted := q.cipher.Seal(nil, nil, signed, nil)
		_, err = q.js.PublishMsg(ctx, &nats.Msg{Subject: queueSubject, Data: encrypted, Header: nats.Header{link.HeaderParcel: {parcel}}})
	}
	return err
}

func (q *queue) wake() {
	select {
	case q.added <- struct{}{}:
	default:
	}
}

// run delivers the commands in order. A release that is due follows them, so that it overtakes no pause.
func (q *queue) run(ctx context.Context) {
	for said := ""; ; {
		var retry <-chan time.Time
		err := q.drain(ctx)
		if err == nil {
			err = q.deliverReleases(ctx)
		}
		err = cmp.Or(q.dropSpentReleases(), err)
		if err != nil || len(q.releases.listed()) > 0 {
			retry = time.After(retryPause)
		}
		if err != nil {
			if !errors.Is(err, errSilent) && ctx.Err() == nil && q.js.Conn().IsConnected() && said != err.Error() {
				said = err.Error()
				q.logger.Warn("a command is not yet delivered", "cause", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-q.added:
		case <-retry:
		}
	}
}

func (q *queue) drain(ctx context.Context) error {
	stream, err := q.js.Stream(ctx, queueStream)
	for err == nil {
		var next *jetstream.RawStreamMsg
		if next, err = stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(queueSubject)); err != nil {
			break
		}
		if err = q.deliver(ctx, next.Header.Get(link.HeaderParcel), q.decrypted(next.Data)); err == nil {
			// The request may hold secrets, so its bytes are overwritten.
			err = stream.SecureDeleteMsg(ctx, next.Sequence)
		}
	}
	if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return ignoring(err, jetstream.ErrStreamNotFound)
	}
	// NATS gives the same answer for a store that it cannot read.
	info, err := stream.Info(ctx)
	if err == nil && info.State.Msgs > 0 {
		err = errors.New("the bus counts a command and did not deliver it")
	}
	return err
}

// deliver returns nil once the site has recorded what became of a command.
func (q *queue) deliver(ctx context.Context, parcel string, signed []byte) error {
	request := &nats.Msg{Subject: link.Subjects(q.site).Command(), Data: signed, Header: nats.Header{link.HeaderParcel: {parcel}}}
	_, err := q.ask(ctx, request, link.Timeout)
	return err
}
