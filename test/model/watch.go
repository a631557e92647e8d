package model

import (
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
)

// relistAfter is how long a watch that lost something goes on before it lists again.
const relistAfter = 30 * time.Second

// observation is a version of an object on its way to the engine.
type observation struct {
	object *record.Object
	at     time.Time
}

// deliver hands the engine the observations that are due, and reports whether there were any.
func (e *Engine) deliver(p *process) (delivered bool, err error) {
	now, fresh := e.World.Now(), append(e.shown, e.World.TakeObservations()...)
	e.shown = nil
	for _, o := range fresh {
		delay, lost := time.Duration(0), false
		if e.Watch != nil {
			delay, lost = e.Watch(o)
		}
		if lost {
			p.relist = core.Sooner(p.relist, now.Add(relistAfter))
			continue
		}
		s, i := observation{o, now.Add(delay)}, len(p.inbox)
		for i > 0 && p.inbox[i-1].at.After(s.at) {
			i--
		}
		p.inbox = slices.Insert(p.inbox, i, s)
	}
	for len(p.inbox) > 0 && !p.inbox[0].at.After(now) {
		o := p.inbox[0].object
		p.inbox, delivered = p.inbox[1:], true
		if err := p.Gate.Observe(p.ctx, o); err != nil {
			return true, err
		}
	}
	if !p.relist.IsZero() && !p.relist.After(now) {
		p.relist = time.Time{}
		return true, e.list(p)
	}
	return delivered || len(fresh) > 0, nil
}

// Observe shows the engine any version of an object, as a stale cache would.
func (e *Engine) Observe(o *record.Object) {
	e.shown = slices.Concat(e.shown, e.World.TakeObservations(), []*record.Object{o})
}

// list observes all that exists, and the deletion of whatever else the views hold.
func (e *Engine) list(p *process) error {
	var seen, events []*record.Object
	for _, kind := range p.kinds {
		objects := e.World.List(kind)
		if kind == record.KindPod {
			objects = append(objects, e.World.WorkerPods()...)
		}
		for _, o := range objects {
			seen, events = append(seen, o), append(events, e.World.Events(o)...)
		}
		if kind == record.KindEvent {
			continue
		}
		known, err := p.Gate.Known(kind)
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
		if err := p.Gate.Observe(p.ctx, o); err != nil {
			return err
		}
	}
	return nil
}
