// Package project turns a Kubernetes object into what the log holds of it.
//
// The log is for ever, so this is where secrets stop: a Vault puts keyed
// digests in their place, and holds the values in memory only. Nothing here
// does I/O or reads a clock, and no argument is changed.
//
// It is not a supported API.
package project

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

// KindNamed returns the recorded kind of that name in any letter case, or else the name as it is.
func KindNamed(name string) record.Kind {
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

// Object projects a typed object of a built-in kind, or an unstructured one of
// any recorded kind. It returns nil for an Event that is neither a Warning nor
// a report of a role.
func (v *Vault) Object(obj runtime.Object) (*record.Object, error) {
	o, err := v.object(obj)
	if o != nil {
		v.scrubHeader(o)
	}
	return o, err
}

func (v *Vault) object(obj runtime.Object) (*record.Object, error) {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return v.pod(obj), nil
	case *corev1.PersistentVolumeClaim:
		return v.claim(obj), nil
	case *corev1.Service:
		return service(obj), nil
	case *corev1.Event:
		return v.event(obj), nil
	case *corev1.Node:
		return node(obj), nil
	case *corev1.ResourceQuota:
		return quota(obj), nil
	case *storagev1.StorageClass:
		return storageClass(obj), nil
	case *corev1.Secret:
		return v.secret(obj), nil
	case *corev1.ConfigMap:
		return slimHeader(record.KindConfigMap, obj), nil
	case *corev1.ServiceAccount:
		return slimHeader(record.KindServiceAccount, obj), nil
	case *rbacv1.Role:
		return slimHeader(record.KindRole, obj), nil
	case *rbacv1.RoleBinding:
		return slimHeader(record.KindRoleBinding, obj), nil
	case *unstructured.Unstructured:
		return v.content(record.Kind(obj.GetKind()), obj)
	}
	return nil, fmt.Errorf("project a %T: it is not a recorded kind", obj)
}

func (v *Vault) content(kind record.Kind, u *unstructured.Unstructured) (*record.Object, error) {
	gvr, _ := Resource(kind)
	switch group := u.GroupVersionKind().Group; {
	case gvr.Empty():
		return nil, fmt.Errorf("project a %q: it is not a recorded kind", kind)
	// Other operators have a Cluster too. KubeBlocks has moved kinds between its own groups.
	case u.GetAPIVersion() != "" && group != gvr.Group && (!inDomain(group, kubeblocksDomain) || !inDomain(gvr.Group, kubeblocksDomain)):
		return nil, fmt.Errorf("project a %s of %q: only that of %s is recorded", kind, u.GetAPIVersion(), gvr.GroupVersion())
	case u.GetName() == "" && u.GetGenerateName() == "":
		return nil, fmt.Errorf("project a %s: it has no name", kind)
	case kind == record.KindComponent || kind == record.KindInstanceSet:
		return workload(kind, u)
	case kind.Delegated():
		return v.delegated(kind, u)
	}
	typed := NewTyped(kind)
	if typed == nil {
		return v.whole(kind, u)
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed); err != nil {
		return nil, fmt.Errorf("project %s/%s: %w", kind, u.GetName(), err)
	}
	return v.object(typed)
}

func inDomain(name, domain string) bool {
	return name == domain || strings.HasSuffix(name, "."+domain)
}
