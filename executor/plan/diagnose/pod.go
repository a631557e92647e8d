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
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

var (
	pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable"}
	startingUp   = []string{"", "ContainerCreating", "PodInitializing"}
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
	case !p.Ready || layout.Ended(pod):
		if w, failing := Failing(pod); failing {
			return []record.Wait{w}
		}
		w := About(pod, record.ReasonNotReady, since, "the pod is not Ready", "continues once it is Ready; see "+describe(pod))
		if i := slices.IndexFunc(p.Containers, func(c record.Container) bool { return c.Crash != nil }); i >= 0 {
			w.Detail += fmt.Sprintf("; container %s last exited with code %d: %s", p.Containers[i].Name, p.Containers[i].ExitCode, words(p.Containers[i].Crash))
		}
		// While a container comes up, the kubelet's Warnings are the only word on mounts and probes.
		if e := withWarning(d.View, pod, since, &w, "FailedScheduling"); e != nil && slices.Contains([]string{"FailedMount", "FailedAttachVolume"}, e.Reason) && p.Phase == corev1.PodPending {
			w.Reason = record.ReasonVolumePending
		}
		return []record.Wait{w}
	case len(its.Roles) > 0 && layout.Role(pod) == "":
		// A pod that has had a role lost it at its last report, or at that of the pod that took it, not when it became Ready.
		for _, other := range its.Pods {
			micros, err := strconv.ParseInt(other.Annotations[apis.AnnotationRoleVersion], 10, 64)
			if err == nil && (other.Name == pod.Name || its.Leads(other) && pod.Annotations[apis.AnnotationRoleVersion] != "") {
				since = latest(since, time.UnixMicro(micros).UTC())
			}
		}
		w := About(pod, record.ReasonNoRole, since, "the pod is Ready but has reported no role ("+strings.Join(its.Roles, ", ")+")",
			fmt.Sprintf("continues once its role probe reports one; see kubectl logs -n %s %s --all-containers", pod.Namespace, pod.Name))
		for _, e := range d.View.Events(pod) {
			switch {
			case e.Event.Reason == "roleProbeFailed" && (!p.AgentKeyed || layout.Authentic(d.View, pod, e.Event)):
				w.Detail, w.Evidence = w.Detail+"; the probe failed: "+e.Event.Message, append(w.Evidence, e.Seq)
			case e.Event.Role != nil && layout.Authentic(d.View, pod, e.Event) && strings.EqualFold(*e.Event.Role, its.Roles[0]):
				if i := slices.IndexFunc(its.Pods, its.Leads); i >= 0 {
					w.Detail = fmt.Sprintf("the pod reports the role %s, which %s has; it may hold a database of its own", its.Roles[0], its.Pods[i].Name)
					w.Evidence = append(w.Evidence, e.Seq)
				}
			}
		}
		return []record.Wait{w}
	case layout.Resizing(pod):
		notice := cmp.Or(p.Resize, &record.Notice{Reason: "InProgress"})
		return []record.Wait{About(pod, record.ReasonResizePending, notice.Since, "the node has not applied the resize: "+words(notice),
			"continues once the container has the new resources; see "+describe(pod))}
	case !its.Available(d, pod):
		return []record.Wait{About(pod, record.ReasonNotReady, since, "the pod is Ready, but not yet for minReadySeconds", "continues once it has stayed Ready")}
	}
	return nil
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
			return About(pod, record.ReasonImagePull, since, fmt.Sprintf("container %s cannot pull %s: %s", c.Name, c.Image, words(waiting)),
				"continues once the image pulls; see "+describe(pod)), true
		case c.Crash == nil && !slices.Contains(startingUp, waiting.Reason) && waiting.Reason != "CrashLoopBackOff":
			return About(pod, record.ReasonCrashLoop, since, fmt.Sprintf("container %s cannot start: %s", c.Name, words(waiting)),
				"continues once it starts; see "+describe(pod)), true
		case crashes(c, since) || !slices.Contains(startingUp, waiting.Reason):
			detail := fmt.Sprintf("container %s does not stay up", c.Name)
			if !slices.Contains(startingUp, waiting.Reason) {
				detail += ": " + words(waiting)
			}
			if c.Crash != nil {
				detail += fmt.Sprintf("; it exited with code %d: %s", c.ExitCode, words(c.Crash))
			}
			return About(pod, record.ReasonCrashLoop, since, detail,
				fmt.Sprintf("continues once it stays up; see kubectl logs -n %s %s -c %s --previous", pod.Namespace, pod.Name, c.Name)), true
		}
	}
	if layout.Ended(pod) {
		return About(pod, record.ReasonCrashLoop, since, "the pod is in phase "+string(pod.Pod.Phase), "continues once it is replaced; see "+describe(pod)), true
	}
	return record.Wait{}, false
}

