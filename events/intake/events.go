package intake

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/util/resourceversion"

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
	if err != nil || before != nil && earlier(o, before) {
		return err
	}
	if before == nil || news(e, before.Event, subject.role) {
		if err := g.send(ctx, &record.Record{Observation: o}); err != nil {
			return err
		}
	}
	// A repeat that is left out still makes every report before it stale.
	g.latest.Add(key, o)
	return nil
}

// earlier orders Events by their time, which may be in whole seconds, and then by version.
func earlier(a, b *record.Object) bool {
	byVersion, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion) // Without versions it is 0.
	return cmp.Or(a.Event.Last.Compare(b.Event.Last), byVersion) < 0
}

func news(e, before *record.Event, label string) bool {
	if e.Role == nil || before.Role == nil {
		return e.Last.After(before.Last) || e.Message != before.Message
	}
	// A sidecar repeats its role now and then. That matters only where the label disagrees.
	return *e.Role != *before.Role || e.Last.After(before.Last) && !strings.EqualFold(*e.Role, label)
}

func (g *Gate) knownEvent(key topic) (o *record.Object, err error) {
	if o, ok := g.latest.Get(key); ok {
		return o.(*record.Object), nil
	}
	err = g.views.Read(func(tx *store.Tx) error {
		o = tx.Event(key.aboutUID, key.reason)
		return nil
	})
	return o, err
}
