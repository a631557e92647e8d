package informer

import (
	"cmp"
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
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

const requestTimeout = 30 * time.Second

// source is the objects of one kind, in one namespace or all, that match a selector.
type source struct {
	kinds.Row
	namespace string
	selector  kinds.Selector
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
	config.UserAgent = cmp.Or(config.UserAgent, rest.DefaultKubernetesUserAgent())
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	custom, err := dynamic.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}

	var sources []source
	for _, kind := range distinct(watched) {
		src := source{Row: kinds.Get(kind), custom: custom}
		if src.Kind == "" {
			return nil, fmt.Errorf("cannot watch %q: it is not a recorded kind", kind)
		}
		if src.BuiltIn() {
			gvk := kind.GroupKind().WithVersion(src.Version)
			if src.builtIn, err = apiutil.RESTClientForGVK(gvk, false, false, config, scheme.Codecs, httpClient); err != nil {
				return nil, err
			}
		}
		selectors := src.Selectors()
		if !slices.ContainsFunc(watched, record.Kind.Delegated) {
			selectors = slices.DeleteFunc(selectors, func(s kinds.Selector) bool { return s.Workers })
		}
		scopes := distinct(namespaces)
		if src.ClusterScoped || len(scopes) == 0 || scopes[0] == metav1.NamespaceAll {
			scopes = []string{metav1.NamespaceAll}
		}
		for _, src.namespace = range scopes {
			for _, src.selector = range selectors {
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
	if s.namespace == metav1.NamespaceAll {
		return s.GVR().GroupResource().String()
	}
	return fmt.Sprintf("%s in namespace %s", s.GVR().GroupResource(), s.namespace)
}

// keeps reports whether o, the record of obj, is one to deliver.
func (s source) keeps(obj runtime.Object, o *record.Object) bool {
	if o == nil || ownOpEvent(obj) {
		return false
	}
	return !s.selector.Workers || o.WorksForTask()
}

func (s source) request(namespace string) *rest.Request {
	return s.builtIn.Get().NamespaceIfScoped(namespace, namespace != "").Resource(s.Resource)
}

func (s source) dynamic(namespace string) dynamic.ResourceInterface {
	return s.custom.Resource(s.GVR()).Namespace(namespace)
}

func (s source) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	opts.LabelSelector, opts.FieldSelector = s.selector.Labels, s.selector.Fields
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
	opts.LabelSelector, opts.FieldSelector, opts.Watch = s.selector.Labels, s.selector.Fields, true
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
		return fmt.Errorf("cannot watch %s: the CRD for %s %s is not installed: %w", s, s.GVR().GroupVersion(), s.Kind.Name(), err)
	}
	return fmt.Errorf("cannot watch %s: %w", s, err)
}
