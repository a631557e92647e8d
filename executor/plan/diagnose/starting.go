package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// startPatience is how long a node may leave a pod untouched, or fail to make its sandbox. No database's slow start comes into that.
const startPatience = 2 * time.Minute

// notReady returns the waits of a pod that has a node, and none of whose containers is known to fail.
func notReady(v *view.View, its *layout.InstanceSet, pod *record.Object, since time.Time) []record.Wait {
	// While a container comes up, the kubelet's Warnings are the only word on mounts and probes.
	e := lastWarning(v, pod, since, "FailedScheduling")
	switch pending := pod.Pod.Phase == corev1.PodPending; {
	case pending && e != nil && slices.Contains(mountFailures, e.Event.Reason):
		return mountFails(v, pod, since, e)
	case pending && e != nil && slices.Contains(sandboxFailures, e.Event.Reason) && pod.Pod.IP == "":
		w := wait.SandboxFails.On(pod, since, wait.Facts{"node": pod.Pod.Node})
		if startsInTooLittle.MatchString(e.Event.Message) {
			w.Facts["memory"] = "short"
		}
		// One failure may be followed by a long pull, of which the pod's status shows nothing.
		if e.Event.Last.Sub(latest(since, pod.Pod.Started)) >= startPatience/2 {
			w = WithTimeout(w, startPatience)
		}
		return withWarning(w, e)
	case pending && e == nil && untouched(pod):
		w := wait.NotStarted.On(pod, pod.Pod.Started, wait.Facts{"node": pod.Pod.Node, wait.FactRoot: "Node/" + pod.Pod.Node})
		return []record.Wait{WithTimeout(w, startPatience)}
	}
	if waits := loading(v, pod); waits != nil {
		return waits
	}
	w := wait.NotReady.On(pod, since, nil)
	if i := slices.IndexFunc(pod.Pod.Containers, func(c record.Container) bool { return c.Crash != nil }); i >= 0 {
		w = explainExit(v, its, pod, wait.NotReady.On(pod, since, lastExit(pod.Pod.Containers[i])))
	}
	if Explained(w) {
		return []record.Wait{w}
	}
	// Probes fail by turns. The one for which the kubelet will restart the container matters most.
	if fatal := eventOn(v, pod, record.TopicLiveness, since); fatal != nil && e != nil && e.Event.Reason == "Unhealthy" {
		e = fatal
	}
	return withWarning(w, e)
}

func eventOn(v *view.View, o *record.Object, topic string, since time.Time) *record.Object {
	for _, e := range v.Events(o) {
		if e.Event.Topic() == topic && seenSince(e.Event, since) {
			return e
		}
	}
	return nil
}

// untouched reports whether a pod was given a node, and no kubelet has reported on any of its containers.
func untouched(pod *record.Object) bool {
	reported := func(c record.Container) bool { return c.RunningImage != "" || c.Waiting != nil }
	return !pod.Pod.Started.IsZero() && pod.Pod.ReadyChanged.IsZero() && !slices.ContainsFunc(pod.Pod.Containers, reported)
}

var (
	mountFailures   = []string{"FailedMount", "FailedAttachVolume", "FailedMapVolume"}
	sandboxFailures = []string{"FailedCreatePodSandBox", "FailedCreatePodContainer", "NetworkNotReady"}
)

// mountMemory is for how long a mount's own error outweighs a later Event. A kubelet holds back Events that it repeats often.
const mountMemory = 15 * time.Minute

// mountFails returns the waits of a pod whose latest Warning is about a mount. Older kubelets
// follow each error with an Event that says only that they have timed out.
func mountFails(v *view.View, pod *record.Object, since time.Time, last *record.Object) (waits []record.Wait) {
	failures := slices.DeleteFunc(v.Events(pod), func(e *record.Object) bool {
		current := seenSince(e.Event, latest(since, last.Event.Last.Add(-mountMemory)))
		return !current || !slices.Contains(mountFailures, e.Event.Reason) || strings.HasPrefix(e.Event.Message, "Unable to ")
	})
	// Volumes fail by turns, so the order of their Events would change the waits each time.
	slices.SortFunc(failures, func(a, b *record.Object) int { return cmp.Compare(a.Event.Topic(), b.Event.Topic()) })
	for _, e := range failures {
		source, missing := notFound(e.Event.Message)
		if source.Namespace = pod.Namespace; missing && v.Get(source.Kind, source.Name) == nil {
			waits = append(waits, withWarning(wait.MountSourceMissing.OnName(source, since, nil), e)...)
		}
	}
	if len(failures) > 0 {
		last = failures[0]
	}
	w := wait.MountFails.On(pod, since, nil)
	if strings.Contains(last.Event.Message, "Multi-Attach") {
		w.Facts["attached"] = "true"
	}
	return append(waits, withWarning(w, last)...)
}

var (
	notFoundText = regexp.MustCompile(`\b(configmap|secret|serviceaccount)s? "([^"]+)" not found`)
	sourceKinds  = map[string]record.Kind{
		"configmap": record.KindConfigMap, "secret": record.KindSecret, "serviceaccount": record.KindServiceAccount,
	}
)

// notFound returns the object that a kubelet says a pod lacks.
func notFound(message string) (record.Ref, bool) {
	found := notFoundText.FindStringSubmatch(message)
	if found == nil {
		return record.Ref{}, false
	}
	return record.Ref{Kind: sourceKinds[found[1]], Name: found[2]}, true
}
