package record

import corev1 "k8s.io/api/core/v1"

// AnnotationOp holds the UID of the op that made an object, or that reserved a volume for a member.
const AnnotationOp = "opslog.io/op"

// AnnotationNodeOnce, on an InstanceSet, maps pods to the nodes that they are next made on, in JSON. KubeBlocks clears each entry.
const AnnotationNodeOnce = "workloads.kubeblocks.io/node-selector-once"

// BackupMethod is how a Backup was taken.
type BackupMethod struct {
	ActionSet string `json:"actionSet,omitempty"`
	// Snapshot says that it is made of volume snapshots.
	Snapshot bool `json:"snapshot,omitempty"`
	// Volumes and Mounts both name volumes that it holds.
	Volumes []string             `json:"volumes,omitempty"`
	Mounts  []corev1.VolumeMount `json:"mounts,omitempty"`
}

// BackupTarget is a component or a shard that a Backup was taken of.
type BackupTarget struct {
	Name string `json:"name,omitempty"`
	// EachPod says that the Backup holds a copy for each pod, and not one for all.
	EachPod bool `json:"eachPod,omitempty"`
	// Account names a Secret and its keys, and holds none of their values.
	Account map[string]string `json:"account,omitempty"`
}

// ActionSet is the summary of an ActionSet: the stages in which it restores a backup.
type ActionSet struct {
	// PrepareData fills volumes before a pod starts on them, and PostReady loads data into one that runs.
	PrepareData bool `json:"prepareData,omitempty"`
	PostReady   bool `json:"postReady,omitempty"`
}
