package engine

import (
	"context"
	"time"

	"github.com/opslog/opslog/events/record"
)

// New records are signed once the log has been still for a tick, or after signingDelay if it is never still.
const (
	signingTick  = 250 * time.Millisecond
	signingDelay = 10 * time.Second
)

// A signer appends checkpoints. A checkpoint calls for no other, so an idle engine writes none.
type signer struct {
	*term
	// signed is the last record that needs no checkpoint, and seen the head at the last tick.
	signed, seen uint64
	signedAt     time.Time
	// watchedAt is when the informers were last healthy, and blind says that they have not been since.
	watchedAt time.Time
	blind     bool
}

// keepSigned signs until stop is called. That signs once more, which also records until when the engine watched.
func (t *term) keepSigned(ctx context.Context) (stop func()) {
	s := &signer{term: t, signedAt: time.Now(), watchedAt: time.Now()}
	ticking, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ticks := time.Tick(signingTick); ; {
			select {
			case <-ticking.Done():
				return
			case now := <-ticks:
				if err := s.tick(ticking, now); err != nil && ticking.Err() == nil {
					t.Logger.Error("a checkpoint failed; retrying", "error", err)
					t.noticeDamage(err)
				}
			}
		}
	}()
	return func() {
		cancel()
		<-done
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if err := s.sign(last, s.blind); err != nil {
			t.Logger.Warn("the last records are not signed until the next start", "error", err)
		}
	}
}

func (s *signer) tick(ctx context.Context, now time.Time) error {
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
	due := head > s.signed && (head == s.seen || now.Sub(s.signedAt) >= signingDelay)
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

func (s *signer) sign(ctx context.Context, endsGap bool) error {
	head, err := s.notary.Head(s.store)
	if err != nil {
		return err
	}
	checkpoint := &record.Checkpoint{Note: head.Checkpoint}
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
