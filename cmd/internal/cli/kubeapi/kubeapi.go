// Package kubeapi makes controller-runtime's client for the kinds that opslog records.
package kubeapi

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// New returns a client that finds resources in the table of kinds, and so needs no discovery.
func New(config *rest.Config, fieldManager string) (client.WithWatch, error) {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	utilruntime.Must(new(runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, opsv1.AddToScheme)).AddToScheme(scheme))
	for _, row := range kinds.All() {
		scope := meta.RESTScopeNamespace
		if row.ClusterScoped {
			scope = meta.RESTScopeRoot
		}
		mapper.AddSpecific(Object(row.Kind).GroupVersionKind(), row.GVR(), row.GVR(), scope)
	}
	// The default would pass the server's warnings to controller-runtime's logger, which a verb does not set.
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = rest.WarningLogger{}
	return client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper, FieldOwner: fieldManager, Log: klog.Background()})
}

// Object returns an empty object of a kind. Unlike a typed one, it keeps the fields that we do not model.
func Object(kind record.Kind) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind.GroupKind().WithVersion(kinds.Get(kind).Version))
	return u
}

// List returns an empty list of such objects.
func List(kind record.Kind) *unstructured.UnstructuredList {
	return &unstructured.UnstructuredList{Object: Object(kind).Object}
}
