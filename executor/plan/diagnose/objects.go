package diagnose

import (
	"cmp"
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

// Pod returns why a pod is not serving as its spec says, or nothing if it is. What is behind the pod's own wait comes before it.
func Pod(d *draft.Draft, its *layout.InstanceSet, pod *record.Object) []record.Wait {
	if pod.Terminating() {
		return Going(d.View, pod)
	}
	own := podWaits(d, its, pod)
	return slices.Concat(nodeDown(d.View, pod), tooLittleMemory(d.View, its, pod, own), own)
}

func podWaits(d *draft.Draft, its *layout.InstanceSet, pod *record.Object) []record.Wait {
	p := pod.Pod
	since := latest(pod.Created, p.ReadyChanged)
	if p.Node == "" && !p.Ready && !layout.Ended(pod) {
		return unscheduled(d.View, its, pod)
	}
	if w, failing := Failing(pod); wait.PodEnded.Is(w) {
		return ended(d, pod, w)
	} else if failing {
		return []record.Wait{explainExit(d.View, its, pod, w)}
	}
	switch flapping := layout.Flapping(d, pod); {
	case flapping != nil:
		return []record.Wait{explainExit(d.View, its, pod, wait.Flaps.On(pod, since, lastRun(*flapping)))}
	case !p.Ready:
		return notReady(d.View, its, pod, since)
	case len(its.Roles) > 0 && layout.Role(pod) == "":
		return []record.Wait{noRole(d.View, its, pod, since)}
	case layout.Resizing(pod):
		return []record.Wait{resizing(pod)}
	case !its.Available(d, pod):
		return []record.Wait{wait.MinReadySeconds.On(pod, since, wait.Facts{"time": its.MinReady().String()})}
	}
	return nil
}

// ended completes the wait of a pod that will not run again. KubeBlocks leaves such a pod where it is.
func ended(d *draft.Draft, pod *record.Object, w record.Wait) []record.Wait {
	if d.Mode() != record.ModeStandalone {
		w.Facts["stays"] = "true"
	}
	if w.Facts["notice"] != "" {
		return []record.Wait{w}
	}
	return withWarning(w, lastEvent(d.View, pod, reasonEvicted))
}

// whyEnded returns the facts of a pod that has ended.
func whyEnded(pod *record.Object) wait.Facts {
	facts := wait.Facts{"phase": string(pod.Pod.Phase)}
	if notice := cmp.Or(pod.Pod.Status, pod.Pod.Disruption); notice != nil {
		AddEnding(facts, "notice", quote(notice))
	}
	return facts
}

// reasonEvicted is the kubelet's, in a pod's status and in its Event.
const reasonEvicted = "Evicted"

// AddEnding adds what Ending has quoted, if anything, to a wait's facts under a name.
func AddEnding(facts wait.Facts, name, ending string) {
	if ending != "" {
		facts[name] = ending
	}
	if strings.HasPrefix(ending, reasonEvicted) {
		facts["evicted"] = "true"
	}
}

// Ending quotes what the kubelet said of a pod that has ended, or returns "".
func Ending(v *view.View, pod *record.Object) string {
	notice := cmp.Or(pod.Pod.Status, pod.Pod.Disruption)
	if e := lastEvent(v, pod, reasonEvicted); notice == nil && e != nil {
		notice = &record.Notice{Reason: e.Event.Reason, Message: e.Event.Message}
	}
	if notice == nil {
		return ""
	}
	return quote(notice)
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

// Terminating returns the wait for an object that is being deleted.
func Terminating(o *record.Object) record.Wait {
	facts := wait.Facts{"finalizers": strings.Join(o.Finalizers, ", ")}
	if o.Pod != nil && o.Pod.Disruption != nil {
		facts["notice"] = quote(o.Pod.Disruption)
	}
	if len(o.Finalizers) == 0 && o.Pod != nil {
		facts["node"] = o.Pod.Node
	}
	return wait.Terminating.On(o, o.Deleting, facts)
}

// Going returns the waits for an object that is being deleted. A pod's Node comes first, if that is down.
func Going(v *view.View, o *record.Object) []record.Wait {
	return append(nodeDown(v, o), Terminating(o))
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