// crashes reports whether a container that is between two back-offs is in a loop. A single
// restart is none, nor is an exit from before the pod went down, nor one that SIGTERM asked for.
func crashes(c record.Container, down time.Time) bool {
	const terminated = 128 + 15
	return c.Crash != nil && c.Restarts > 1 && c.ExitCode != terminated && (c.Crash.Since.IsZero() || !c.Crash.Since.Before(down.Add(-time.Minute)))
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
		return []record.Wait{About(pod, record.ReasonNotReady, pod.Created, "the pod is not scheduled yet", "continues once the scheduler places it; see "+describe(pod))}
	}
	return []record.Wait{About(pod, record.ReasonUnschedulable, latest(pod.Created, notice.Since), "the pod fits no node: "+cmp.Or(notice.Message, notice.Reason),
		"continues once a node fits it: add capacity, or cancel the op; see "+describe(pod))}
}

// Terminating returns the wait for an object that is being deleted.
func Terminating(o *record.Object) record.Wait {
	detail := "it is being deleted"
	if len(o.Finalizers) > 0 {
		detail += ", and is held by the finalizer " + strings.Join(o.Finalizers, ", ")
	} else if o.Pod != nil && o.Pod.Node != "" {
		detail += ", and node " + o.Pod.Node + " has not yet confirmed that it stopped"
	}
	return About(o, record.ReasonTerminating, o.Deleting, detail, "continues once it is gone; see "+describe(o))
}

// Leaderless returns the wait of a component whose pods all serve and none leads.
func Leaderless(d *draft.Draft, its *layout.InstanceSet) []record.Wait {
	if len(its.Roles) < 2 || len(its.Pods) == 0 {
		return nil
	}
	w := record.Wait{Reason: record.ReasonNoRole, Object: "Component/" + its.Workload, Detail: "no pod reports the role " + its.Roles[0],
		Next: fmt.Sprintf("continues once one does; see opslog cluster list-instances -n %s %s", d.View.Key.Namespace, d.View.Key.Name)}
	for _, pod := range its.Pods {
		if its.Leads(pod) || !its.Available(d, pod) {
			return nil
		}
		w.Evidence = append(w.Evidence, pod.Seq)
	}
	return []record.Wait{w}
}

// withWarning adds the latest Warning about o since a time to w, and returns it.
func withWarning(v *view.View, o *record.Object, since time.Time, w *record.Wait, except ...string) *record.Event {
	for _, e := range slices.Backward(v.Events(o)) {
		if e.Event.Role == nil && !Idle(e.Event) && !e.Event.Last.Before(since.Truncate(time.Second)) && !slices.Contains(except, e.Event.Reason) {
			w.Detail += "; " + Warning(e.Event)
			w.Evidence = append(w.Evidence, e.Seq)
			return e.Event
		}
	}
	return nil
}

func words(n *record.Notice) string {
	if n.Message == "" || n.Reason == "" {
		return n.Reason + n.Message
	}
	return n.Reason + " (" + n.Message + ")"
}
