// Package kinds says where the API server serves each kind that opslog watches.
// It is not a supported API.
package kinds

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/opslog/opslog/events/record"
)

var (
	appsAPI       = schema.GroupVersion{Group: "apps.kubeblocks.io", Version: "v1"}
	opsAPI        = schema.GroupVersion{Group: "operations.kubeblocks.io", Version: "v1alpha1"}
	workloadsAPI  = schema.GroupVersion{Group: "workloads.kubeblocks.io", Version: "v1"}
	parametersAPI = schema.GroupVersion{Group: "parameters.kubeblocks.io", Version: "v1alpha1"}
	protectionAPI = schema.GroupVersion{Group: "dataprotection.kubeblocks.io", Version: "v1alpha1"}
)

var resources = map[record.Kind]struct {
	gvr        schema.GroupVersionResource
	namespaced bool
}{
	record.KindCluster:             {appsAPI.WithResource("clusters"), true},
	record.KindOpsRequest:          {opsAPI.WithResource("opsrequests"), true},
	record.KindComponentDefinition: {appsAPI.WithResource("componentdefinitions"), false},
	record.KindComponentVersion:    {appsAPI.WithResource("componentversions"), false},
	record.KindClusterDefinition:   {appsAPI.WithResource("clusterdefinitions"), false},
	record.KindShardingDefinition:  {appsAPI.WithResource("shardingdefinitions"), false},
	record.KindServiceDescriptor:   {appsAPI.WithResource("servicedescriptors"), true},
	record.KindComponent:           {appsAPI.WithResource("components"), true},
	record.KindInstanceSet:         {workloadsAPI.WithResource("instancesets"), true},
	record.KindParameter:           {parametersAPI.WithResource("parameters"), true},
	record.KindBackup:              {protectionAPI.WithResource("backups"), true},
	record.KindBackupPolicy:        {protectionAPI.WithResource("backuppolicies"), true},
	record.KindPod:                 {corev1.SchemeGroupVersion.WithResource("pods"), true},
	record.KindClaim:               {corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), true},
	record.KindService:             {corev1.SchemeGroupVersion.WithResource("services"), true},
	record.KindEvent:               {corev1.SchemeGroupVersion.WithResource("events"), true},
	record.KindNode:                {corev1.SchemeGroupVersion.WithResource("nodes"), false},
	record.KindQuota:               {corev1.SchemeGroupVersion.WithResource("resourcequotas"), true},
	record.KindSecret:              {corev1.SchemeGroupVersion.WithResource("secrets"), true},
	record.KindConfigMap:           {corev1.SchemeGroupVersion.WithResource("configmaps"), true},
	record.KindServiceAccount:      {corev1.SchemeGroupVersion.WithResource("serviceaccounts"), true},
	record.KindRole:                {rbacv1.SchemeGroupVersion.WithResource("roles"), true},
	record.KindRoleBinding:         {rbacv1.SchemeGroupVersion.WithResource("rolebindings"), true},
	record.KindStorageClass:        {storagev1.SchemeGroupVersion.WithResource("storageclasses"), false},
}

// Resource returns where the API server serves a kind. The result is empty for
// a kind that is not recorded.
func Resource(kind record.Kind) (gvr schema.GroupVersionResource, namespaced bool) {
	return resources[kind].gvr, resources[kind].namespaced
}

// Named returns the recorded kind of that name in any letter case, or else the name as it is.
func Named(name string) record.Kind {
	for kind := range resources {
		if strings.EqualFold(string(kind), name) {
			return kind
		}
	}
	return record.Kind(name)
}

// NewTyped returns an empty object of a kind that is built into Kubernetes, or nil.
func NewTyped(kind record.Kind) runtime.Object {
	switch kind {
	case record.KindPod:
		return &corev1.Pod{}
	case record.KindClaim:
		return &corev1.PersistentVolumeClaim{}
	case record.KindService:
		return &corev1.Service{}
	case record.KindEvent:
		return &corev1.Event{}
	case record.KindNode:
		return &corev1.Node{}
	case record.KindQuota:
		return &corev1.ResourceQuota{}
	case record.KindStorageClass:
		return &storagev1.StorageClass{}
	case record.KindSecret:
		return &corev1.Secret{}
	case record.KindConfigMap:
		return &corev1.ConfigMap{}
	case record.KindServiceAccount:
		return &corev1.ServiceAccount{}
	case record.KindRole:
		return &rbacv1.Role{}
	case record.KindRoleBinding:
		return &rbacv1.RoleBinding{}
	}
	return nil
}

// All returns every watched kind.
func All() []record.Kind { return slices.Sorted(maps.Keys(resources)) }
