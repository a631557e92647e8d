package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

var (
	pullFailures = []string{
		"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable",
	}
	mountFailures = []string{"FailedMount", "FailedAttachVolume"}
	startingUp    = []string{"", "ContainerCreating", "PodInitializing"}
)

// Pod returns why a pod is not serving as its spec says, or nothing if it is.
func Pod(d *draft.Draft, its *layout.InstanceSet, pod *record.Object) []record.Wait {
	p := pod.Pod
	since := latest(pod.Created, p.ReadyChanged)
	switch {
	case pod.Terminating():
		return []record.Wait{Terminating(pod)}
	case p.Node == "" && !p.Ready && !layout.Ended(pod):
		return unscheduled(d.View, its, pod)
	}
	if w, failing := Failing(pod); wait.PodEnded.Is(w) {
		return withWarning(w, eviction(d.View, pod))
	} else if failing {
		return []record.Wait{w}
	}
	switch flapping := layout.Flapping(d, pod); {
	case flapping != nil:
		return []record.Wait{wait.Flaps.On(pod, since, lastRun(*flapping))}
	case !p.Ready:
		return notReady(d.View, pod, since)
	case len(its.Roles) > 0 && layout.Role(pod) == "":
		return []record.Wait{noRole(d.View, its, pod, since)}
	case layout.Resizing(pod):
		return []record.Wait{resizing(pod)}
	case !its.Available(d, pod):
		return []record.Wait{wait.MinReadySeconds.On(pod, since, wait.Facts{"time": its.MinReady().String()})}
	}
	return nil
}

// eviction returns the kubelet's Warning that says why it evicted a pod, or nil.
func eviction(v *view.View, pod *record.Object) *record.Object {
	events := v.Events(pod)
	if i := slices.IndexFunc(events, func(e *record.Object) bool { return e.Event.Reason == "Evicted" }); i >= 0 {
		return events[i]
	}
	return nil
}

func resizing(pod *record.Object) record.Wait {
	cause, notice := wait.PodResize, cmp.Or(pod.Pod.Resize, &record.Notice{Reason: "InProgress"})
	switch notice.Reason {
	case corev1.PodReasonInfeasible:
		cause = wait.ResizeInfeasible
	case corev1.PodReasonError:
		cause = wait.ResizeFails
	}
	return cause.On(pod, notice.Since, wait.Facts{"notice": quote(notice)})
}

// UpdateFailed returns the wait for a pod that has failed its trial, and has to stay well for a time.
func UpdateFailed(v *view.View, pod *record.Object, trial record.Trial, well time.Duration) record.Wait {
	facts, ended := wait.Facts{}, time.Time{}
	for _, c := range pod.Pod.Containers {
		switch {
		case c.Init || trial.Setback != record.SetbackRestarted:
		case c.LastRun != nil && !c.LastRun.Ended.Before(ended):
			facts, ended = lastRun(c), c.LastRun.Ended
		case c.LastRun == nil && c.Crash != nil:
			facts = lastExit(c)
		}
	}
	facts["setback"], facts["time"] = string(trial.Setback), well.String()
	w := wait.UpdateFailed.On(pod, trial.Failed, facts)
	// A probe fails some times before the kubelet acts on it.
	for _, e := range slices.Backward(v.Events(pod)) {
		if e.Event.Reason == "Unhealthy" && facts["exit"] != "OOMKilled" && seenSince(e.Event, trial.Failed.Add(-time.Minute)) {
			return withWarning(w, e)[0]
		}
	}
	return w
}

func lastRun(c record.Container) wait.Facts {
	return wait.Facts{"container": c.Name, "code": fmt.Sprint(c.LastRun.ExitCode), "exit": c.LastRun.Reason}
}

