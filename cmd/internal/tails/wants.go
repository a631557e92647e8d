package tails

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

const (
	// lagging is how long a wait must last before the manager is asked about it. Healthy ones are shorter.
	lagging = 15 * time.Second
	// unreadyFor is how long a pod must be not Ready before the log of a container that runs is read.
	unreadyFor = time.Minute
)

// A want is a log that would explain something.
type want struct {
	object *record.Object
	// container is set if object is a pod. Otherwise the manager's lines about it are wanted.
	container string
	// running says that the container has not failed, but runs without becoming ready.
	running bool
	// waits holds the objects of the waits that it explains, besides those on a pod that failed.
	waits []string
	// at is when the container ended, or when the first of the waits began.
	at time.Time
}

func (w want) ofManager() bool { return w.container == "" }

// grows reports whether the log goes on, and so is read again for as long as it is wanted.
func (w want) grows() bool { return w.ofManager() || w.running }

func (w want) series() string {
	return fmt.Sprint(w.object.Ref, w.object.UID, "/", w.container, "/", w.running)
}

// due returns when the log may first be read.
func (w want) due() time.Time {
	switch {
	case w.ofManager():
		return w.at.Add(lagging)
	case w.running:
		return w.at.Add(unreadyFor)
	}
	return time.Time{}
}

// wanted returns what is worth reading, given a Cluster's objects and the waits of it and its ops.
func wanted(objects []*record.Object, waits []record.Wait) (wants []want) {
	objects = slices.DeleteFunc(slices.Clone(objects), func(o *record.Object) bool { return o.Gone })
	for _, o := range objects {
		for _, w := range failures(o) {
			w.waits = employers(objects, o)
			wants = append(wants, w)
		}
		if i := slices.IndexFunc(waits, func(w record.Wait) bool { return notReady(w) && w.Object == o.String() }); i >= 0 {
			wants = append(wants, unready(o, waits[i].Since)...)
		}
	}
	for _, w := range waits {
		o := laggard(objects, w)
		if o == nil {
			continue
		}
		i := slices.IndexFunc(wants, func(other want) bool { return other.object == o })
		if i < 0 {
			i, wants = len(wants), append(wants, want{object: o, at: w.Since})
		}
		if w.Since.Before(wants[i].at) {
			wants[i].at = w.Since
		}
		if !slices.Contains(wants[i].waits, w.Object) {
			wants[i].waits = append(wants[i].waits, w.Object)
		}
	}
	return wants
}

// failures returns the containers of a pod whose last run failed.
func failures(o *record.Object) (wants []want) {
	if o.Pod == nil {
		return nil
	}
	for _, c := range o.Pod.Containers {
		if c.LastRun == nil {
			continue
		}
		backsOff := c.Waiting != nil && c.Waiting.Reason == "CrashLoopBackOff"
		failed := c.LastRun.ExitCode != 0 || backsOff
		askedToEnd := o.Terminating() && !c.LastRun.Ended.Before(o.Deleting)
		if failed && !askedToEnd {
			wants = append(wants, want{object: o, container: c.Name, at: c.LastRun.Ended})
		}
	}
	return wants
}

func notReady(w record.Wait) bool { return w.Reason == record.ReasonNotReady }

// unready returns the containers of a pod that run, and have not passed their probes.
func unready(o *record.Object, since time.Time) (wants []want) {
	if o.Pod == nil {
		return nil
	}
	for _, c := range o.Pod.Containers {
		if c.Unready {
			wants = append(wants, want{object: o, container: c.Name, running: true, at: since})
		}
	}
	return wants
}

// employers returns the Job that a pod works for, and the tasks and ops behind that.
func employers(objects []*record.Object, pod *record.Object) (names []string) {
	for pending := slices.Clone(pod.WorksFor); len(pending) > 0; pending = pending[1:] {
		ref := pending[0]
		if ref.Kind == record.KindCluster || slices.Contains(names, ref.String()) {
			continue
		}
		names = append(names, ref.String())
		if i := slices.IndexFunc(objects, func(o *record.Object) bool { return o.Ref == ref }); i >= 0 {
			pending = append(pending, objects[i].WorksFor...)
		}
	}
	return names
}

// MayExplain reports whether a wait is of those whose cause a log often holds.
func MayExplain(w record.Wait, now time.Time) bool {
	lags := concernsManager(w) && now.Sub(w.Since) >= lagging
	hangs := notReady(w) && now.Sub(w.Since) >= unreadyFor
	return lags || hangs || w.Reason == record.ReasonCrashLoop || w.Reason == record.ReasonTaskFailing
}

var (
	// reconciled lists the kinds of which the manager logs.
	reconciled = []record.Kind{record.KindCluster, record.KindComponent, record.KindInstanceSet, record.KindOpsRequest,
		record.KindParameter, record.KindBackup, record.KindRestore}
	// managersReasons are those of the waits that a controller should end.
	managersReasons = []record.Reason{record.ReasonControllerSilent, record.ReasonControllerError, record.ReasonActionDue,
		record.ReasonActionFailed, record.ReasonPodMissing, record.ReasonTaskFailing, record.ReasonRefused, record.ReasonTerminating,
		record.ReasonInProgress, record.ReasonNotFollowed}
	// behindPod gives the kind whose controller should end such a wait on a pod.
	behindPod = map[record.Reason]record.Kind{
		record.ReasonPodMissing: record.KindInstanceSet, record.ReasonRefused: record.KindInstanceSet,
		record.ReasonControllerSilent: record.KindInstanceSet,
		record.ReasonActionDue:        record.KindComponent, record.ReasonActionFailed: record.KindComponent,
	}
)

func concernsManager(w record.Wait) bool { return slices.Contains(managersReasons, w.Reason) }

// laggard returns the object whose controller should end a wait, or nil.
func laggard(objects []*record.Object, w record.Wait) (found *record.Object) {
	if !concernsManager(w) {
		return nil
	}
	pod, ofPod := strings.CutPrefix(w.Object, "Pod/")
	for _, o := range objects {
		if slices.Contains(reconciled, o.Kind) && o.String() == w.Object {
			return o
		}
		if !ofPod || o.Kind != behindPod[w.Reason] {
			continue
		}
		// The pod db-a-b-0 could also be of the template b of db-a.
		_, yields := apis.ParseInstance(o.Name, pod)
		if closer := found == nil || len(o.Name) > len(found.Name); yields && closer {
			found = o
		}
	}
	return found
}
