package intake

import (
	"context"
	"strings"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// topic is what the views keep one Event of.
type topic struct{ aboutUID, reason string }

func (g *Gate) observeEvent(ctx context.Context, o *record.Object) error {
	e, key := o.Event, topic{o.Event.AboutUID, o.Event.Reason}
	subject, err := g.known(e.About)
	if err != nil {
		return err
	}
	// Events outlive their objects, and every start lists them again.
	if same := subject.row.UID == e.AboutUID; same && subject.row.Gone || !same && e.Last.Before(subject.row.Created) {
		return nil
	}
	before, err := g.knownEvent(key)
	if err != nil || before != nil && !news(e, before, subject.role) {
		return err
	}
	if err := g.send(ctx, &record.Record{Observation: o}); err != nil {
		return err
	}
	g.latest.Add(key, e)
	return nil
}

func news(e, before *record.Event, label string) bool {
	switch {
	case e.Last.Before(before.Last):
		return false
	case e.Role == nil || before.Role == nil:
		return e.Last.After(before.Last) || e.Message != before.Message
	}
	// A sidecar repeats its role now and then. That matters only where the label disagrees.
	return *e.Role != *before.Role || e.Last.After(before.Last) && !strings.EqualFold(*e.Role, label)
}

func (g *Gate) knownEvent(key topic) (e *record.Event, err error) {
	if e, ok := g.latest.Get(key); ok {
		return e.(*record.Event), nil
	}
	err = g.views.Read(func(tx *store.Tx) error {
		if o := tx.Event(key.aboutUID, key.reason); o != nil {
			e = o.Event
		}
		return nil
	})
	return e, err
}
