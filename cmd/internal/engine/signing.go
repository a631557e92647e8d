package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

// signingKeys returns a function that reads the keys afresh, so that a rotation needs no restart.
func (e *engine) signingKeys() (func() *proof.Keys, error) {
	last, err := e.ReadSigningKeys()
	if err != nil {
		return nil, fmt.Errorf("the signing key: %w", err)
	}
	var mu sync.Mutex
	return func() *proof.Keys {
		mu.Lock()
		defer mu.Unlock()
		if keys, err := e.ReadSigningKeys(); err != nil {
			e.Logger.Error("the signing key cannot be read; using the last one", "error", err)
		} else {
			last = keys
		}
		return last
	}, nil
}

// checkKeys fails unless this engine has the keys of the log's last writer. The views must be up with the log.
func (t *term) checkKeys() error {
	last, err := datadir.LastEpoch(t.store)
	switch {
	case err != nil:
		return err
	case t.ReplaceKeys:
		// It holds only until the log has taken these keys up.
		t.ReplaceKeys = last.DigestKeyID != t.epoch.DigestKeyID || last.SigningKey != t.epoch.SigningKey
	case last.DigestKeyID != "" && last.DigestKeyID != t.epoch.DigestKeyID:
		return fmt.Errorf("the log was written with another digest key than this engine's: %s", datadir.DigestKeyAdvice)
	// A rotation keeps the old public keys, but may reach a running standby after the active engine.
	case t.Bus != "" && !t.established && last.SigningKey != "" && !slices.Contains(t.signer.Keys().Public(), last.SigningKey):
		return fmt.Errorf("the log is signed with a key that this engine lacks: %s", datadir.SigningKeyAdvice)
	}
	return nil
}

// New records are signed once the log has been still for a tick, or after signingDelay if it is never still.
const (
	signingTick  = 250 * time.Millisecond
	signingDelay = 10 * time.Second
)

// A checkpointer appends checkpoints. A checkpoint calls for no other, so an idle engine writes none.
type checkpointer struct {
	*term
	// signed is the last record that needs no checkpoint, and seen the head at the last tick.
	signed, seen uint64
	// signedAt is zero until the first checkpoint, which is due at once: it says that the engine has caught up.
	signedAt time.Time
	// watchedAt is when the informers were last healthy, and blind says that they have not been since.
	watchedAt time.Time
	blind     bool
}

// keepSigned signs until stop is called. That signs once more, which also records until when the engine watched.
func (t *term) keepSigned(ctx context.Context) (stop func()) {
	s := &checkpointer{term: t, watchedAt: time.Now()}
	ticking, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		_ = wait.PollUntilContextCancel(ticking, signingTick, true, func(ctx context.Context) (bool, error) {
			if err := s.tick(ctx, time.Now()); err != nil && ctx.Err() == nil {
				t.Logger.Error("a checkpoint failed; retrying", "error", err)
				t.noticeDamage(err)
			}
			return false, nil
		})
	})
	return func() {
		cancel()
		running.Wait()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if err := s.sign(last, s.blind); err != nil {
			t.Logger.Warn("the last records are not signed until the next start", "error", err)
		}
	}
}

func (s *checkpointer) tick(ctx context.Context, now time.Time) error {
	end, err := s.store.Cursor()
	if err != nil {
		return err
	}
	head := end.Seq
	watching := s.informers.Load().Healthy() == nil
	recovered := watching && s.blind
	if head == s.signed {
		s.signedAt = now
	}
	still, overdue := head == s.seen, now.Sub(s.signedAt) >= signingDelay
	due := head > s.signed && (still || overdue)
	if s.seen = head; due || recovered {
		if err := s.sign(ctx, recovered); err != nil {
			return err
		}
	}
	if s.blind = !watching; watching {
		s.watchedAt = now
	}
	return nil
}

func (s *checkpointer) sign(ctx context.Context, endsGap bool) error {
	head, err := s.signer.Head(s.store)
	if err != nil {
		return err
	}
	checkpoint := &record.Checkpoint{Note: head.Checkpoint, CaughtUp: s.signedAt.IsZero()}
	if endsGap {
		checkpoint.UnwatchedSince = s.watchedAt.UTC()
	}
	stored, err := s.appender.Append(ctx, &record.Record{Checkpoint: checkpoint})
	if err != nil {
		return err
	}
	// Records that came in between are still to be signed.
	if s.signed, s.signedAt = head.Size, time.Now(); stored[0].Seq == head.Size+1 {
		s.signed++
	}
	return nil
}
