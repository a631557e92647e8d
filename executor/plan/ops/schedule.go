package ops

import (
	"errors"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/store/view"
)

// A scheduled op arrives at its time. Until then it has no ticket, so it is neither ahead of
// another op nor behind one: it holds up none, and none cancels or overrides it.

// noteScheduled marks an op that has waited for its time.
var noteScheduled = flagNote("scheduled")

// early reports whether the op is scheduled for later. So is one whose time cannot be read.
func (o *op) early() bool { return len(o.untilItsTime()) > 0 }

// untilItsTime returns the wait of an op that is early.
func (o *op) untilItsTime() []record.Wait {
	if !o.pending() {
		return nil
	}
	return o.timeWait(wait.Scheduled)
}

// begunEarly returns the wait of an op whose status says that it has begun, ahead of its time and with no edit of ours to show for it.
func (o *op) begunEarly() []record.Wait {
	if o.pending() || o.observed() || o.marker() != nil {
		return nil
	}
	return o.timeWait(wait.BegunEarly)
}

func (o *op) timeWait(cause wait.Cause) []record.Wait {
	at, err := control.NotBefore(o.object.Annotations)
	switch {
	case err != nil:
		return []record.Wait{wait.ControlUnreadable.On(o.object, time.Time{}, wait.Facts{"error": err.Error()})}
	case at.IsZero() || o.d.Reached(at.UTC()):
		return nil
	}
	return []record.Wait{cause.On(o.object, time.Time{}, wait.Facts{"at": at.Format(control.TimeLayout)})}
}

// unarrived reports whether the op is early or depends on one that is, in a mode that keeps to their times.
func (o *op) unarrived() bool {
	return o.mode.traits().runsOps && o.pending() && (o.early() || o.followsEarlyOp(o.object, map[string]bool{}))
}

func (o *op) followsEarlyOp(dependent *record.Object, visited map[string]bool) bool {
	visited[dependent.UID] = true
	return slices.ContainsFunc(view.Dependencies(dependent), func(name string) bool {
		object, phase := o.dependency(name)
		if object == nil || visited[object.UID] || stage(phase) > stage(opsv1.OpsPending) {
			return false
		}
		at, err := control.NotBefore(object.Annotations)
		return err != nil || !o.d.Reached(at.UTC()) || o.followsEarlyOp(object, visited)
	})
}

// arrival returns when the op was created or, if that is later, the time for which it is scheduled.
func (o *op) arrival() time.Time {
	if at, _ := control.NotBefore(o.object.Annotations); at.After(o.object.Created) && o.mode.traits().runsOps {
		return at.UTC()
	}
	return o.object.Created
}

// awaitsItsTime keeps an early op out of the queue. Its other controls show, so that it can be approved ahead of its time.
func (o *op) awaitsItsTime() bool {
	waits := o.untilItsTime()
	if len(waits) == 0 {
		return false
	}
	o.wait(append(waits, o.halts()...)...)
	noteScheduled.set(o, true)
	o.state.Released = time.Time{}
	return true
}

// checkSchedule refuses a time for an op that has started.
func (c ControlChange) checkSchedule() error {
	if c.Op == nil || c.written()[apis.AnnotationNotBefore] == "" || stage(c.Op.Status.Phase) <= stage(opsv1.OpsPending) {
		return nil
	}
	return errors.New("the op has started, so it can no longer be scheduled")
}
