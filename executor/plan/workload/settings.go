package workload

// The engine's settings shape a pod, and are no part of its revision: a change
// to them reaches every pod of a site, and must not roll those that work.

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// Notes of the settings that a pod was made with. Its own fields cannot tell, since admission may rewrite them.
const (
	// annotationPulls covers the registry and the pull secrets, and is absent if neither is set.
	annotationPulls = "opslog.io/pulls"
	// annotationAssignedUIDs is absent unless the platform assigns the users.
	annotationAssignedUIDs = "opslog.io/assigned-uids"
	// annotationAgent covers the agent's image and pull policy.
	annotationAgent = "opslog.io/agent"
)

// localAgentImage is used if the engine was given none. Nobody publishes it, so it is never pulled.
const localAgentImage = "opslog"

func (its *instanceSet) agentImage() (string, corev1.PullPolicy) {
	if epoch := &its.d.View.Epoch; epoch.AgentImage != "" {
		return epoch.AgentImage, corev1.PullPolicy(epoch.AgentPullPolicy)
	}
	return localAgentImage, corev1.PullNever
}

// mirrored returns where one of a definition's images is pulled from.
func (its *instanceSet) mirrored(image string) string {
	registry := its.d.View.Epoch.Registry
	if registry == "" || image == "" || strings.HasPrefix(image, registry+"/") {
		return image
	}
	host, path, cut := strings.Cut(image, "/")
	if isHost := strings.ContainsAny(host, ".:") || host == "localhost"; !cut || !isHost {
		host, path = "docker.io", image
	}
	if onDockerHub := host == "docker.io" || host == "index.docker.io"; onDockerHub && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	return registry + "/" + path
}

// applySettings adds the pull secrets, and takes out the users and groups if the platform assigns them.
func (its *instanceSet) applySettings(spec *corev1.PodSpec) {
	epoch := &its.d.View.Epoch
	for _, name := range epoch.PullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(spec.ImagePullSecrets, secret) {
			spec.ImagePullSecrets = append(spec.ImagePullSecrets, secret)
		}
	}
	if !epoch.AssignedUIDs {
		return
	}
	if context := spec.SecurityContext; context != nil {
		context.RunAsUser, context.RunAsGroup, context.FSGroup, context.SupplementalGroups = nil, nil, nil, nil
	}
	for container := range allContainers(spec) {
		if context := container.SecurityContext; context != nil {
			context.RunAsUser, context.RunAsGroup = nil, nil
		}
	}
}

func (its *instanceSet) settingsAnnotations() map[string]string {
	epoch, annotations := &its.d.View.Epoch, map[string]string{}
	if epoch.Registry != "" || len(epoch.PullSecrets) > 0 {
		annotations[annotationPulls] = hash([]any{epoch.Registry, epoch.PullSecrets})
	}
	if epoch.AssignedUIDs {
		annotations[annotationAssignedUIDs] = "true"
	}
	if its.agent != nil {
		annotations[annotationAgent] = agentHash(its.agentImage())
	}
	return annotations
}

func agentHash(image string, policy corev1.PullPolicy) string { return hash([]any{image, policy}) }

// stuckOnOldSettings reports whether a container cannot run, and a setting that bears on it has changed since the pod was made.
func (its *instanceSet) stuckOnOldSettings(pod *record.Object) bool {
	if _, failing := diagnose.Failing(pod); !failing || layout.Ended(pod) || its.held != nil {
		return false
	}
	now := its.settingsAnnotations()
	changed := func(annotation string) bool { return pod.Annotations[annotation] != now[annotation] }
	cannotPull := func(c record.Container) bool {
		w, _ := diagnose.Failing(withOnly(pod, c.Name))
		return w.Reason == record.ReasonImagePull
	}
	pullMayWork := changed(annotationPulls) && slices.ContainsFunc(pod.Pod.Containers, cannotPull)
	if pullMayWork || changed(annotationAssignedUIDs) {
		return true
	}
	// A missing --agent-image is no correction.
	if its.agent == nil || its.d.View.Epoch.AgentImage == "" {
		return false
	}
	_, agentFails := diagnose.Failing(withOnly(pod, agentInstaller, apis.AgentContainer))
	// A pod of an earlier release has no annotation, and was given no pull policy.
	madeWith := cmp.Or(pod.Annotations[annotationAgent], agentHash(layout.MainContainer(withOnly(pod, agentInstaller)).Image, ""))
	return agentFails && madeWith != now[annotationAgent]
}

// withOnly returns a copy of a pod with just the containers of these names.
func withOnly(pod *record.Object, names ...string) *record.Object {
	object, summary := *pod, *pod.Pod
	other := func(c record.Container) bool { return !slices.Contains(names, c.Name) }
	summary.Containers = slices.DeleteFunc(slices.Clone(summary.Containers), other)
	object.Pod = &summary
	return &object
}

// lacksAgentImage returns the wait of a pod whose node does not have localAgentImage.
func (its *instanceSet) lacksAgentImage(pod *record.Object) []record.Wait {
	if its.d.View.Epoch.AgentImage != "" || pod.Pod.Ready || pod.Terminating() {
		return nil
	}
	w, _ := diagnose.Failing(withOnly(pod, agentInstaller))
	if w.Reason != record.ReasonImagePull || w.Facts["image"] != localAgentImage {
		return nil
	}
	return []record.Wait{wait.NoAgentImage.On(pod, w.Since, wait.Facts{"image": localAgentImage})}
}

// FitToPlatform gives a pod that is no member the engine's mirror, pull secrets and rule for users.
func FitToPlatform(d *draft.Draft, spec *corev1.PodSpec) {
	its := &instanceSet{d: d}
	for container := range allContainers(spec) {
		container.Image = its.mirrored(container.Image)
	}
	its.applySettings(spec)
}
