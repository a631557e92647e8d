package kinds

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/convert/summary"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

const (
	vaguer           = "explanations are vaguer"
	noMemberRestored = "no member is rebuilt or added from a backup"
)

// NoOpsRollout is what is lost without any of the permissions that those need.
const NoOpsRollout = "no OpsRollout runs"

// The access that several rows share.
var (
	watchToExplain     = watch(observe).optional(vaguer)
	manageInStandalone = allow(standalone, "create", "patch", "delete")
	writeVerdict       = allow(standalone, "patch").on("status").optional("definitions get no status")
	// Standalone mode refuses to start if it finds one of KubeBlocks' workloads.
	lookForKubeBlocks = allow(standalone, "get", "list", "watch")
)

// table has a row for each watched kind. After a change, run make generate for the chart's permissions.
var table = []Row{
	{
		Kind: record.KindCluster, Version: "v1", Resource: "clusters",
		Conversion: fullManifest, View: ByLabel,
		Access: []Access{
			watch(everyMode),
			allow(writing, "patch"),
			allow(operate, "create").optional("no Restore op runs"),
			allow(standalone, "patch").on("status"),
		},
		Finalizer: apis.FinalizerCluster, FinalizedIn: standalone,
	},
	{
		Kind: record.KindOpsRequest, Version: "v1alpha1", Resource: "opsrequests",
		Conversion: fullManifest, View: OwnTable,
		Access: []Access{
			watch(everyMode), allow(writing, "patch", "delete"), allow(writing, "patch").on("status"),
			allow(writing, "create").optional(NoOpsRollout),
		},
		Finalizer: apis.FinalizerOps, FinalizedIn: writing,
	},
	{
		Kind: record.KindOpsRollout, Version: "v1", Resource: "opsrollouts",
		Conversion: fullManifest, View: OwnView,
		Access: []Access{
			watch(observe).optional("an OpsRollout is not recorded"),
			watch(writing).optional(NoOpsRollout),
			allow(writing, "patch").on("status").optional(NoOpsRollout),
		},
	},
	{
		Kind: record.KindPod, Version: "v1", Resource: "pods", Labels: managed,
		Workers: []Selector{
			// The pod of a Custom op's Job has no label but its Job's. Finished ones pile up, and explain nothing.
			workers("status.phase!=Succeeded", unmanaged, labelJob),
			workers("", unmanaged, "!"+labelJob, apis.LabelOpsName),
			workers("", unmanaged, "!"+labelJob, "!"+apis.LabelOpsName, summary.LabelBackup),
		},
		Conversion: summarized(summary.Pod), View: ByLabel,
		Access: []Access{
			watch(everyMode), manageInStandalone, allow(standalone, "patch").on("resize"),
			allow(operate, "delete").optional("no member is rebuilt in place, and neither a control nor a failed member stops a roll"),
			allow(operate, "create").optional("a Custom op cannot run a Pod or an exec action"),
		},
	},
	{
		Kind: record.KindComponentDefinition, Version: "v1", Resource: "componentdefinitions", ClusterScoped: true,
		Conversion: fullManifest, View: ByClusterReference,
		Access: []Access{watchToExplain, watch(writing), writeVerdict},
	},
	{
		Kind: record.KindComponentVersion, Version: "v1", Resource: "componentversions", ClusterScoped: true,
		Conversion: fullManifest, View: ByClusterReference,
		Access: []Access{watchToExplain, watch(writing), writeVerdict},
	},
	{
		Kind: record.KindClusterDefinition, Version: "v1", Resource: "clusterdefinitions", ClusterScoped: true,
		Conversion: fullManifest, View: ByClusterReference,
		Access: []Access{watchToExplain, watch(writing), writeVerdict},
	},
	{
		Kind: record.KindShardingDefinition, Version: "v1", Resource: "shardingdefinitions", ClusterScoped: true,
		Conversion: fullManifest, View: ByClusterReference,
		Access: []Access{watchToExplain, watch(writing), writeVerdict},
	},
	{
		Kind: record.KindConfigRenderer, Version: "v1alpha1", Resource: "paramconfigrenderers", ClusterScoped: true,
		Conversion: summarized(summary.ConfigRenderer), View: ByClusterReference,
		Access: []Access{watch(standalone).optional("a definition with externalManaged configs gets no pods")},
	},
	{
		Kind: record.KindParametersDefinition, Version: "v1alpha1", Resource: "parametersdefinitions", ClusterScoped: true,
		Conversion: summarized(summary.ParametersDefinition), View: ByClusterReference,
		Access: []Access{watch(standalone).optional("no Reconfiguring op runs")},
	},
	{
		Kind: record.KindServiceDescriptor, Version: "v1", Resource: "servicedescriptors",
		Conversion: fullManifest, View: ByClusterReference,
		Access: []Access{watchToExplain, watch(writing)},
	},
	{
		Kind: record.KindClaim, Version: "v1", Resource: "persistentvolumeclaims", Labels: managed,
		Conversion: summarized(summary.Claim), View: ByLabel,
		Access: []Access{
			watchToExplain, watch(writing), manageInStandalone,
			allow(operate, "delete").optional("no member is rebuilt in place, or added from a backup"),
		},
	},
	{
		Kind: record.KindService, Version: "v1", Resource: "services", Labels: managed,
		Conversion: summarized(summary.Service), View: ByLabel,
		Access: []Access{watchToExplain, watch(writing), manageInStandalone},
	},
	{
		Kind: record.KindEvent, Version: "v1", Resource: "events",
		Fields: []string{
			"type=Warning",
			"type!=Warning,reason=" + apis.ReasonRoleProbe,
			"type!=Warning,reason=" + apis.ReasonAgentReport,
			"type!=Warning,reason!=" + apis.ReasonRoleProbe + ",reason!=" + apis.ReasonAgentReport +
				",involvedObject.kind=" + string(record.KindClaim),
		},
		Conversion: summarized(summary.Event), View: OwnTable,
		Access: []Access{watchToExplain, watch(writing), allow(writing, "create")},
	},
	{
		Kind: record.KindStorageClass, Version: "v1", Resource: "storageclasses", ClusterScoped: true,
		Conversion: summarized(summary.StorageClass), View: ByScope,
		Access: []Access{watch(everyMode).optional(vaguer)},
	},
	{
		Kind: record.KindQuota, Version: "v1", Resource: "resourcequotas",
		Conversion: summarized(summary.Quota), View: ByScope,
		Access: []Access{watch(everyMode).optional(vaguer)},
	},
	{
		Kind: record.KindLimitRange, Version: "v1", Resource: "limitranges",
		Conversion: summarized(summary.LimitRange), View: ByNamespace,
		Access: []Access{watch(standalone).optional("a LimitRange with a minimum or a ratio refuses the pods")},
	},
	{
		// Users' budgets are watched too, since a pod that two budgets select cannot be evicted.
		Kind: record.KindBudget, Version: "v1", Resource: "poddisruptionbudgets",
		Conversion: summarized(summary.Budget), View: ByNamespace,
		Access: []Access{watch(standalone, "create", "patch", "delete").optional("a drain can take a database's quorum")},
	},
	{
		Kind: record.KindNode, Version: "v1", Resource: "nodes", ClusterScoped: true,
		Conversion: summarized(summary.Node), View: ByPodReference,
		Access: []Access{watch(everyMode).optional("a plan cannot tell that a pod fits no node, nor why that a node is down")},
	},
	{
		Kind: record.KindVolume, Version: "v1", Resource: "persistentvolumes", ClusterScoped: true,
		Conversion: summarized(summary.Volume), View: ByPodReference,
		Access: []Access{
			watch(everyMode).optional("why cannot name the zone or the node that a volume is in"),
			allow(operate, "patch").optional("no member is rebuilt from a backup of its volumes"),
		},
	},
	{
		Kind: record.KindComponent, Version: "v1", Resource: "components",
		Conversion: summarized(summary.Workload), View: ByLabel,
		Access: []Access{watchToExplain, watch(operate), lookForKubeBlocks},
	},
	{
		Kind: record.KindInstanceSet, Version: "v1", Resource: "instancesets",
		Conversion: summarized(summary.Workload), View: ByLabel,
		Access: []Access{
			watchToExplain, watch(operate), lookForKubeBlocks,
			allow(operate, "patch").optional("no member is rebuilt on a named node"),
		},
	},
	{
		Kind: record.KindParameter, Version: "v1alpha1", Resource: "parameters",
		Conversion: summarized(summary.Parameter), HasSecrets: true, View: ByOpReference,
		Access: []Access{watchToExplain, watch(operate, "create").optional("no Reconfiguring op runs")},
	},
	{
		Kind: record.KindBackup, Version: "v1alpha1", Resource: "backups",
		Conversion: summarized(summary.Backup), HasSecrets: true, View: ByOpReference,
		Access: []Access{watchToExplain, watch(operate, "create").optional("no Backup or Restore op runs")},
	},
	{
		Kind: record.KindRestore, Version: "v1alpha1", Resource: "restores",
		Conversion: summarized(summary.Restore), HasSecrets: true, View: ByOpReference,
		Access: []Access{
			watch(besideKubeBlocks).optional("why cannot tell that a restore fails"),
			allow(operate, "create", "delete").optional(noMemberRestored),
		},
	},
	{
		Kind: record.KindActionSet, Version: "v1alpha1", Resource: "actionsets", ClusterScoped: true,
		Conversion: summarized(summary.ActionSet), View: ByOpReference,
		Access: []Access{watch(operate).optional(noMemberRestored)},
	},
	{
		Kind: record.KindJob, Version: "v1", Resource: "jobs",
		Workers: []Selector{
			workers("", managedByKubeBlocks),
			// A Backup hands its own labels down, and those may name Helm.
			workers("", notManagedByKubeBlocks, summary.LabelBackup),
		},
		Conversion: summarized(summary.Job), View: ByOpReference,
		Access: []Access{
			watch(observe).optional("why cannot tell that a Job's pod is refused"),
			watch(writing).optional("no Custom op runs, and why cannot tell that a Job's pod is refused"),
			allow(writing, "create", "delete").optional("a Custom op cannot run a Job"),
		},
	},
	{
		Kind: record.KindOpsDefinition, Version: "v1alpha1", Resource: "opsdefinitions", ClusterScoped: true,
		Conversion: fullManifest, View: ByOpReference,
		Access: []Access{watch(observe).optional("a Custom op has no plan"), watch(writing).optional("no Custom op runs")},
	},
	{
		Kind: record.KindBackupPolicy, Version: "v1alpha1", Resource: "backuppolicies",
		Conversion: summarized(summary.BackupPolicy), View: ByOpReference,
		Access: []Access{watch(operate).optional("no Backup op runs")},
	},
	{
		Kind: record.KindSecret, Version: "v1", Resource: "secrets", Labels: managed,
		Conversion: summarized(summary.Secret), HasSecrets: true, View: ByLabel,
		Access: []Access{watch(standalone), manageInStandalone},
	},
	{
		Kind: record.KindConfigMap, Version: "v1", Resource: "configmaps", Labels: managed,
		Conversion: metadataOnly[*corev1.ConfigMap](), View: ByLabel,
		Access: []Access{watch(standalone), manageInStandalone, allow(operate, "get").optional("most Switchover ops fail")},
	},
	{
		Kind: record.KindServiceAccount, Version: "v1", Resource: "serviceaccounts", Labels: managed,
		Conversion: metadataOnly[*corev1.ServiceAccount](), View: ByLabel,
		Access: []Access{watch(standalone), manageInStandalone},
	},
	{
		Kind: record.KindRole, Version: "v1", Resource: "roles", Labels: managed,
		Conversion: metadataOnly[*rbacv1.Role](), View: ByLabel,
		Access: []Access{watch(standalone), manageInStandalone},
	},
	{
		Kind: record.KindRoleBinding, Version: "v1", Resource: "rolebindings", Labels: managed,
		Conversion: metadataOnly[*rbacv1.RoleBinding](), View: ByLabel,
		Access: []Access{watch(standalone), manageInStandalone},
	},
}

