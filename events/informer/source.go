package informer

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"
	storagev1client "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

const requestTimeout = 30 * time.Second

// source is the objects of one kind, in one namespace or all, that match a selector.
type source struct {
	kind           record.Kind
	namespace      string
	labels, fields string
	// builtIn speaks protobuf. It is nil for a custom resource.
	builtIn rest.Interface
	custom  dynamic.Interface
}

func newSources(config *rest.Config, watched []record.Kind, namespaces []string) ([]source, error) {
	config = rest.CopyConfig(config)
	// A timeout would cut every watch, and the default of 5 requests a second would slow the start.
	config.Timeout = 0
	if config.QPS == 0 {
		config.QPS = -1
	}
	custom, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	storage, err := storagev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	rbac, err := rbacv1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}

	var sources []source
	for _, kind := range distinct(watched) {
		gvr, namespaced := kinds.Resource(kind)
		if gvr.Empty() {
			return nil, fmt.Errorf("cannot watch %q: it is not a recorded kind", kind)
		}
		src, fields := source{kind: kind, custom: custom}, []string{""}
		switch kind {
		case record.KindPod, record.KindClaim, record.KindService, record.KindSecret, record.KindConfigMap, record.KindServiceAccount:
			src.builtIn, src.labels = core.RESTClient(), apis.LabelManagedBy+"="+apis.ManagedBy
		case record.KindRole, record.KindRoleBinding:
			src.builtIn, src.labels = rbac.RESTClient(), apis.LabelManagedBy+"="+apis.ManagedBy
		case record.KindEvent:
			src.builtIn, fields = core.RESTClient(), []string{"type=Warning", "reason=" + convert.ReasonRoleProbe + ",type!=Warning"}
		case record.KindQuota, record.KindNode:
			src.builtIn = core.RESTClient()
		case record.KindStorageClass:
			src.builtIn = storage.RESTClient()
		}
		scopes := distinct(namespaces)
		if !namespaced || len(scopes) == 0 || scopes[0] == metav1.NamespaceAll {
			scopes = []string{metav1.NamespaceAll}
		}
		for _, src.namespace = range scopes {
			for _, src.fields = range fields {
				sources = append(sources, src)
			}
		}
	}
	return sources, nil
}

func distinct[T ~string](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

func (s source) String() string {
	gvr, _ := kinds.Resource(s.kind)
	if s.namespace == metav1.NamespaceAll {
		return gvr.GroupResource().String()
	}
	return fmt.Sprintf("%s in namespace %s", gvr.GroupResource(), s.namespace)
}

func (s source) request(namespace string) *rest.Request {
	gvr, _ := kinds.Resource(s.kind)
	return s.builtIn.Get().NamespaceIfScoped(namespace, namespace != "").Resource(gvr.Resource)
}

func (s source) dynamic(namespace string) dynamic.ResourceInterface {
	gvr, _ := kinds.Resource(s.kind)
	return s.custom.Resource(gvr).Namespace(namespace)
}

func (s source) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	opts.LabelSelector, opts.FieldSelector = s.labels, s.fields
	// Version 0 allows a list older than the log, which would undo what the log knows.
	if opts.ResourceVersion == "0" {
		opts.ResourceVersion, opts.ResourceVersionMatch = "", ""
	}
	if s.builtIn == nil {
		return s.dynamic(s.namespace).List(ctx, opts)
	}
	return s.request(s.namespace).VersionedParams(&opts, metav1.ParameterCodec).Do(ctx).Get()
}

func (s source) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.LabelSelector, opts.FieldSelector, opts.Watch = s.labels, s.fields, true
	if s.builtIn == nil {
		return s.dynamic(s.namespace).Watch(ctx, opts)
	}
	return s.request(s.namespace).VersionedParams(&opts, metav1.ParameterCodec).Watch(ctx)
}

func (s source) get(ctx context.Context, ref record.Ref) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if s.builtIn == nil {
		return s.dynamic(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	}
	return s.request(ref.Namespace).Name(ref.Name).Do(ctx).Get()
}

// check tries a list and a watch once, since an informer would retry for ever.
func (s source) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := s.list(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return s.explain(err)
	}
	listed, err := meta.ListAccessor(list)
	if err != nil {
		return s.explain(err)
	}
	w, err := s.watch(ctx, metav1.ListOptions{ResourceVersion: listed.GetResourceVersion()})
	if err != nil {
		return s.explain(err)
	}
	w.Stop()
	return nil
}

func (s source) explain(err error) error {
	if apierrors.IsNotFound(err) {
		gvr, _ := kinds.Resource(s.kind)
		return fmt.Errorf("cannot watch %s: the CRD for %s %s is not installed: %w", s, gvr.GroupVersion(), s.kind, err)
	}
	return fmt.Errorf("cannot watch %s: %w", s, err)
}
