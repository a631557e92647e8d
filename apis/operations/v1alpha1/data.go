package v1alpha1

import corev1 "k8s.io/api/core/v1"

// RebuildInstance replaces broken members of a component.
type RebuildInstance struct {
	ComponentName          string          `json:"componentName"`
	Instances              []RebuildTarget `json:"instances"`
	InPlace                bool            `json:"inPlace"`
	BackupName             string          `json:"backupName,omitempty"`
	SourceBackupTargetName string          `json:"sourceBackupTargetName,omitempty"`
	RestoreEnv             []corev1.EnvVar `json:"restoreEnv,omitempty"`
}

// RebuildTarget is a pod to rebuild, and where to.
type RebuildTarget struct {
	Name           string `json:"name"`
	TargetNodeName string `json:"targetNodeName,omitempty"`
}

// Backup asks for a backup of the Cluster.
type Backup struct {
	BackupName       string `json:"backupName,omitempty"`
	BackupPolicyName string `json:"backupPolicyName,omitempty"`
	BackupMethod     string `json:"backupMethod,omitempty"`
	// +kubebuilder:default=Delete
	// +kubebuilder:validation:Enum=Delete;Retain
	DeletionPolicy   string `json:"deletionPolicy,omitempty"`
	RetentionPeriod  string `json:"retentionPeriod,omitempty"`
	ParentBackupName string `json:"parentBackupName,omitempty"`
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Parameters []NamedValue `json:"parameters,omitempty"`
}

// Restore asks for a new Cluster made from a backup.
type Restore struct {
	BackupName         string          `json:"backupName"`
	BackupNamespace    string          `json:"backupNamespace,omitempty"`
	RestorePointInTime string          `json:"restorePointInTime,omitempty"`
	Env                []corev1.EnvVar `json:"env,omitempty"`
	// +kubebuilder:default=Parallel
	// +kubebuilder:validation:Enum=Serial;Parallel
	VolumeRestorePolicy               string `json:"volumeRestorePolicy,omitempty"`
	DeferPostReadyUntilClusterRunning bool   `json:"deferPostReadyUntilClusterRunning,omitempty"`
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	Parameters []NamedValue `json:"parameters,omitempty"`
}

// NamedValue is a parameter of a backup or a restore.
type NamedValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}
