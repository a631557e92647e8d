package record

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is the kind of a Kubernetes object, with its API group.
//
// It is spelt as Kubernetes spells a GroupKind, as in "Job.batch". The kinds that the first
// releases recorded are the exception: they have no group in their names, and each stands for one.
type Kind string

const kubeBlocksDomain = ".kubeblocks.io"

// impliedGroups holds those kinds. Logs contain their names, so it never changes.
var impliedGroups = map[Kind]string{
	KindCluster:             "apps" + kubeBlocksDomain,
	KindComponent:           "apps" + kubeBlocksDomain,
	KindComponentDefinition: "apps" + kubeBlocksDomain,
	KindComponentVersion:    "apps" + kubeBlocksDomain,
	KindClusterDefinition:   "apps" + kubeBlocksDomain,
	KindShardingDefinition:  "apps" + kubeBlocksDomain,
	KindServiceDescriptor:   "apps" + kubeBlocksDomain,
	KindOpsRequest:          "operations" + kubeBlocksDomain,
	KindInstanceSet:         "workloads" + kubeBlocksDomain,
	KindParameter:           "parameters" + kubeBlocksDomain,
	KindBackup:              "dataprotection" + kubeBlocksDomain,
	KindBackupPolicy:        "dataprotection" + kubeBlocksDomain,
	KindStorageClass:        "storage.k8s.io",
	KindRole:                "rbac.authorization.k8s.io",
	KindRoleBinding:         "rbac.authorization.k8s.io",

	KindPod: "", KindClaim: "", KindService: "", KindEvent: "", KindNode: "", KindQuota: "",
	KindSecret: "", KindConfigMap: "", KindServiceAccount: "",
}

// KindFor returns the Kind of a GroupKind.
func KindFor(gk schema.GroupKind) Kind {
	implied := impliedGroups[Kind(gk.Kind)]
	// KubeBlocks has moved kinds between its own groups.
	moved := strings.HasSuffix(implied, kubeBlocksDomain) && strings.HasSuffix(gk.Group, kubeBlocksDomain)
	if gk.Group == implied || moved {
		return Kind(gk.Kind)
	}
	// The dot stays even before the core group's empty name, or a Cluster of that group would pass for ours.
	return Kind(gk.Kind + "." + gk.Group)
}

// KindOf returns the Kind that a manifest or a reference names. Without an apiVersion, the name is all there is to go by.
func KindOf(apiVersion, kind string) Kind {
	if apiVersion == "" {
		return Kind(kind)
	}
	return KindFor(schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind())
}

// GroupKind is the inverse of KindFor.
func (k Kind) GroupKind() schema.GroupKind {
	if group, short := impliedGroups[k]; short {
		return schema.GroupKind{Group: group, Kind: string(k)}
	}
	return schema.ParseGroupKind(string(k))
}

// Name returns the kind without its group, as a manifest has it.
func (k Kind) Name() string { return k.GroupKind().Kind }

// Ref names a Kubernetes object.
type Ref struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String returns Kind/name. It shows the group only of a kind that could be taken for another, such as Velero's Backup.
func (r Ref) String() string {
	name := r.Kind.Name()
	if _, ambiguous := impliedGroups[Kind(name)]; ambiguous {
		name = string(r.Kind)
	}
	return name + "/" + r.Name
}
