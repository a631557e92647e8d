// Package apis holds the rules that every reader and writer of the KubeBlocks
// API must agree on: labels, object names, name patterns and quantities. The
// kinds themselves are in the packages beneath it.
package apis

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object paths=./...

// ManagedBy is the value of LabelManagedBy. kbcli selects pods by it, so it
// stays "kubeblocks" whichever engine made them.
const ManagedBy = "kubeblocks"

// Labels, each with what its value is.
const (
	LabelInstance          = "app.kubernetes.io/instance"           // the Cluster's name
	LabelManagedBy         = "app.kubernetes.io/managed-by"         // ManagedBy
	LabelDefinition        = "app.kubernetes.io/component"          // the ComponentDefinition's name
	LabelComponent         = "apps.kubeblocks.io/component-name"    // the component's short name
	LabelSharding          = "apps.kubeblocks.io/sharding-name"     // the sharding's name
	LabelShardTemplate     = "apps.kubeblocks.io/shard-template"    // the shard template's name
	LabelPodName           = "apps.kubeblocks.io/pod-name"          // the pod's name, on it and its claims
	LabelClaimTemplate     = "apps.kubeblocks.io/vct-name"          // the claim template's name
	LabelInstanceTemplate  = "apps.kubeblocks.io/instance-template" // the instance template's name
	LabelServiceVersion    = "apps.kubeblocks.io/service-version"   // the resolved version
	LabelReleasePhase      = "apps.kubeblocks.io/release-phase"     // "stable"
	LabelRole              = "kubeblocks.io/role"                   // the pod's last reported role
	LabelRevision          = "controller-revision-hash"             // a hash of the pod's template
	LabelWorkloadManagedBy = "workloads.kubeblocks.io/managed-by"   // "InstanceSet"
	LabelWorkloadInstance  = "workloads.kubeblocks.io/instance"     // WorkloadName
	LabelClusterDefinition = "clusterdefinition.kubeblocks.io/name" // a Cluster's clusterDef
	LabelOpsType           = "operations.kubeblocks.io/ops-type"    // an op's type
	LabelOpsName           = "operations.kubeblocks.io/ops-name"    // the op that made an object
)

// Annotations.
const (
	// AnnotationRestart, on a component, is a time. Changing it replaces every pod.
	AnnotationRestart = "kubeblocks.io/restart"
	// AnnotationOpsQueue, on a Cluster, is the JSON list of its queued and running ops.
	AnnotationOpsQueue = "kubeblocks.io/ops-request"
	// AnnotationShardAntiAffinity, on a Cluster, lists the shardings in which the pods of a shard must be on different nodes.
	AnnotationShardAntiAffinity = "apps.kubeblocks.io/shard-pod-anti-affinity"
	// AnnotationRestoreFrom, on a Cluster, says in JSON which Backup fills its volumes.
	AnnotationRestoreFrom = "kubeblocks.io/restore-from-backup"
	// AnnotationDependsOn, on an op, is a comma list of ops that must succeed first.
	AnnotationDependsOn = "operations.kubeblocks.io/dependent-on-successful-ops"
	// AnnotationLenientNames, "true" on an op, drops bad instance names instead of failing.
	AnnotationLenientNames = "apps.kubeblocks.io/ignore-strict-horizontal-scale-validation"
	// AnnotationAPIVersion, on a definition or a Cluster, is the API version it was written for.
	AnnotationAPIVersion = "kubeblocks.io/crd-api-version"
	// AnnotationEnv, on a pod, lists the variables whose values come from the Cluster. Their digests are recorded.
	AnnotationEnv = "opslog.io/env"
	// AnnotationKept, on a claim, says why opslog kept it when its member left. opslog
	// deletes such a claim only with its Cluster, and takes the annotation off once the member serves again.
	AnnotationKept = "opslog.io/kept"
	// AnnotationClaimPrefix, on a claim, is the persistentVolumeClaimName that it was named by.
	AnnotationClaimPrefix = "apps.kubeblocks.io/pvc-name-prefix"
	// AnnotationRoleVersion, on a pod, dates the report that its role label came from.
	AnnotationRoleVersion = "apps.kubeblocks.io/last-role-snapshot-version"
	// AnnotationReportNumber and AnnotationReportVersion, on a pod, are the number of
	// the last report of its role that the engine took, and the version of that Event.
	AnnotationReportNumber  = "opslog.io/report-number"
	AnnotationReportVersion = "opslog.io/report-version"
)

// Finalizers.
const (
	FinalizerCluster = "cluster.kubeblocks.io/finalizer"
	FinalizerOps     = "opsrequest.kubeblocks.io/finalizer"
)
