package intake

import (
	"cmp"
	"context"
	"strings"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// topic is what the views keep one Event of.
type topic struct{ aboutUID, reason, signer string }

func (g *Gate) observeEvent(ctx context.Context, o *record.Object) error {
	e, key := o.Event, topic{o.Event.AboutUID, o.Event.Topic(), o.Event.Signer}
	subject, err := g.known(e.About)
	if err != nil {
		return err
	}
	happened := e.Last
	if e.Role != nil {
		// The API server's date holds however far behind the node's clock is.
		happened = cmp.Or(o.Created, e.Last)
	}
	// Events outlive their objects, and every start lists them again.
	same := subject.row.UID == e.AboutUID
	ofDeleted, ofPredecessor := same && subject.row.Gone, !same && happened.Before(subject.row.Created)
	if ofDeleted || ofPredecessor {
		return nil
	}
	before, err := g.knownEvent(key, e)
	if stale := before != nil && earlier(o, before); err != nil || stale {
		return err
	}
	if before == nil || news(o, before, subject.role) {
		if err := g.send(ctx, &record.Record{Observation: o}); err != nil {
			return err
		}
	}
	// A repeat that is left out still makes every report before it stale.
	g.latest.Add(key, o)
	return nil
}

// earlier orders Warnings by their time, which may be in whole seconds, and then by version.
func earlier(a, b *record.Object) bool {
	if a.Event.Role != nil || a.Event.Signer != "" {
		return record.CompareReports(a, b) < 0
	}
	return cmp.Or(a.Event.Last.Compare(b.Event.Last), cmp.Compare(a.Version(), b.Version())) < 0
}

func news(o, before *record.Object, label string) bool {
	e, was := o.Event, before.Event
	switch {
	case e.Signer != "":
		// Each number is recorded, or a copy of one that was left out could pass for news later.
		return e.Number > was.Number
	case e.Normal:
		// The volume controller repeats itself every 15 seconds.
		return e.Message != was.Message
	case e.Role == nil || was.Role == nil:
		return e.Last.After(was.Last) || e.Message != was.Message
	}
	// A sidecar repeats its role now and then. That matters only where the label disagrees.
	contradictsLabel := record.CompareReports(o, before) > 0 && !strings.EqualFold(*e.Role, label)
	return *e.Role != *was.Role || contradictsLabel
}

func (g *Gate) knownEvent(key topic, like *record.Event) (*record.Object, error) {
	if o, ok := g.latest.Get(key); ok {
		return o.(*record.Object), nil
	}
	return store.Get(g.views, func(tx *store.Tx) (*record.Object, error) { return tx.Event(like), nil })
}
