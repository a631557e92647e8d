package model

import (
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
)

// relistAfter is how long a watch that lost something goes on before it lists again.
const relistAfter = 30 * time.Second

// observation is a version of an object on its way to the engine.
type observation struct {
	object *record.Object
	at     time.Time
}

// Deliver hands the engine the sightings that are due, and reports whether
// there were any. A Do hook calls it to let a watch overtake a reply.
func (e *Engine) Deliver() (delivered bool, err error) {
	t, now := e.term, e.World.now
	if t == nil {
		return false, nil
	}
	fresh := e.World.observations
	e.World.observations = nil
	for _, o := range fresh {
		delay, lost := time.Duration(0), false
		if e.Watch != nil {
			delay, lost = e.Watch(o)
		}
		if lost {
			t.relist = sooner(t.relist, now.Add(relistAfter))
			continue
		}
		s, i := observation{o, now.Add(delay)}, len(t.inbox)
		for i > 0 && t.inbox[i-1].at.After(s.at) {
			i--
		}
		t.inbox = slices.Insert(t.inbox, i, s)
	}
	for len(t.inbox) > 0 && !t.inbox[0].at.After(now) {
		o := t.inbox[0].object
		t.inbox, delivered = t.inbox[1:], true
		if err := t.gate.Observe(t.ctx, o); err != nil {
			return true, err
		}
	}
	if !t.relist.IsZero() && !t.relist.After(now) {
		t.relist = time.Time{}
		return true, e.list(t)
	}
	return delivered || len(fresh) > 0, nil
}

// Observe shows the engine any version of an object, as a stale cache would.
func (e *Engine) Observe(o *record.Object) { e.World.observations = append(e.World.observations, o) }

// list observes all that exists, and the deletion of whatever else the views hold.
func (e *Engine) list(t *term) error {
	var seen, events []*record.Object
	for _, kind := range Kinds {
		for _, o := range e.World.List(kind) {
			seen, events = append(seen, o), append(events, e.World.objects[o.Ref].events...)
		}
		if kind == record.KindEvent {
			continue
		}
		known, err := t.gate.Known(kind)
		if err != nil {
			return err
		}
		for _, o := range known {
			if live := e.World.Get(o.Ref); live == nil || live.UID != o.UID {
				o.Gone = true
				seen = slices.Insert(seen, 0, o)
			}
		}
	}
	for _, o := range append(seen, events...) {
		if err := t.gate.Observe(t.ctx, o); err != nil {
			return err
		}
	}
	return nil
}
