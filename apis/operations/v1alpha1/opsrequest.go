package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// OpsRequest asks for one operation on a Cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/managed-by=opslog"
// +kubebuilder:resource:categories={kubeblocks},shortName=ops
// +kubebuilder:printcolumn:name=TYPE,type=string,JSONPath=".spec.type"
// +kubebuilder:printcolumn:name=CLUSTER,type=string,JSONPath=".spec.clusterName"
// +kubebuilder:printcolumn:name=STATUS,type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name=PROGRESS,type=string,JSONPath=".status.progress"
// +kubebuilder:printcolumn:name=AGE,type=date,JSONPath=".metadata.creationTimestamp"
type OpsRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   OpsRequestSpec   `json:"spec"`
	Status OpsRequestStatus `json:"status,omitzero"`
}

// OpsRequestList is a list of OpsRequest objects.
//
// +kubebuilder:object:root=true
type OpsRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []OpsRequest `json:"items"`
}

// OpsRequestSpec is the request. Type says which of the bodies is read.
//
// +kubebuilder:validation:XValidation:rule="!has(self.cancel) || !self.cancel || self.type in ['VerticalScaling', 'HorizontalScaling']",message="only VerticalScaling and HorizontalScaling can be cancelled"
type OpsRequestSpec struct {
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	ClusterName string `json:"clusterName,omitempty"`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Type   OpsType `json:"type"`
	Cancel bool    `json:"cancel,omitempty"`
	// Force skips the queue and the check of the Cluster's phase, but not validation.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Force bool `json:"force,omitempty"`
	// EnqueueOnForce makes a forced op wait in the queue all the same.
	EnqueueOnForce                        bool  `json:"enqueueOnForce,omitempty"`
	TTLSecondsAfterSucceed                int32 `json:"ttlSecondsAfterSucceed,omitempty"`
	TTLSecondsAfterUnsuccessfulCompletion int32 `json:"ttlSecondsAfterUnsuccessfulCompletion,omitempty"`
	// +kubebuilder:default=0
	PreConditionDeadlineSeconds int32 `json:"preConditionDeadlineSeconds,omitempty"`
	TimeoutSeconds              int32 `json:"timeoutSeconds,omitempty"`

	// +listType=map
	// +listMapKey=componentName
	// +kubebuilder:validation:MaxItems=1024
	VerticalScaling []VerticalScaling `json:"verticalScaling,omitempty"`
	// +listType=map
	// +listMapKey=componentName
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	HorizontalScaling []HorizontalScaling `json:"horizontalScaling,omitempty"`
	// +listType=map
	// +listMapKey=componentName
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Start []ComponentOps `json:"start,omitempty"`
	// +listType=map
	// +listMapKey=componentName
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Stop []ComponentOps `json:"stop,omitempty"`
	// +listType=map
	// +listMapKey=componentName
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Restart []ComponentOps `json:"restart,omitempty"`
	// +listType=map
	// +listMapKey=componentName
	// +kubebuilder:validation:MaxItems=1024
	VolumeExpansion []VolumeExpansion `json:"volumeExpansion,omitempty"`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Upgrade *Upgrade `json:"upgrade,omitempty"`
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Switchover []Switchover `json:"switchover,omitempty"`
	Expose     []Expose     `json:"expose,omitempty"`
	// +listType=map
	// +listMapKey=componentName
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Reconfigures []Reconfigure `json:"reconfigures,omitempty"`
	// +listType=map
	// +listMapKey=componentName
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	RebuildFrom []RebuildInstance     `json:"rebuildFrom,omitempty"`
	Backup      *Backup               `json:"backup,omitempty"`
	Restore     *Restore              `json:"restore,omitempty"`
	Custom      *runtime.RawExtension `json:"custom,omitempty"`
}

// OpsType is the kind of operation.
//
// +kubebuilder:validation:Enum=VerticalScaling;HorizontalScaling;Start;Stop;Restart;VolumeExpansion;Upgrade;Switchover;Expose;Reconfiguring;RebuildInstance;Backup;Restore;Custom
type OpsType string

// The op types.
const (
	TypeVerticalScaling   OpsType = "VerticalScaling"
	TypeHorizontalScaling OpsType = "HorizontalScaling"
	TypeStart             OpsType = "Start"
	TypeStop              OpsType = "Stop"
	TypeRestart           OpsType = "Restart"
	TypeVolumeExpansion   OpsType = "VolumeExpansion"
	TypeUpgrade           OpsType = "Upgrade"
	TypeSwitchover        OpsType = "Switchover"
	TypeExpose            OpsType = "Expose"
	TypeReconfiguring     OpsType = "Reconfiguring"
	TypeRebuildInstance   OpsType = "RebuildInstance"
	TypeBackup            OpsType = "Backup"
	TypeRestore           OpsType = "Restore"
	TypeCustom            OpsType = "Custom"
)

// ComponentOps names a component or a sharding.
type ComponentOps struct {
	ComponentName string `json:"componentName"`
}
