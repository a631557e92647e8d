package hub

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// A snapshot is what requests see of a follower.
type snapshot struct {
	ledger
	folded, mirrored uint64
	mirror           *log.Mirror
	trouble          error
}

func (f *follower) storeSnapshot() {
	s := &snapshot{ledger: f.ledger, folded: f.at.Seq, mirrored: f.mirrored, mirror: f.mirror, trouble: f.trouble}
	s.markBroken(f.broken, f.brokenSince)
	f.snapshot.Store(s)
}

// markBroken shows a cause, if there is one, unless an alarm stands already.
func (s *snapshot) markBroken(cause error, since time.Time) {
	if cause != nil && s.Alarm == nil {
		s.Alarm = &explain.Alarm{Reason: alarmBroken, Since: since, Detail: cause.Error()}
	}
}

func (l *siteLog) status(s *snapshot, now time.Time) explain.Site {
	site := explain.Site{
		Name: l.name, Enrolled: l.enrolment.Load().Enrolled, LastContact: s.LastContact, Log: s.Log,
		Head: max(s.Head, s.folded), Mirrored: max(s.mirrored, s.folded), Folded: s.folded, Signed: s.Checked.Size,
		Mode: s.Mode, Version: s.Version, Commands: s.Commands, Alarm: s.Alarm,
	}
	site.Lag = site.Head - site.Folded
	if l.queue != nil {
		site.Releases = l.queue.releases.listed()
	}
	silence := now.Sub(s.LastContact)
	heard := "last heard " + explain.Duration(silence) + " ago"
	if s.LastContact.IsZero() {
		heard = "never heard"
	}
	switch {
	case l.js == nil:
		site.State = explain.SiteSetAside
		site.Summary = fmt.Sprintf("an earlier log of site %s, with %s", l.site, explain.Count(int(s.folded), "record"))
		if s.Alarm != nil {
			site.Summary += ", set aside after " + s.Alarm.Reason
		}
	case l.revoked():
		site.State, site.Summary = explain.SiteRevoked, "its credentials are revoked; "+heard
	case s.Alarm != nil:
		site.State, site.Summary = explain.SiteAlarm, s.Alarm.Reason+": "+s.Alarm.Detail+"; "+heard
	case silence > l.hub.SilentAfter:
		site.State, site.Summary = explain.SiteSilent, heard
	default:
		site.State, site.Summary = explain.SiteConnected, heard
		if site.Lag > 0 {
			site.Summary += "; the hub is " + explain.Count(int(site.Lag), "record") + " behind"
		}
	}
	if s.trouble != nil {
		site.Summary += "; " + s.trouble.Error()
	}
	return site
}

// lend returns every log for one request.
func (h *Hub) lend() (logs []server.HubLog) {
	now := time.Now()
	for _, l := range h.all() {
		s := l.snapshot.Load()
		logs = append(logs, server.HubLog{Site: l.status(s, now), Borrow: func() (server.Options, func()) {
			views, giveBack := l.borrow()
			return server.Options{Views: views, Site: l.name, Mode: s.Mode, Signer: l.signer(s, views), Damaged: l.noteDamage}, giveBack
		}})
	}
	return logs
}

func (l *siteLog) noteDamage(err error) {
	select {
	case l.damaged <- err:
	default:
	}
}

// signer verifies the hub's copy against the signed head that the hub has kept. It signs nothing.
func (l *siteLog) signer(s *snapshot, views *store.Store) *audit.Signer {
	if len(s.Keys) == 0 {
		return nil
	}
	return &audit.Signer{
		Kept: s.Checked.Note,
		Keys: func() *proof.Keys {
			keys, _ := proof.ParseKeys(s.Keys...) // They were parsed when they came.
			return keys
		},
		Log: func(ctx context.Context) iter.Seq2[[]byte, error] {
			return func(yield func([]byte, error) bool) {
				stored, seq := inViews(views), uint64(0)
				if s.mirror != nil && s.mirrored >= s.folded {
					stored = s.mirror.Stored(ctx)
				}
				for raw, err := range stored {
					// Past the views, a mirror may hold records that are not of this log.
					if seq++; seq > s.folded && s.Alarm != nil {
						break
					}
					if !yield(raw, err) || err != nil {
						return
					}
				}
				if s.Alarm != nil && l.js != nil {
					yield(nil, proof.Faultf(s.folded+1, "%s: %s", s.Alarm.Reason, s.Alarm.Detail))
				}
			}
		},
	}
}

func inViews(views *store.Store) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		err := views.Read(func(tx *store.Tx) error {
			for seq, head := uint64(1), tx.Cursor().Seq; seq <= head; seq++ {
				if raw, err := tx.Stored(seq); err != nil || !yield(raw, nil) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			yield(nil, err)
		}
	}
}
