package v1alpha1

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// VerticalScaling replaces the resources of a component or of its instance templates.
type VerticalScaling struct {
	ComponentName               string `json:"componentName"`
	corev1.ResourceRequirements `json:",inline"`
	// +listType=map
	// +listMapKey=name
	Instances []InstanceResources `json:"instances,omitempty"`
}

// InstanceResources is the resources of one instance template.
type InstanceResources struct {
	Name                        string `json:"name"`
	corev1.ResourceRequirements `json:",inline"`
}

// HorizontalScaling changes which pods a component has, or the number of shards.
type HorizontalScaling struct {
	ComponentName string `json:"componentName"`
	// Shards excludes ScaleOut and ScaleIn.
	Shards   *int32    `json:"shards,omitempty"`
	ScaleOut *ScaleOut `json:"scaleOut,omitempty"`
	ScaleIn  *ScaleIn  `json:"scaleIn,omitempty"`
}

// ScaleOut adds pods.
type ScaleOut struct {
	// ReplicaChanges is a difference, not a target. If nil, it follows from the other fields.
	// +kubebuilder:validation:Minimum=0
	ReplicaChanges *int32 `json:"replicaChanges,omitempty"`
	// +listType=map
	// +listMapKey=name
	Instances []InstanceReplicas `json:"instances,omitempty"`
	// +listType=map
	// +listMapKey=name
	NewInstances             []appsv1.InstanceTemplate `json:"newInstances,omitempty"`
	OfflineInstancesToOnline []string                  `json:"offlineInstancesToOnline,omitempty"`
	FromBackup               *runtime.RawExtension     `json:"fromBackup,omitempty"`
}

// FromBackup names the Backup that fills the volumes of new members.
// +kubebuilder:object:generate=false
type FromBackup struct {
	Name string `json:"name"`
	// Namespace is the op's if it is empty.
	Namespace          string          `json:"namespace,omitempty"`
	RestoreEnv         []corev1.EnvVar `json:"restoreEnv,omitempty"`
	RestorePointInTime string          `json:"restorePointInTime,omitempty"`
}

// Backup reads FromBackup. It returns nil if there is none, or if s is nil.
func (s *ScaleOut) Backup() (*FromBackup, error) {
	if s == nil || s.FromBackup == nil {
		return nil, nil
	}
	var from FromBackup
	var fields map[string]any
	if err := json.Unmarshal(s.FromBackup.Raw, &fields); err != nil {
		return nil, err
	}
	// This refuses unknown fields, and known ones in another letter case.
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(fields, &from, true); err != nil {
		return nil, err
	}
	return &from, nil
}

// ScaleIn removes pods.
type ScaleIn struct {
	// ReplicaChanges is a difference, not a target. If nil, it follows from the other fields.
	// +kubebuilder:validation:Minimum=0
	ReplicaChanges *int32 `json:"replicaChanges,omitempty"`
	// +listType=map
	// +listMapKey=name
	Instances                []InstanceReplicas `json:"instances,omitempty"`
	OnlineInstancesToOffline []string           `json:"onlineInstancesToOffline,omitempty"`
}

// InstanceReplicas is the change in one instance template's replicas.
type InstanceReplicas struct {
	Name string `json:"name"`
	// +kubebuilder:validation:Minimum=0
	ReplicaChanges int32 `json:"replicaChanges"`
}

// VolumeExpansion grows a component's claims.
type VolumeExpansion struct {
	ComponentName string `json:"componentName"`
	// +listType=map
	// +listMapKey=name
	VolumeClaimTemplates []VolumeSize `json:"volumeClaimTemplates"`
}

// VolumeSize is the size of one claim template.
type VolumeSize struct {
	Name    string            `json:"name"`
	Storage resource.Quantity `json:"storage"`
}
