package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/events/log"
)

// followTick is how often a standby reads the log and looks at the lease.
const followTick = 200 * time.Millisecond

var errReading = errors.New("the engine is reading its log; try again shortly")

// standBy keeps the views up with the log until this engine may write, and
// returns the head. An embedded log has no other engine to wait for.
func (t *term) standBy(ctx context.Context) (log.Cursor, error) {
	var candidate *log.Candidate
	if t.Bus != "" {
		candidate = t.log.Candidate(t.holder())
	}
	for ticks := time.Tick(followTick); ; {
		head, err := t.follow(ctx)
		if err == nil && candidate != nil && t.lease == nil {
			if t.lease, err = candidate.Try(ctx); t.lease != nil {
				// The holder may have written since.
				head, err = t.follow(ctx)
			}
		}
		mayWrite := candidate == nil || t.lease != nil
		switch {
		case err == nil && mayWrite:
			t.waiting.Store(&errCatchingUp)
			return head, nil
		case err == nil:
			active, renewing := candidate.Holder()
			if renewing {
				if err := t.CheckSameArchive(active); err != nil {
					return head, err
				}
			}
			err = t.standingBy(active, renewing)
		case errors.Is(t.lease.Held(), log.ErrFenced):
			return head, t.lease.Held()
		case t.log.Healthy() == nil && !log.Unavailable(err):
			return head, err
		}
		t.waiting.Store(&err)
		select {
		case <-ctx.Done():
			return head, context.Cause(ctx)
		case <-ticks:
		}
	}
}

// follow folds what is new, and serves the views once they have been complete.
func (t *term) follow(ctx context.Context) (head log.Cursor, err error) {
	if err = t.log.Healthy(); err == nil {
		head, err = datadir.CatchUp(ctx, t.store, t.log)
	}
	if errors.Is(err, log.ErrForeignCursor) {
		return head, t.ForeignViews(ctx, t.log, head, err)
	}
	if err == nil {
		t.viewsComplete, t.replicaRetries = head.Seq > 0, 0
		err = t.checkKeys()
	}
	switch {
	case t.serving:
	case t.viewsComplete:
		t.serveViews()
	case err != nil:
		t.serveUnavailable(err)
	}
	return head, err
}

func (e *engine) holder() log.Holder {
	host, _ := os.Hostname() // The name is only for people.
	return log.Holder{Name: cmp.Or(e.Name, host), Archive: e.archiveMark, Timeout: e.FailoverAfter}
}

// standingBy returns nil if another engine is seen to be at work.
func (t *term) standingBy(active log.Holder, renewing bool) error {
	if !renewing || !t.serving {
		return fmt.Errorf("waiting to see whether %s still acts", cmp.Or(active.Name, "another engine"))
	}
	if t.established = true; t.following != active.ID {
		t.following = active.ID
		t.Logger.Info("standing by", "active", active.Name)
	}
	return nil
}

func (t *term) role() string {
	if t.active.Load() {
		return client.RoleActive
	}
	return client.RoleStandby
}
