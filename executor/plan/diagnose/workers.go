package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// podWaits returns why a task's pod does not do its work. Unlike a member it is meant to end, and need never be Ready.
func (w work) podWaits(d *draft.Draft, pod *record.Object) []record.Wait {
	if pod.Pod.Phase == corev1.PodSucceeded {
		return nil
	}
	facts, failed := failure(pod)
	if failed.IsZero() {
		if cmp.Or(pod.Pod.Phase, corev1.PodPending) == corev1.PodPending {
			return Pod(d, &layout.InstanceSet{Component: &layout.Component{}}, pod)
		}
		if own, failing := Failing(pod); failing {
			return []record.Wait{own}
		}
		return nodeDown(d.View, pod)
	}
	if w.wentOn(pod, failed) {
		return nil
	}
	// Each attempt of a Job is a new pod, and the trouble dates from the first.
	since, attempts := failed, 0
	for _, other := range w {
		if other.Pod == nil || !slices.Equal(other.WorksFor, pod.WorksFor) {
			continue
		}
		if _, at := failure(other); !at.IsZero() {
			since, attempts = slices.MinFunc([]time.Time{since, at}, time.Time.Compare), attempts+1
		}
	}
	if attempts > 1 {
		facts["attempts"] = fmt.Sprint(attempts)
	}
	own := wait.WorkerFails.On(pod, since, facts)
	if facts["container"]+facts["notice"] == "" {
		return withWarning(own, lastWarning(d.View, pod, pod.Created))
	}
	return []record.Wait{own}
}

// failure returns how and when a pod failed for good, or a zero time. A sidecar may keep such a pod Running.
func failure(pod *record.Object) (wait.Facts, time.Time) {
	ended, changed := pod.Pod.Phase == corev1.PodFailed, cmp.Or(latest(pod.Created, pod.Pod.ReadyChanged), pod.Seen)
	if status := pod.Pod.Status; ended && status != nil {
		facts := wait.Facts{}
		AddEnding(facts, "notice", quote(status))
		return facts, changed
	}
	for _, c := range pod.Pod.Containers {
		if notRestarted := ended || c.Restarts == 0; c.Crash != nil && notRestarted {
			return lastExit(c), cmp.Or(c.Crash.Since, changed)
		}
	}
	if ended {
		return wait.Facts{}, changed
	}
	return nil, time.Time{}
}

// wentOn reports whether the work went on after a Job or a pod failed, in another attempt or with the next action.
func (w work) wentOn(o *record.Object, failed time.Time) bool {
	shared := func(ref record.Ref) bool { return ref.Kind != record.KindCluster && slices.Contains(o.WorksFor, ref) }
	return slices.ContainsFunc(w, func(other *record.Object) bool {
		later := other.Created.After(o.Created) && !other.Created.Before(failed)
		return later && !slices.Contains(other.WorksFor, o.Ref) && slices.ContainsFunc(other.WorksFor, shared)
	})
}

func atWork(o *record.Object) bool {
	if o.Pod == nil || o.Pod.Phase != corev1.PodRunning {
		return false
	}
	_, failed := failure(o)
	return failed.IsZero()
}

// jobWaits returns why a Job has no pod at work.
func (w work) jobWaits(v *view.View, job *record.Object) []record.Wait {
	since, facts := cmp.Or(job.Task.Since, job.Created), wait.Facts{"phase": job.Task.Phase, "error": job.Task.Message}
	pods := w.serving([]record.Ref{job.Ref})[1:]
	switch {
	case job.Task.Failed() && w.wentOn(job, since):
		return nil
	case job.Task.Failed():
		return []record.Wait{wait.TaskFailed.On(job, since, facts)}
	case slices.ContainsFunc(pods, func(pod *record.Object) bool { return !layout.Ended(pod) }):
		return nil
	case job.Task.Message != "":
		return []record.Wait{wait.TaskError.On(job, since, facts)}
	}
	for _, pod := range pods {
		since = latest(since, pod.Created)
	}
	for _, e := range slices.Backward(v.Events(job)) {
		if e.Event.Reason == "FailedCreate" && seenSince(e.Event, since) {
			return withWarning(wait.JobRefused.On(job, latest(since, e.Event.First), nil), e)
		}
	}
	return nil
}

// LastFailure says how the last of some pods to fail did so, or is empty. The words go in an op's status.
func LastFailure(pods []*record.Object) (words string) {
	var last time.Time
	for _, pod := range pods {
		facts, at := failure(pod)
		if at.IsZero() || at.Before(last) {
			continue
		}
		if last, words = at, facts["notice"]; facts["container"] != "" {
			words = fmt.Sprintf("container %s exited with code %s: %s", facts["container"], facts["code"], facts["exit"])
		}
	}
	return words
}