func notReady(v *view.View, pod *record.Object, since time.Time) []record.Wait {
	var facts wait.Facts
	if i := slices.IndexFunc(pod.Pod.Containers, func(c record.Container) bool { return c.Crash != nil }); i >= 0 {
		facts = lastExit(pod.Pod.Containers[i])
	}
	// While a container comes up, the kubelet's Warnings are the only word on mounts and probes.
	cause, e := wait.NotReady, lastWarning(v, pod, since, "FailedScheduling")
	if e != nil && slices.Contains(mountFailures, e.Event.Reason) && pod.Pod.Phase == corev1.PodPending {
		cause = wait.MountFails
	}
	return withWarning(cause.On(pod, since, facts), e)
}

func lastExit(c record.Container) wait.Facts {
	if c.Crash == nil {
		return wait.Facts{"container": c.Name}
	}
	return wait.Facts{"container": c.Name, "code": fmt.Sprint(c.ExitCode), "exit": quote(c.Crash)}
}

func noRole(v *view.View, its *layout.InstanceSet, pod *record.Object, since time.Time) record.Wait {
	// A pod that has had a role lost it at its last report, or at that of the pod that took it, not when it became Ready.
	hadRole := pod.Annotations[apis.AnnotationRoleVersion] != ""
	for _, other := range its.Pods {
		micros, err := strconv.ParseInt(other.Annotations[apis.AnnotationRoleVersion], 10, 64)
		if selfOrLeader := other.Name == pod.Name || its.Leads(other); err == nil && hadRole && selfOrLeader {
			since = latest(since, time.UnixMicro(micros).UTC())
		}
	}
	w := wait.NoRole.On(pod, since, wait.Facts{"roles": strings.Join(its.Roles, ", ")})
	leader := slices.IndexFunc(its.Pods, its.Leads)
	for _, e := range v.Events(pod) {
		switch believed := !pod.Pod.AgentKeyed || layout.Authentic(v, pod, e.Event); {
		case e.Event.Reason == "roleProbeFailed" && believed:
			w.Facts["probe"], w.Evidence = e.Event.Message, append(w.Evidence, e.Seq)
		case leader >= 0 && e.Event.Role != nil && layout.Authentic(v, pod, e.Event) && strings.EqualFold(*e.Event.Role, its.Roles[0]):
			facts := wait.Facts{"role": its.Roles[0], "leader": its.Pods[leader].Name}
			w = wait.SecondLeader.OnName(pod.Ref, since, facts, append(w.Evidence, e.Seq)...)
		}
	}
	return w
}

// Failing returns the wait of a pod whose containers cannot be pulled, cannot start or crash, or that has ended.
func Failing(pod *record.Object) (record.Wait, bool) {
	since := latest(pod.Created, pod.Pod.ReadyChanged)
	if pod.Pod.Ready && !layout.Ended(pod) {
		return record.Wait{}, false
	}
	for _, c := range pod.Pod.Containers {
		waiting := cmp.Or(c.Waiting, &record.Notice{})
		switch {
		case slices.Contains(pullFailures, waiting.Reason):
			return wait.ImagePull.On(pod, since, wait.Facts{"container": c.Name, "image": c.Image, "notice": quote(waiting)}), true
		case c.Crash == nil && !slices.Contains(startingUp, waiting.Reason) && waiting.Reason != "CrashLoopBackOff":
			return wait.CannotStart.On(pod, since, wait.Facts{"container": c.Name, "notice": quote(waiting)}), true
		case layout.Ended(pod) && c.Crash != nil && c.Crash.Reason == "ContainerStatusUnknown":
			// The kubelet says that of each container of a pod that it has evicted, and counts a restart.
		case crashes(c, since) || !slices.Contains(startingUp, waiting.Reason):
			facts := lastExit(c)
			if !slices.Contains(startingUp, waiting.Reason) {
				facts["notice"] = quote(waiting)
			}
			return wait.Crashes.On(pod, since, facts), true
		}
	}
	if layout.Ended(pod) {
		return wait.PodEnded.On(pod, since, wait.Facts{"phase": string(pod.Pod.Phase)}), true
	}
	return record.Wait{}, false
}

