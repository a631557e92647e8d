package layout

// The words for a pod's health. Those in lower case are the workload planner's.
//
//	runs       its database may be running, and so may vote
//	answers    its database is known to work: it Serves, or only a sidecar keeps it from being Ready
//	Up         it is Ready, and is not between two crashes; it may lack a role
//	Serves     it is Ready, with a role if there are any
//	Stable     it Serves, and is not between two crashes
//	serving    it is Stable, and has joined the database
//	Available  it is Stable, and has been Ready for minReadySeconds
//	proven     it is Available, is not being resized, and has passed the trial that follows an update
//	unwell     it is not Stable, or is being resized, or has failed that trial
//	broken     one of its containers has not started, or fails

import (
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// LongRun is how long a container must have run for its exit to be no part of a loop. The kubelet forgets its back-off then.
const LongRun = 10 * time.Minute

// ExitTerminated is the code of an exit that SIGTERM asked for.
const ExitTerminated = 128 + 15

// Serves reports whether a pod, which may be nil, is Ready at this moment, with a role if there are any.
func (its *InstanceSet) Serves(pod *record.Object) bool {
	if pod == nil || pod.Terminating() || Ended(pod) || !pod.Pod.Ready {
		return false
	}
	return len(its.Roles) == 0 || Role(pod) != ""
}

// Up reports whether a pod, which may be nil, is Ready and is not between two crashes.
func (its *InstanceSet) Up(d *draft.Draft, pod *record.Object) bool {
	return pod != nil && !pod.Terminating() && !Ended(pod) && pod.Pod.Ready && Flapping(d, pod) == nil
}

// Stable reports whether a pod serves, and is not between two crashes.
func (its *InstanceSet) Stable(d *draft.Draft, pod *record.Object) bool {
	return its.Serves(pod) && Flapping(d, pod) == nil
}

// Available reports whether a pod is stable, and has been Ready for minReadySeconds.
func (its *InstanceSet) Available(d *draft.Draft, pod *record.Object) bool {
	if !its.Stable(d, pod) {
		return false
	}
	return its.MinReady() == 0 || ReadyFor(d, pod, its.MinReady())
}

// ReadyFor reports whether a pod that is Ready has been for some time.
func ReadyFor(d *draft.Draft, pod *record.Object, span time.Duration) bool {
	return d.Reached(upSince(pod).Add(span))
}

// MinReady returns the definition's minReadySeconds.
func (its *InstanceSet) MinReady() time.Duration {
	if its.Component.Def == nil {
		return 0
	}
	return time.Duration(max(its.Component.Def.Spec.MinReadySeconds, 0)) * time.Second
}

// upSince returns when a pod's readiness last changed or a container restarted, which need not show in its readiness.
func upSince(pod *record.Object) time.Time {
	since := pod.Pod.ReadyChanged
	for _, c := range pod.Pod.Containers {
		if c.LastRun != nil && c.LastRun.Ended.After(since) {
			since = c.LastRun.Ended
		}
	}
	// The kubelet cuts its times to the second. Its clock may be ahead, but nothing happened after we heard of it.
	if since = since.Add(time.Second); !pod.Seen.IsZero() && pod.Seen.Before(since) {
		return pod.Seen
	}
	return since
}

// Flapping returns a container that has crashed repeatedly, and has yet to stay up for twice as long as it last did. It may be ready.
func Flapping(d *draft.Draft, pod *record.Object) *record.Container {
	for i, c := range pod.Pod.Containers {
		if c.Init || c.Restarts < 2 || c.LastRun == nil || !ShortLived(c) || !crashed(d, pod, c.LastRun) {
			continue
		}
		if !d.Reached(upSince(pod).Add(min(2*lifetime(c.LastRun), LongRun))) && !longAgo(d, c.LastRun) {
			return &pod.Pod.Containers[i]
		}
	}
	return nil
}

// ShortLived reports whether a container's last run was short, or is not known.
func ShortLived(c record.Container) bool { return c.LastRun == nil || lifetime(c.LastRun) < LongRun }

// lifetime is zero for a container that could not be started, whose start the runtime dates in 1970.
func lifetime(run *record.Run) time.Duration {
	if run.Started.Unix() <= 0 {
		return 0
	}
	return run.Ended.Sub(run.Started)
}

// longAgo allows for the longest back-off, and for the longest time that Flapping asks.
func longAgo(d *draft.Draft, run *record.Run) bool { return d.Reached(run.Ended.Add(2 * LongRun)) }

// crashed takes a clean exit for the kubelet's doing, as for a new image, unless the kubelet backs off from it.
func crashed(d *draft.Draft, pod *record.Object, run *record.Run) bool {
	if run.ExitCode != 0 && run.ExitCode != ExitTerminated {
		return true
	}
	return slices.ContainsFunc(d.View.Events(pod), func(e *record.Object) bool {
		return strings.Contains(e.Event.Message, "restarting failed container") && !e.Event.Last.Before(run.Started)
	})
}
