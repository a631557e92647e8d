package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/cmd/internal/kube/kubelease"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// defaultRequestTimeout keeps a silent server from hanging a command for ever.
const defaultRequestTimeout = 30 * time.Second

// fieldManager tells a person's writes from the engine's in managedFields.
const fieldManager = "opslog-cli"

// A connection is one command's access to one namespace, or to all if that is empty.
type connection struct {
	namespace string
	// site is set if the connection goes through a hub, and the rest if it does not.
	site   *remoteSite
	api    ctrlclient.WithWatch
	leases kubelease.Client
	host   string
	// listed, if set, keeps lists for a command that looks at many Clusters.
	listed map[record.Ref][]*record.Object
}

// in returns the same access to another namespace.
func (c *connection) in(namespace string) *connection {
	other := *c
	other.namespace = namespace
	return &other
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
	api, err := kubeapi.New(config, fieldManager)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	leases, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return &connection{api: api, leases: leases, host: config.Host, namespace: namespace}, nil
}

func (c *connection) get(ctx context.Context, kind record.Kind, name string, into ctrlclient.Object) error {
	if c.site != nil {
		return c.getFromHub(ctx, kind, name, into)
	}
	return c.explain(kind, c.api.Get(ctx, ctrlclient.ObjectKey{Namespace: c.namespace, Name: name}, into))
}

func (c *connection) list(ctx context.Context, kind record.Kind, options metav1.ListOptions, into ctrlclient.ObjectList) error {
	if c.site != nil {
		return apierrors.NewForbidden(kinds.Get(kind).GVR().GroupResource(), "", errors.New("the hub does not list them"))
	}
	return c.explain(kind, c.api.List(ctx, into, &ctrlclient.ListOptions{Namespace: c.namespace, Raw: &options}))
}

// create returns an op or a rollout as it was stored. It takes no typed one, so that values are sent as they were typed.
func (c *connection) create(ctx context.Context, op *unstructured.Unstructured, dryRun bool) (*unstructured.Unstructured, error) {
	op = op.DeepCopy()
	op.SetNamespace(c.namespace)
	kind := record.KindOpsRequest
	if isRollout(op) {
		kind = record.KindOpsRollout
	}
	switch {
	case c.site != nil && dryRun:
		return nil, errors.New("with --site, only --dry-run=client is possible")
	case c.site != nil:
		return op, c.site.submit(ctx, op)
	case dryRun:
		return op, c.explain(kind, c.api.Create(ctx, op, ctrlclient.DryRunAll))
	}
	return op, c.explain(kind, c.api.Create(ctx, op))
}

// mergePatch encodes a patch of strings, booleans and nils, which cannot fail.
func mergePatch(patch object) ctrlclient.Patch {
	data, _ := json.Marshal(patch)
	return ctrlclient.RawPatch(types.MergePatchType, data)
}

func decode(raw *unstructured.Unstructured, into any) error {
	data, err := raw.MarshalJSON()
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("cannot read %s %q: %w", raw.GetKind(), raw.GetName(), err)
	}
	return nil
}

// explain rewords the errors whose own text hides the cause.
func (c *connection) explain(kind record.Kind, err error) error {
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
	row := kinds.Get(kind)
	if details := status.ErrStatus.Details; details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err) {
		return fmt.Errorf("the API server at %s has no CRD for %s/%s: \"opslog doctor\" says what to install",
			c.host, row.GVR().GroupResource(), row.Version)
	}
	if row.ClusterScoped {
		return err
	}
	return fmt.Errorf("%w in namespace %q", err, c.namespace)
}

func matching(set labels.Set) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: set.String()}
}

func named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}