// crashes reports whether a container that is between two back-offs is in a loop. A single restart is none,
// nor is the end of a long run, nor an exit from before the pod went down, nor one that SIGTERM asked for.
func crashes(c record.Container, down time.Time) bool {
	if c.Crash == nil || c.Restarts <= 1 || c.ExitCode == layout.ExitTerminated || !layout.ShortLived(c) {
		return false
	}
	return c.Crash.Since.IsZero() || !c.Crash.Since.Before(down.Add(-time.Minute))
}

func unscheduled(v *view.View, its *layout.InstanceSet, pod *record.Object) []record.Wait {
	notice := pod.Pod.Unschedulable
	// A claim that waits for its first consumer is Pending because of the pod, and not the other way round.
	if notice == nil || strings.Contains(notice.Message, "unbound") || strings.Contains(notice.Message, "VolumeBinding") {
		for _, claim := range its.ClaimsOf(pod.Name) {
			if claim.Claim.Phase != corev1.ClaimBound {
				return Claim(v, claim)
			}
		}
	}
	if notice == nil {
		return []record.Wait{wait.NotScheduled.On(pod, pod.Created, nil)}
	}
	facts := wait.Facts{"notice": cmp.Or(notice.Message, notice.Reason)}
	return []record.Wait{wait.Unschedulable.On(pod, latest(pod.Created, notice.Since), facts)}
}

// Terminating returns the wait for an object that is being deleted.
func Terminating(o *record.Object) record.Wait {
	facts := wait.Facts{"finalizers": strings.Join(o.Finalizers, ", ")}
	if len(o.Finalizers) == 0 && o.Pod != nil {
		facts["node"] = o.Pod.Node
	}
	return wait.Terminating.On(o, o.Deleting, facts)
}

// Leaderless returns the wait of a component whose pods all serve and none leads.
func Leaderless(d *draft.Draft, its *layout.InstanceSet) []record.Wait {
	if len(its.Roles) < 2 || len(its.Pods) == 0 {
		return nil
	}
	facts := wait.Facts{"role": its.Roles[0], "cluster": d.View.Key.Name}
	w := wait.NoLeader.OnName(d.Ref(record.KindComponent, its.Workload), time.Time{}, facts)
	for _, pod := range its.Pods {
		if its.Leads(pod) || !its.Serves(pod) {
			return nil
		}
		w.Evidence = append(w.Evidence, pod.Seq)
	}
	return []record.Wait{w}
}

// Claim returns why a claim does not have the storage that it requests, or nothing if it has.
func Claim(v *view.View, claim *record.Object) []record.Wait {
	c := claim.Claim
	capacity, request := c.Capacity, c.Request // Cmp and String write to their receiver, and the claim is shared.
	var w record.Wait
	switch {
	case claim.Terminating():
		return []record.Wait{Terminating(claim)}
	case c.Phase != corev1.ClaimBound:
		w = wait.ClaimUnbound.On(claim, claim.Created, nil)
	case capacity.Cmp(request) < 0:
		notice := cmp.Or(c.Resize, &record.Notice{})
		facts := wait.Facts{"capacity": capacity.String(), "request": request.String(), "notice": quote(notice)}
		w = wait.ClaimResize.On(claim, notice.Since, facts)
	default:
		return nil
	}
	return withWarning(w, lastWarning(v, claim, w.Since))
}

// Service returns why a Service cannot be reached yet, or nothing if it can.
func Service(v *view.View, service *record.Object) []record.Wait {
	if service.Terminating() {
		return []record.Wait{Terminating(service)}
	}
	if service.Service.Type != corev1.ServiceTypeLoadBalancer || len(service.Service.Addresses) > 0 {
		return nil
	}
	return withWarning(wait.NoAddress.On(service, service.Created, nil), lastWarning(v, service, time.Time{}))
}
