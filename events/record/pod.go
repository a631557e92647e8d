package record

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Pod is the summary of a pod.
type Pod struct {
	Phase corev1.PodPhase `json:"phase,omitempty"`
	Node  string          `json:"node,omitempty"`
	IP    string          `json:"ip,omitempty"`
	// AgentPort is the sidecar's port, if the pod declares one.
	AgentPort int32 `json:"agentPort,omitempty"`
	// AgentKeyed says that the sidecar was made to serve TLS and sign its reports with the pod's own key.
	AgentKeyed bool `json:"agentKeyed,omitempty"`
	Ready      bool `json:"ready,omitempty"`
	// ReadyChanged is when Ready last changed, either way.
	ReadyChanged  time.Time `json:"readyChanged,omitzero"`
	Unschedulable *Notice   `json:"unschedulable,omitempty"`
	// Started is when its kubelet took it in or, until then, when it was given a node.
	Started time.Time `json:"started,omitzero"`
	// Status holds status.reason and status.message, which a kubelet sets when it evicts or rejects a pod.
	Status *Notice `json:"status,omitempty"`
	// Disruption is its condition DisruptionTarget, which says who is taking it away.
	Disruption *Notice `json:"disruption,omitempty"`
	// Placement is recorded only while it has no node.
	Placement *Placement `json:"placement,omitempty"`
	// Claims names the claims that it mounts.
	Claims         []string `json:"claims,omitempty"`
	ServiceAccount string   `json:"serviceAccount,omitempty"`
	// Resize is set while an in-place resize is Deferred, Infeasible or InProgress, or has met an Error.
	Resize *Notice `json:"resize,omitempty"`
	// Containers holds the ordinary containers in order, then the init containers.
	Containers []Container `json:"containers,omitempty"`
	// Env holds digests of the variables named in the annotation opslog.io/env.
	Env map[string]string `json:"env,omitempty"`
}

// EvictedByRequest reports whether o is a pod that someone asked to evict, as a drain does.
func (o *Object) EvictedByRequest() bool {
	return o.Pod != nil && o.Pod.Disruption != nil && o.Pod.Disruption.Reason == "EvictionByEvictionAPI"
}

// Placement is what a pod asks of the scheduler.
type Placement struct {
	// Scheduler is empty for the default one.
	Scheduler string   `json:"scheduler,omitempty"`
	Gates     []string `json:"gates,omitempty"`
	// Selector holds its node selector and its required node affinity, in words.
	Selector string `json:"selector,omitempty"`
	// Apart holds the topology keys of its required anti-affinity.
	Apart []string `json:"apart,omitempty"`
	// Tolerates holds the keys of its tolerations. The empty key is for any taint.
	Tolerates []string `json:"tolerates,omitempty"`
}

// Container is what a pod asks of one container, and what the node reports.
type Container struct {
	Name      string                      `json:"name"`
	Init      bool                        `json:"init,omitempty"`
	Image     string                      `json:"image,omitempty"`
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`

	RunningImage     string                       `json:"runningImage,omitempty"`
	RunningResources *corev1.ResourceRequirements `json:"runningResources,omitempty"`
	Restarts         int32                        `json:"restarts,omitempty"`
	Waiting          *Notice                      `json:"waiting,omitempty"`
	// Crash is the latest exit with a code other than 0, of a container that is not ready.
	Crash    *Notice `json:"crash,omitempty"`
	ExitCode int32   `json:"exitCode,omitempty"`
	// LastRun is the latest run that has ended, even if the container is ready again. An init container that completed has none.
	LastRun *Run `json:"lastRun,omitempty"`
	// Unready says that it runs, and has not passed its probes.
	Unready bool `json:"unready,omitempty"`
}

// Run is one life of a container. Its times are the node's.
type Run struct {
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	Reason   string    `json:"reason,omitempty"`
	ExitCode int32     `json:"exitCode,omitempty"`
}

// The topics of the Events of the probes for which a kubelet restarts a container.
const (
	TopicLiveness = "Unhealthy Liveness"
	TopicStartup  = "Unhealthy Startup"
)

// Topic says which Events about one object take each other's place. That is
// their reason, except where a kubelet gives one reason to different troubles.
func (e *Event) Topic() string {
	switch {
	case e.Reason == "Unhealthy" && strings.Contains(e.Message, "Liveness probe"):
		return TopicLiveness
	case e.Reason == "Unhealthy" && strings.Contains(e.Message, "Startup probe"):
		return TopicStartup
	case e.Reason == "FailedMount":
		if _, rest, found := strings.Cut(e.Message, ` for volume "`); found {
			volume, _, _ := strings.Cut(rest, `"`)
			return e.Reason + " " + volume
		}
	}
	return e.Reason
}