// Label selectors.
const (
	// managed selects what KubeBlocks, or an engine in its place, has made.
	managed   = apis.LabelManagedBy + "=" + apis.ManagedBy
	unmanaged = apis.LabelManagedBy + "!=" + apis.ManagedBy

	// These take in KubeBlocks' data protection controller.
	managers               = "(" + apis.ManagedBy + ",kubeblocks-dataprotection)"
	managedByKubeBlocks    = apis.LabelManagedBy + " in " + managers
	notManagedByKubeBlocks = apis.LabelManagedBy + " notin " + managers

	labelJob = "job-name"
)

func workers(fields string, labels ...string) Selector {
	return Selector{Labels: strings.Join(labels, ","), Fields: fields, Workers: true}
}

var fullManifest = Conversion{Full: true}

// summarized takes the kind's Go type from the function: *unstructured.Unstructured, or one of k8s.io/api.
func summarized[T runtime.Object](summarize func(*redact.Redactor, T, *record.Object) error) Conversion {
	c := Conversion{Summarize: func(r *redact.Redactor, obj runtime.Object, o *record.Object) error { return summarize(r, obj.(T), o) }}
	if t := reflect.TypeFor[T](); t != reflect.TypeFor[*unstructured.Unstructured]() {
		c.builtIn = t
	}
	return c
}

func metadataOnly[T runtime.Object]() Conversion {
	return summarized(func(*redact.Redactor, T, *record.Object) error { return nil })
}

var (
	observe          = []record.Mode{record.ModeObserve}
	operate          = []record.Mode{record.ModeOperate}
	standalone       = []record.Mode{record.ModeStandalone}
	writing          = slices.Concat(operate, standalone)
	besideKubeBlocks = slices.Concat(observe, operate)
	everyMode        = slices.Concat(observe, writing)
)

// watch may be given more verbs than those that watching takes.
func watch(modes []record.Mode, more ...string) Access {
	return Access{Modes: modes, Watch: true, Verbs: slices.Concat(more, []string{"get", "list", "watch"})}
}

func allow(modes []record.Mode, verbs ...string) Access { return Access{Modes: modes, Verbs: verbs} }

func (a Access) on(subresource string) Access {
	a.Subresource = subresource
	return a
}

func (a Access) optional(without string) Access {
	a.Without = without
	return a
}
