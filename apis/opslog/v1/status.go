package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// OpsRolloutStatus is how far an OpsRollout has come.
type OpsRolloutStatus struct {
	ObservedGeneration int64        `json:"observedGeneration,omitempty"`
	Phase              RolloutPhase `json:"phase,omitempty"`
	// Progress is "done/total". Failed and skipped targets count as done.
	Progress string `json:"progress,omitempty"`
	Counts   Counts `json:"counts,omitzero"`
	// StoppedAt lists, as NAMESPACE/CLUSTER, the targets that stop it. Add them to AnnotationResumePast to go on.
	StoppedAt           []string     `json:"stoppedAt,omitempty"`
	StartTimestamp      *metav1.Time `json:"startTimestamp,omitempty"`
	CompletionTimestamp *metav1.Time `json:"completionTimestamp,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Targets are fixed at the start, in the order in which they get their ops.
	// +kubebuilder:validation:MaxItems=1000
	Targets []Target `json:"targets,omitempty"`
}

// RolloutPhase is the stage that an OpsRollout is in.
//
// +kubebuilder:validation:Enum=Pending;Running;Paused;Stopped;Succeed;Failed;Aborted
type RolloutPhase string

// The phases of an OpsRollout.
const (
	// RolloutPending has not started, or waits for the site before it.
	RolloutPending RolloutPhase = "Pending"
	RolloutRunning RolloutPhase = "Running"
	RolloutPaused  RolloutPhase = "Paused"
	// RolloutStopped makes no op until a person has acted.
	RolloutStopped RolloutPhase = "Stopped"
	// RolloutSucceed has been through all its targets. Tolerated failures are in the counts.
	RolloutSucceed RolloutPhase = "Succeed"
	// RolloutFailed can never work.
	RolloutFailed  RolloutPhase = "Failed"
	RolloutAborted RolloutPhase = "Aborted"
)

// Final reports whether an OpsRollout in this phase will make no more ops.
func (p RolloutPhase) Final() bool {
	return p == RolloutSucceed || p == RolloutFailed || p == RolloutAborted
}

// The types of an OpsRollout's conditions. The last three are those that GitOps tools read as health.
const (
	// ConditionWaiting says what it waits for. It is absent when nothing waits.
	ConditionWaiting = "Waiting"
	// ConditionReady is true once it has succeeded. Once it has ended, the message says what stays in force.
	ConditionReady = "Ready"
	// ConditionReconciling is present while it goes on by itself.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present while it is stopped, and once it has failed or was aborted.
	ConditionStalled = "Stalled"
)

// Counts says how many targets are in each phase.
type Counts struct {
	Total     int32 `json:"total"`
	Pending   int32 `json:"pending"`
	Running   int32 `json:"running"`
	Succeeded int32 `json:"succeeded"`
	Failed    int32 `json:"failed"`
	Skipped   int32 `json:"skipped"`
}

// Target is one Cluster of an OpsRollout.
type Target struct {
	Namespace   string `json:"namespace"`
	ClusterName string `json:"clusterName"`
	ClusterUID  string `json:"clusterUID,omitempty"`
	// OpName is the name that its op has, or will have.
	OpName string `json:"opName"`
	// OpUID says, while the target is Running, that its op has been made.
	OpUID string `json:"opUID,omitempty"`
	// Batch is 0 for a canary.
	Batch int32       `json:"batch"`
	Phase TargetPhase `json:"phase"`
	// Message says why it failed or was skipped.
	Message string `json:"message,omitempty"`
}

// Key returns NAMESPACE/CLUSTER.
func (t Target) Key() string { return t.Namespace + "/" + t.ClusterName }

// TargetPhase is the stage that a target is in.
//
// +kubebuilder:validation:Enum=Pending;Running;Succeed;Failed;Skipped
type TargetPhase string

// The phases of a target.
const (
	// TargetPending has no op yet.
	TargetPending TargetPhase = "Pending"
	// TargetRunning has an op that has not ended, or is about to get one.
	TargetRunning TargetPhase = "Running"
	TargetSucceed TargetPhase = "Succeed"
	// TargetFailed has an op that failed, or was cancelled, aborted or deleted before its end.
	TargetFailed TargetPhase = "Failed"
	// TargetSkipped gets no op, since the Cluster was deleted before its turn, or a person has passed it over.
	TargetSkipped TargetPhase = "Skipped"
)

// Final reports whether a target in this phase is done with.
func (p TargetPhase) Final() bool {
	return p == TargetSucceed || p == TargetFailed || p == TargetSkipped
}
