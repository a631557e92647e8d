package recordings

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// A version is one state of a pod, as opslog records it and, but for the model, as the API server has it.
type version struct {
	*record.Object
	pod *corev1.Pod
}

// A history is what some pods went through on their node.
type history struct {
	versions []version
	warnings []string
}

func (h *history) addPod(t *testing.T, pod *corev1.Pod, gone bool) {
	summary, err := convert.New(nil).Object(pod)
	must(t, err)
	summary.Gone = gone
	h.add(version{summary, pod})
}

func (h *history) add(v version) {
	if v.Pod.Node != "" {
		h.versions = append(h.versions, v)
	}
}

func (h *history) addEvent(e *corev1.Event) {
	if e.Type == corev1.EventTypeWarning && e.InvolvedObject.Kind == "Pod" && e.Reason != "FailedScheduling" {
		h.warnings = append(h.warnings, e.Reason)
	}
}

// states returns every state that a pod or one of its containers was in, and the reason of every Warning.
// How the states of two containers line up is left out, because that depends on timing.
func (h *history) states(describe func(version) []string) sets.Set[string] {
	states := sets.New[string]()
	for _, v := range h.versions {
		states.Insert(describe(v)...)
	}
	for _, reason := range h.warnings {
		states.Insert("Warning " + reason)
	}
	return states
}

// summarized describes a pod and then each of its containers, by what opslog records of them.
func summarized(v version) []string {
	p := v.Pod
	shape := []string{words(
		"pod", string(p.Phase), when(p.IP != "", "with an IP"), when(v.Terminating(), "deleted"), when(p.Ready, "Ready"), notice("resize", p.Resize),
	)}
	for _, c := range p.Containers {
		if c.RunningImage == "" {
			continue
		}
		var lastRun string
		if c.LastRun != nil {
			lastRun = fmt.Sprintf("last run %s/%d", c.LastRun.Reason, c.LastRun.ExitCode)
		}
		shape = append(shape, words(
			when(c.Init, "init"), "container", notice("waiting", c.Waiting), when(c.Unready, "unready"), notice("crash", c.Crash), lastRun,
			when(c.Restarts > 0, "restarted"), when(c.RunningImage != c.Image, "named "+c.RunningImage),
			when(c.RunningResources != nil && !layout.Ended(v.Object), "with resources"),
		))
	}
	return shape
}

// reported adds what only the API server's pod has.
func reported(v version) []string {
	status := v.pod.Status
	var conditions []string
	for _, c := range status.Conditions {
		conditions = append(conditions, strings.TrimSuffix(fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason), "/"))
	}
	slices.Sort(conditions)
	shape := append(summarized(v), words(
		"status", string(status.Phase), status.Reason, when(v.Terminating(), "deleted"), words(conditions...),
	))
	for i, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		var fraction bool
		if c.Resources != nil {
			fraction = c.Resources.Limits.Memory().MilliValue()%1000 != 0
		}
		shape = append(shape, words(
			when(i < len(status.InitContainerStatuses), "init"), "container status", state("", c.State), state("after", c.LastTerminationState),
			when(c.Ready, "ready"), when(c.Started != nil && *c.Started, "started"), when(fraction, "limited to a fraction of a byte"),
		))
	}
	return shape
}

func state(prefix string, s corev1.ContainerState) string {
	switch {
	case s.Waiting != nil:
		return words(prefix, "waiting", s.Waiting.Reason)
	case s.Terminated != nil:
		return words(prefix, fmt.Sprintf("terminated %s/%d", s.Terminated.Reason, s.Terminated.ExitCode))
	}
	return when(s.Running != nil, "running")
}

func notice(prefix string, n *record.Notice) string {
	if n == nil {
		return ""
	}
	return words(prefix, n.Reason)
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func words(parts ...string) string {
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}
