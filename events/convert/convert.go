// Package convert turns a Kubernetes object into what the log holds of it.
//
// The log is for ever, so this is where secrets stop: a Vault puts keyed
// digests in their place, and holds the values in memory only. Nothing here
// does I/O or reads a clock, and no argument is changed.
//
// It is not a supported API.
package convert

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// Object projects a typed object of a built-in kind, or an unstructured one of
// any recorded kind. It returns nil for an Event that is neither a Warning nor
// a report of a role.
func (cv *Converter) Object(obj runtime.Object) (*record.Object, error) {
	o, err := cv.object(obj)
	if o != nil {
		cv.scrubHeader(o)
	}
	return o, err
}

func (cv *Converter) object(obj runtime.Object) (*record.Object, error) {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return cv.pod(obj), nil
	case *corev1.PersistentVolumeClaim:
		return cv.claim(obj), nil
	case *corev1.Service:
		return service(obj), nil
	case *corev1.Event:
		return cv.event(obj), nil
	case *corev1.Node:
		return node(obj), nil
	case *corev1.ResourceQuota:
		return quota(obj), nil
	case *storagev1.StorageClass:
		return storageClass(obj), nil
	case *corev1.Secret:
		return cv.secret(obj), nil
	case *corev1.ConfigMap:
		return summaryHeader(record.KindConfigMap, obj), nil
	case *corev1.ServiceAccount:
		return summaryHeader(record.KindServiceAccount, obj), nil
	case *rbacv1.Role:
		return summaryHeader(record.KindRole, obj), nil
	case *rbacv1.RoleBinding:
		return summaryHeader(record.KindRoleBinding, obj), nil
	case *unstructured.Unstructured:
		return cv.content(record.Kind(obj.GetKind()), obj)
	}
	return nil, fmt.Errorf("project a %T: it is not a recorded kind", obj)
}

func (cv *Converter) content(kind record.Kind, u *unstructured.Unstructured) (*record.Object, error) {
	gvr, _ := kinds.Resource(kind)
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
		return cv.delegated(kind, u)
	}
	typed := kinds.NewTyped(kind)
	if typed == nil {
		return cv.full(kind, u)
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed); err != nil {
		return nil, fmt.Errorf("project %s/%s: %w", kind, u.GetName(), err)
	}
	return cv.object(typed)
}

func inDomain(name, domain string) bool {
	return name == domain || strings.HasSuffix(name, "."+domain)
}
