package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// OpsRequestStatus is how far an op has come.
type OpsRequestStatus struct {
	Phase OpsPhase `json:"phase,omitempty"`
	// Progress is "done/total", or "-/-". Failed items count as done.
	// +kubebuilder:default="-/-"
	// +kubebuilder:validation:Pattern=`^(\d+|-)/(\d+|-)$`
	Progress string `json:"progress,omitempty"`
	// ClusterGeneration is the Cluster's generation after the op's edit.
	ClusterGeneration   int64        `json:"clusterGeneration,omitempty"`
	StartTimestamp      *metav1.Time `json:"startTimestamp,omitempty"`
	CancelTimestamp     *metav1.Time `json:"cancelTimestamp,omitempty"`
	CompletionTimestamp *metav1.Time `json:"completionTimestamp,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions        []metav1.Condition            `json:"conditions,omitempty"`
	LastConfiguration LastConfiguration             `json:"lastConfiguration,omitzero"`
	Components        map[string]OpsComponentStatus `json:"components,omitempty"`
	Extras            []map[string]string           `json:"extras,omitempty"`
}

// OpsPhase is the stage that an op is in.
//
// +kubebuilder:validation:Enum=Pending;Creating;Running;Cancelling;Succeed;Failed;Cancelled;Aborted
type OpsPhase string

// The phases of an op.
const (
	OpsPending    OpsPhase = "Pending"
	OpsCreating   OpsPhase = "Creating"
	OpsRunning    OpsPhase = "Running"
	OpsCancelling OpsPhase = "Cancelling"
	OpsSucceed    OpsPhase = "Succeed"
	OpsFailed     OpsPhase = "Failed"
	OpsCancelled  OpsPhase = "Cancelled"
	OpsAborted    OpsPhase = "Aborted"
)

// Final reports whether an op in this phase has ended.
func (p OpsPhase) Final() bool {
	return p == OpsSucceed || p == OpsFailed || p == OpsCancelled || p == OpsAborted
}

// ConditionWaiting is the type of the condition that says what an unfinished
// op waits for. It is absent when nothing waits.
const ConditionWaiting = "Waiting"

// The types of the conditions with which an engine answers an op's controls.
const (
	ConditionPaused   = "Paused"
	ConditionApproved = "Approved"
	// ConditionControlRefused says that a control came too late to be honoured.
	ConditionControlRefused = "ControlRefused"
)

// LastConfiguration is what the op's edit replaced.
type LastConfiguration struct {
	Components map[string]LastComponentConfiguration `json:"components,omitempty"`
}

// LastComponentConfiguration holds the old values of the fields that the op's type changes.
type LastComponentConfiguration struct {
	Replicas                    *int32 `json:"replicas,omitempty"`
	Shards                      *int32 `json:"shards,omitempty"`
	corev1.ResourceRequirements `json:",inline"`
	VolumeClaimTemplates        []VolumeSize                     `json:"volumeClaimTemplates,omitempty"`
	Services                    []appsv1.ClusterComponentService `json:"services,omitempty"`
	Instances                   []appsv1.InstanceTemplate        `json:"instances,omitempty"`
	OfflineInstances            []string                         `json:"offlineInstances,omitempty"`
	ServiceVersion              string                           `json:"serviceVersion,omitempty"`
	ComponentDefinitionName     string                           `json:"componentDefinitionName,omitempty"`
}

// OpsComponentStatus is an op's progress on one component.
type OpsComponentStatus struct {
	Phase           appsv1.ComponentPhase `json:"phase,omitempty"`
	LastFailedTime  *metav1.Time          `json:"lastFailedTime,omitempty"`
	PreCheck        *PreCheck             `json:"preCheck,omitempty"`
	ProgressDetails []ProgressDetail      `json:"progressDetails,omitempty"`
	Reason          string                `json:"reason,omitempty"`
	Message         string                `json:"message,omitempty"`
}

// PreCheck is the result of a Custom op's preconditions.
type PreCheck struct {
	Pass    bool   `json:"pass"`
	Message string `json:"message,omitempty"`
}

// ProgressDetail is an op's progress on one object, or on one action of a Custom op.
type ProgressDetail struct {
	Group string `json:"group,omitempty"`
	// ObjectKey is "Pod/NAME", "PVC/NAME" or the like.
	ObjectKey   string         `json:"objectKey,omitempty"`
	ActionName  string         `json:"actionName,omitempty"`
	ActionTasks []ActionTask   `json:"actionTasks,omitempty"`
	Status      ProgressStatus `json:"status"`
	Message     string         `json:"message,omitempty"`
	StartTime   *metav1.Time   `json:"startTime,omitempty"`
	EndTime     *metav1.Time   `json:"endTime,omitempty"`
}

// ActionTask is one run of a Custom op's action.
type ActionTask struct {
	ObjectKey     string         `json:"objectKey"`
	Namespace     string         `json:"namespace"`
	Status        ProgressStatus `json:"status"`
	TargetPodName string         `json:"targetPodName,omitempty"`
	Retries       int32          `json:"retries,omitempty"`
}

// ProgressStatus is the state of one item of an op.
//
// +kubebuilder:validation:Enum=Pending;Processing;Succeed;Failed
type ProgressStatus string

// The progress statuses.
const (
	ProgressPending    ProgressStatus = "Pending"
	ProgressProcessing ProgressStatus = "Processing"
	ProgressSucceed    ProgressStatus = "Succeed"
	ProgressFailed     ProgressStatus = "Failed"
)
