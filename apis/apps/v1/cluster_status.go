package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterStatus is the observed state of a Cluster.
type ClusterStatus struct {
	ObservedGeneration int64                             `json:"observedGeneration,omitempty"`
	Phase              ClusterPhase                      `json:"phase,omitempty"`
	Message            string                            `json:"message,omitempty"`
	Components         map[string]ClusterComponentStatus `json:"components,omitempty"`
	Shardings          map[string]ClusterComponentStatus `json:"shardings,omitempty"`
	Conditions         []metav1.Condition                `json:"conditions,omitempty"`
}

// ClusterComponentStatus is the observed state of a component or a sharding.
type ClusterComponentStatus struct {
	Phase              ComponentPhase    `json:"phase,omitempty"`
	Message            map[string]string `json:"message,omitempty"`
	ObservedGeneration int64             `json:"observedGeneration,omitempty"`
	// UpToDate is true once the component has taken in the Cluster's generation.
	UpToDate bool `json:"upToDate,omitempty"`
}

// ClusterPhase sums up the phases of a Cluster's components.
//
// +kubebuilder:validation:Enum=Creating;Running;Updating;Stopping;Stopped;Deleting;Failed;Abnormal
type ClusterPhase string

// The phases of a Cluster.
const (
	ClusterCreating ClusterPhase = "Creating"
	ClusterRunning  ClusterPhase = "Running"
	ClusterUpdating ClusterPhase = "Updating"
	ClusterStopping ClusterPhase = "Stopping"
	ClusterStopped  ClusterPhase = "Stopped"
	ClusterDeleting ClusterPhase = "Deleting"
	ClusterFailed   ClusterPhase = "Failed"
	ClusterAbnormal ClusterPhase = "Abnormal"
)

// ComponentPhase sums up the state of a component's pods.
//
// +kubebuilder:validation:Enum=Creating;Running;Updating;Stopping;Stopped;Starting;Deleting;Failed
type ComponentPhase string

// The phases of a component.
const (
	ComponentCreating ComponentPhase = "Creating"
	ComponentRunning  ComponentPhase = "Running"
	ComponentUpdating ComponentPhase = "Updating"
	ComponentStopping ComponentPhase = "Stopping"
	ComponentStopped  ComponentPhase = "Stopped"
	ComponentStarting ComponentPhase = "Starting"
	ComponentDeleting ComponentPhase = "Deleting"
	ComponentFailed   ComponentPhase = "Failed"
)

// The condition types of a Cluster.
const (
	ConditionProvisioningStarted = "ProvisioningStarted"
	ConditionApplyResources      = "ApplyResources"
	ConditionReady               = "Ready"
)
