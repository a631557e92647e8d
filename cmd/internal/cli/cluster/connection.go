package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/cmd/internal/kube/kubelease"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// defaultRequestTimeout keeps a silent server from hanging a command for ever.
const defaultRequestTimeout = 30 * time.Second

// A kind is a resource whose objects decode into T.
type kind[T any] struct {
	resource      schema.GroupVersionResource
	clusterScoped bool
}

func kindOf[T any](k record.Kind) kind[T] {
	row := kinds.Get(k)
	return kind[T]{row.GVR(), row.ClusterScoped}
}

func untyped(k record.Kind) kind[any] { return kindOf[any](k) }

var (
	clusterKind    = kindOf[appsv1.Cluster](record.KindCluster)
	definitionKind = kindOf[appsv1.ComponentDefinition](record.KindComponentDefinition)
	opsKind        = kindOf[opsv1.OpsRequest](record.KindOpsRequest)
	podKind        = kindOf[corev1.Pod](record.KindPod)
	serviceKind    = kindOf[corev1.Service](record.KindService)
	eventKind      = kindOf[corev1.Event](record.KindEvent)
	nodeKind       = kindOf[corev1.Node](record.KindNode)
)

// A connection is one command's access to one namespace, or to all if that is empty.
type connection struct {
	api       dynamic.Interface
	leases    kubelease.Client
	host      string
	namespace string
	// hub is set if the connection goes through one.
	hub *client.Client
}

func connect(kube *genericclioptions.ConfigFlags) (*connection, error) {
	config, err := kubeconfig.Load(kube)
	if err != nil {
		return nil, err
	}
	namespace, _, err := kube.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	config.Timeout = cmp.Or(config.Timeout, defaultRequestTimeout)
	config.QPS = -1 // The server's own fairness is limit enough for a few reads.
	api, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	leases, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return &connection{api: api, leases: leases, host: config.Host, namespace: namespace}, nil
}

func (k kind[T]) in(c *connection) dynamic.ResourceInterface {
	if k.clusterScoped {
		return c.api.Resource(k.resource)
	}
	return c.api.Resource(k.resource).Namespace(c.namespace)
}

func (k kind[T]) get(ctx context.Context, c *connection, name string) (*T, error) {
	raw, err := k.in(c).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, k.explain(c, err)
	}
	return k.decode(raw)
}

// An item is a listed object, decoded and also as stored, with the fields that we do not model.
type item[T any] struct {
	object *T
	raw    *unstructured.Unstructured
}

func (k kind[T]) list(ctx context.Context, c *connection, options metav1.ListOptions) ([]item[T], error) {
	list, err := k.in(c).List(ctx, options)
	if err != nil {
		return nil, k.explain(c, err)
	}
	items := make([]item[T], len(list.Items))
	for i := range list.Items {
		items[i].raw = &list.Items[i]
		if items[i].object, err = k.decode(items[i].raw); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (k kind[T]) decode(raw *unstructured.Unstructured) (*T, error) {
	data, err := raw.MarshalJSON()
	if err != nil {
		return nil, err
	}
	object := new(T)
	if err := json.Unmarshal(data, object); err != nil {
		return nil, fmt.Errorf("cannot read %s %q: %w", raw.GetKind(), raw.GetName(), err)
	}
	return object, nil
}

// explain rewords the errors whose own text hides the cause.
func (k kind[T]) explain(c *connection, err error) error {
	if transport, ok := errors.AsType[*url.Error](err); ok && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("cannot reach the API server at %s: %w", c.host, transport.Err)
	}
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("the API server at %s refused your credentials: %w", c.host, err)
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) {
		return err
	}
	if details := status.ErrStatus.Details; details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err) {
		return fmt.Errorf("the API server at %s has no CRD for %s/%s: \"opslog doctor\" says what to install",
			c.host, k.resource.GroupResource(), k.resource.Version)
	}
	if k.clusterScoped {
		return err
	}
	return fmt.Errorf("%w in namespace %q", err, c.namespace)
}

func matching(set labels.Set) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: set.String()}
}
