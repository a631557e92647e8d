package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
)

const (
	// pollEvery is shortened if a site counts as silent after less than pollsToSilence of them.
	pollEvery      = 2 * time.Second
	pollsToSilence = 5
	// foldDuration is how long a backlog is folded before the site is polled again.
	foldDuration = time.Second
	// foldPause lets records gather into one batch.
	foldPause = 50 * time.Millisecond
	// stallTimeout outlasts a mirror's own recovery from a lost link.
	stallTimeout = 30 * time.Second
)

var errMoreToFold = errors.New("there is more to fold")

// A follower is one opening of a log's views.
type follower struct {
	*siteLog
	store *store.Store
	ledger
	saved   ledger
	savedAt time.Time

	// at is the last record in the views, and mirrored the last in the mirror.
	at       log.Cursor
	mirrored uint64
	// mirror is nil until it is known to exist, and absent is set once it is known not to.
	mirror *log.Mirror
	absent bool
	// broken says why the mirror does not continue the views.
	broken      error
	brokenSince time.Time
	// movedAt is when the mirror last had all that the site had, or gained a record.
	movedAt time.Time
	// short counts the polls in a row at which the site had fewer records than the hub knows of.
	short int
	// trouble is the last failure that may pass, and nil after a step that had none.
	trouble error
}

// follow returns once ctx ends or the views are of no more use.
func (f *follower) follow(ctx context.Context) error {
	defer func() {
		if err := f.save(true); err != nil {
			f.logger.Warn("the last contact is not saved", "error", err)
		}
	}()
	if err := f.foldSegments(ctx); err != nil {
		return err
	}
	polls := time.NewTicker(min(pollEvery, f.hub.SilentAfter/pollsToSilence))
	defer polls.Stop()
	for poll := true; ; {
		more, err := f.step(ctx, poll)
		if errors.Is(err, store.ErrDamaged) || ctx.Err() != nil {
			return err
		}
		if isNew(err, f.trouble) {
			f.logger.Warn("the hub cannot keep up with the site", "cause", err)
		}
		f.trouble = err
		f.storeSnapshot()
		if poll = more; more {
			continue
		}
		f.offer(f.store)
		f.opened.Store(true)
		select {
		case <-ctx.Done():
			return nil
		case err := <-f.damaged:
			return err
		case <-polls.C:
			poll = true
		case <-f.stored:
			time.Sleep(foldPause)
		}
	}
}

// step reports whether there is more to do at once.
func (f *follower) step(ctx context.Context, poll bool) (more bool, err error) {
	if f.js == nil {
		return false, nil
	}
	if err := pebble.CheckRoom(f.dir); err != nil {
		return false, err
	}
	// After an alarm too, views that were lost are folded from what the hub holds.
	folding := f.foldMirror(ctx)
	if more = errors.Is(folding, errMoreToFold); more {
		folding = nil
	}
	f.storeSnapshot()
	if poll && !f.revoked() && !errors.Is(folding, store.ErrDamaged) {
		var anew bool
		anew, err = f.poll(ctx, folding == nil && !more)
		more = more || anew
	}
	return more, cmp.Or(folding, err, f.publishResults(ctx), f.save(false))
}

// fold takes records that are known to continue the views.
func (f *follower) fold(records []*record.Record) error {
	if len(records) == 0 {
		return nil
	}
	if f.Log != "" && records[0].Log != f.Log {
		return fmt.Errorf("%w: record %d is of log %s, not %s", log.ErrBroken, records[0].Seq, records[0].Log, f.Log)
	}
	if _, err := projector.Apply(f.store, records); err != nil {
		return err
	}
	f.at = log.CursorAt(records[len(records)-1])
	return f.checkHeads()
}

// foldMirror folds for up to foldDuration. A mirror that does not continue the views is no error, but sets broken.
func (f *follower) foldMirror(ctx context.Context) (err error) {
	if f.mirror == nil {
		mirror, err := log.OpenMirror(ctx, f.js, f.site, f.segments())
		if f.absent = errors.Is(err, log.ErrNoLog); err != nil {
			return ignoring(err, log.ErrNoLog)
		}
		f.mirror, f.movedAt = mirror, time.Now()
	}
	_, last, err := f.mirror.Extent(ctx)
	if errors.Is(err, log.ErrBroken) {
		f.mirror = nil
	}
	if err != nil {
		return err
	}
	if last != f.mirrored {
		f.mirrored, f.movedAt = last, time.Now()
	}
	if last <= f.at.Seq || f.broken != nil {
		return nil
	}
	began := time.Now()
	_, err = f.mirror.Read(ctx, f.at, func(records []*record.Record) error {
		if err := f.fold(records); err != nil || time.Since(began) < foldDuration {
			return err
		}
		return errMoreToFold
	})
	for _, lasting := range []error{log.ErrBroken, log.ErrForeignCursor, log.ErrOtherSite, record.ErrNewerFormat} {
		if errors.Is(err, lasting) {
			f.logger.Warn("the mirror does not continue the hub's copy", "cause", err)
			f.broken, f.brokenSince = err, time.Now().UTC()
			return nil
		}
	}
	return err
}

// isNew reports whether err is a failure that says something else than the last.
func isNew(err, last error) bool {
	return err != nil && (last == nil || last.Error() != err.Error())
}

func ignoring(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// foldHeld folds all that the hub has stored.
func (f *follower) foldHeld(ctx context.Context) error {
	err := f.foldSegments(ctx)
	for more := err == nil && f.js != nil; more; more = errors.Is(err, errMoreToFold) {
		err = f.foldMirror(ctx)
	}
	return err
}

var errSilent = errors.New("the site does not answer")

// ask puts a request to the site.
func (l *siteLog) ask(ctx context.Context, request *nats.Msg, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := l.js.Conn().RequestMsgWithContext(ctx, request)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errSilent, err)
	case answer.Header.Get(link.HeaderError) != "":
		return nil, fmt.Errorf("the site says: %.500s", answer.Data)
	}
	return answer.Data, nil
}

func (l *siteLog) report(ctx context.Context, poll link.Poll) (report link.Report, err error) {
	request, _ := json.Marshal(poll) // It has only strings and a number.
	answer, err := l.ask(ctx, &nats.Msg{Subject: link.Subjects(l.site).Poll(), Data: request}, min(link.Timeout, l.hub.SilentAfter))
	if err == nil && json.Unmarshal(answer, &report) != nil {
		err = errors.New("the site's report cannot be read")
	}
	return report, err
}

// poll asks how the site is. If mayBackfill, it replaces a mirror that needs it, and then reports true.
func (f *follower) poll(ctx context.Context, mayBackfill bool) (anew bool, err error) {
	poll := link.Poll{Held: link.Cursor(f.at)}
	if f.mirror != nil && f.Alarm == nil {
		poll.Mirror = f.mirror.ID
	}
	report, err := f.report(ctx, poll)
	if err != nil {
		f.movedAt = time.Now()
		return false, ignoring(err, errSilent)
	}
	if err := f.judge(poll, report); err != nil || f.Alarm != nil || f.short > 0 {
		return false, err
	}
	if f.Head <= f.at.Seq {
		f.movedAt = time.Now()
	}
	stalled := time.Since(f.movedAt) > stallTimeout
	needed := f.absent || f.broken != nil || stalled
	if !mayBackfill || !needed || errors.Is(f.broken, record.ErrNewerFormat) {
		return false, nil
	}
	err = f.backfill(ctx, report)
	return err == nil, err
}
