package record

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Notice is a condition, or a container's state, in its reporter's words.
type Notice struct {
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// Pod is the projection of a pod.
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
	// Resize is set while an in-place resize is Deferred, Infeasible or InProgress.
	Resize *Notice `json:"resize,omitempty"`
	// Containers holds the ordinary containers in order, then the init containers.
	Containers []Container `json:"containers,omitempty"`
	// Env holds digests of the variables named in the annotation opslog.io/env.
	Env map[string]string `json:"env,omitempty"`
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
}

// Claim is the projection of a PersistentVolumeClaim.
type Claim struct {
	Phase        corev1.PersistentVolumeClaimPhase `json:"phase,omitempty"`
	StorageClass string                            `json:"storageClass,omitempty"`
	Request      resource.Quantity                 `json:"request,omitzero"`
	Capacity     resource.Quantity                 `json:"capacity,omitzero"`
	// Resize has the type of the resize condition as its reason.
	Resize *Notice `json:"resize,omitempty"`
}

// Service is the projection of a Service.
type Service struct {
	Type corev1.ServiceType `json:"type,omitempty"`
	// Addresses are the load balancer's IPs and host names.
	Addresses []string `json:"addresses,omitempty"`
}

// Event is the projection of a Warning, or of a sidecar's report of a role.
type Event struct {
	About    Ref    `json:"about"`
	AboutUID string `json:"aboutUID"`
	Reason   string `json:"reason"`
	Message  string `json:"message,omitempty"`
	// First and Last are the times of its first and latest occurrence.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Role is the output of a role probe that succeeded, trimmed and in lower
	// case. It is nil in any other Event.
	Role *string `json:"role,omitempty"`
	// Signer is the public key whose signature a sidecar's report was found to have,
	// and Number the report's place among those of its pod. Anyone can make a key.
	Signer string `json:"signer,omitempty"`
	Number uint64 `json:"number,omitempty"`
}

// StorageClass is the projection of a StorageClass.
type StorageClass struct {
	Expandable bool `json:"expandable,omitempty"`
}

// Node is the projection of a Node. It holds nothing that changes from day to day.
type Node struct {
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
}

// Quota is the projection of a ResourceQuota.
type Quota struct {
	Hard corev1.ResourceList `json:"hard,omitempty"`
	Used corev1.ResourceList `json:"used,omitempty"`
	// Scoped says that the quota covers only some pods.
	Scoped bool `json:"scoped,omitempty"`
}

// Workload is the projection of KubeBlocks' Component or InstanceSet.
type Workload struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ParentGeneration is the generation of its owner that it was made from.
	ParentGeneration int64  `json:"parentGeneration,omitempty"`
	Replicas         int32  `json:"replicas,omitempty"`
	Phase            string `json:"phase,omitempty"`
	// Roles lists the roles that an InstanceSet declares, highest priority first.
	Roles []string `json:"roles,omitempty"`
}
