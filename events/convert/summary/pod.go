package summary

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

const agentPortName = "http"

// Pod summarizes a pod.
func Pod(r *redact.Redactor, pod *corev1.Pod, o *record.Object) error {
	p := &record.Pod{
		Phase:      pod.Status.Phase,
		Node:       pod.Spec.NodeName,
		IP:         pod.Status.PodIP,
		AgentPort:  agentPort(pod),
		AgentKeyed: AgentKeyed(pod),
		Env:        podEnv(r, pod),
		Placement:  placement(pod),
		Claims:     claims(pod),

		ServiceAccount: redact.ScrubForms(pod.Spec.ServiceAccountName),
	}
	if pod.Status.Reason != "" || pod.Status.Message != "" {
		p.Status = notice(r, pod.Status.Reason, pod.Status.Message, metav1.Time{})
	}
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady:
			p.Ready, p.ReadyChanged = c.Status == corev1.ConditionTrue, c.LastTransitionTime.UTC()
		case c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse:
			p.Unschedulable = notice(r, c.Reason, c.Message, c.LastTransitionTime)
		case c.Type == corev1.PodScheduled:
			p.Started = c.LastTransitionTime.UTC()
		case c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue:
			p.Disruption = notice(r, c.Reason, c.Message, c.LastTransitionTime)
		// Both can be set: the pending resize is then the later request.
		case c.Type == corev1.PodResizePending && c.Status == corev1.ConditionTrue:
			p.Resize = notice(r, c.Reason, c.Message, c.LastTransitionTime)
		case c.Type == corev1.PodResizeInProgress && c.Status == corev1.ConditionTrue && p.Resize == nil:
			p.Resize = notice(r, cmp.Or(c.Reason, string(corev1.PodResizeStatusInProgress)), c.Message, c.LastTransitionTime)
		}
	}
	if pod.Status.StartTime != nil {
		p.Started = pod.Status.StartTime.UTC()
	}
	// Before Kubernetes 1.33 there were no resize conditions.
	if legacy := pod.Status.Resize; p.Resize == nil && legacy != "" {
		if legacy == "Proposed" {
			legacy = corev1.PodResizeStatusInProgress
		}
		p.Resize = &record.Notice{Reason: redact.ScrubForms(string(legacy))}
	}
	for i := range pod.Spec.Containers {
		p.Containers = append(p.Containers, container(r, &pod.Spec.Containers[i], false, pod.Status.ContainerStatuses))
	}
	for i := range pod.Spec.InitContainers {
		p.Containers = append(p.Containers, container(r, &pod.Spec.InitContainers[i], true, pod.Status.InitContainerStatuses))
	}
	o.Pod, o.Ownerless = p, len(pod.OwnerReferences) == 0
	return nil
}

func claims(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			names = append(names, redact.ScrubForms(claim.ClaimName))
		}
	}
	return names
}

func container(r *redact.Redactor, spec *corev1.Container, isInit bool, statuses []corev1.ContainerStatus) record.Container {
	c := record.Container{Name: spec.Name, Init: isInit, Image: spec.Image, Resources: requirements(spec.Resources)}
	i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == spec.Name })
	if i < 0 {
		return c
	}
	status := &statuses[i]
	c.RunningImage, c.Restarts = status.Image, status.RestartCount
	if status.Resources != nil {
		c.RunningResources = new(requirements(*status.Resources))
	}
	if waiting := status.State.Waiting; waiting != nil {
		c.Waiting = notice(r, waiting.Reason, waiting.Message, metav1.Time{})
	}
	c.Unready = status.State.Running != nil && !status.Ready && !isInit
	if exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); exit != nil {
		if completed := isInit && exit.ExitCode == 0; !completed {
			end := notice(r, exit.Reason, "", exit.FinishedAt)
			c.LastRun = &record.Run{Started: exit.StartedAt.UTC(), Ended: end.Since, Reason: end.Reason, ExitCode: exit.ExitCode}
		}
	}
	for _, exit := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
		if !status.Ready && exit != nil && exit.ExitCode != 0 {
			c.Crash, c.ExitCode = lastWords(r, exit), exit.ExitCode
			break
		}
	}
	return c
}

// AgentKeyed reports whether a pod was made with a key of its own.
func AgentKeyed(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		// A webhook that wraps a command moves it to the arguments.
		return c.Name == apis.AgentContainer && slices.Contains(slices.Concat(c.Command, c.Args), apis.AgentKeyFlag)
	})
}

func agentPort(pod *corev1.Pod) int32 {
	for i := range pod.Spec.Containers {
		if c := &pod.Spec.Containers[i]; c.Name == apis.AgentContainer {
			for _, port := range c.Ports {
				if port.Name == agentPortName {
					return port.ContainerPort
				}
			}
		}
	}
	return 0
}

// podEnv digests the variables that come from the Cluster. Each of our containers has them
// all. One that admission added may have some of the names, with values of its own.
func podEnv(r *redact.Redactor, pod *corev1.Pod) (digests map[string]string) {
	if pod.Annotations[apis.AnnotationEnv] == "" {
		return nil
	}
	names := strings.Split(strings.ReplaceAll(pod.Annotations[apis.AnnotationEnv], " ", ""), ",")
	for _, c := range pod.Spec.Containers {
		found := map[string]string{}
		for _, variable := range c.Env {
			if slices.Contains(names, variable.Name) {
				found[variable.Name] = r.Digest(variable.Value)
			}
		}
		// Most definitions are named after their first container.
		ours := c.Name == apis.AgentContainer || strings.Contains(pod.Labels[apis.LabelDefinition], c.Name)
		if ours && len(found) == len(names) {
			return found
		}
		if len(found) > len(digests) {
			digests = found
		}
	}
	return digests
}

func requirements(r corev1.ResourceRequirements) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: quantities(r.Requests),
		Limits:   quantities(r.Limits),
		Claims:   append([]corev1.ResourceClaim(nil), r.Claims...),
	}
}

// lastWords is notice for the end of a container's log, where the end says the most.
func lastWords(r *redact.Redactor, exit *corev1.ContainerStateTerminated) *record.Notice {
	n := notice(r, exit.Reason, "", exit.FinishedAt)
	text := strings.TrimSpace(strings.ToValidUTF8(r.Scrub(exit.Message), "\uFFFD"))
	if n.Message = text; len(text) > maxMessage {
		tail := text[len(text)-maxMessage+len(ellipsis):]
		if _, fullLines, found := strings.Cut(tail, "\n"); found {
			tail = fullLines
		}
		n.Message = ellipsis + strings.ToValidUTF8(tail, "")
	}
	return n
}
