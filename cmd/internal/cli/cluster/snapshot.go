package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/plan/layout"
)

// The verbs know flag syntax. Whether a request can work, and which claims it deletes, they ask of the ops planner.

// Every verb reads the Cluster's ops. These are what some of them read besides.
var (
	readsPods    = []record.Kind{record.KindPod}
	readsClaims  = []record.Kind{record.KindClaim}
	readsMembers = slices.Concat(readsPods, readsClaims)
)

// converter makes of an object what the log would hold. Its digests go nowhere, so any key will do.
var converter = sync.OnceValue(func() *convert.Converter { return convert.New([]byte(rand.Text())) })

// snapshot reads a Cluster and its objects of some kinds. It goes on without a kind that the user may not read.
func (c *connection) snapshot(cmd *cobra.Command, name string, reads []record.Kind) (*dryrun.Snapshot, error) {
	cluster, err := c.record(cmd.Context(), record.KindCluster, name)
	if err != nil {
		return nil, err
	}
	var known []record.Kind
	var objects []*record.Object
	for _, kind := range append(slices.Clip(reads), record.KindOpsRequest) {
		found, err := c.recordsOnce(cmd.Context(), kind, name)
		if apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		known = append(known, kind)
		objects = append(objects, slices.DeleteFunc(found, func(o *record.Object) bool { return o.Gone || o.Cluster != name })...)
	}
	if slices.Contains(reads, record.KindPod) {
		definitions, err := c.definitions(cmd.Context(), cluster, objects)
		if err != nil {
			return nil, err
		}
		objects = append(objects, definitions...)
	}
	return dryrun.NewSnapshot(cluster, known, objects)
}

// definitions returns those that a Cluster's spec or its pods name, as far as they can be read. The spec may hold a pattern.
func (c *connection) definitions(ctx context.Context, cluster *record.Object, objects []*record.Object) (found []*record.Object, _ error) {
	names := sets.New(texts(objects, func(o *record.Object) string { return o.Labels[apis.LabelDefinition] })...)
	for _, component := range layout.ComponentsOf(cmp.Or(record.As[appsv1.Cluster](cluster), &appsv1.Cluster{})) {
		names.Insert(component.Spec.ComponentDef)
	}
	for _, name := range sets.List(names) {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			continue
		}
		switch definition, err := c.record(ctx, record.KindComponentDefinition, name); {
		case err == nil:
			found = append(found, definition)
		case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
			return nil, err
		}
	}
	return found, nil
}

func (c *connection) record(ctx context.Context, k record.Kind, name string) (*record.Object, error) {
	raw := kubeapi.Object(k)
	if err := c.get(ctx, k, name, raw); err != nil {
		return nil, err
	}
	return converter().Object(raw)
}

// recordsOnce is records, and does not read again for one Cluster what it has read for all of its namespace.
func (c *connection) recordsOnce(ctx context.Context, k record.Kind, cluster string) ([]*record.Object, error) {
	ofNamespace := c.site != nil || k == record.KindOpsRequest
	if c.listed == nil || !ofNamespace {
		return c.records(ctx, k, cluster)
	}
	ref := record.Ref{Kind: k, Namespace: c.namespace}
	if _, read := c.listed[ref]; !read {
		found, err := c.records(ctx, k, cluster)
		if err != nil {
			return nil, err
		}
		c.listed[ref] = found
	}
	return slices.Clone(c.listed[ref]), nil
}

// records may return those of other Clusters too.
func (c *connection) records(ctx context.Context, k record.Kind, cluster string) (found []*record.Object, err error) {
	if c.site != nil {
		objects, err := c.site.hub.Objects(ctx, record.Ref{Kind: k, Namespace: c.namespace})
		for _, o := range objects.Items {
			o.Parse()
		}
		return objects.Items, err
	}
	options := matching(labels.Set{apis.LabelInstance: cluster})
	// An op that was written by hand has no label until an engine has seen it.
	if k == record.KindOpsRequest {
		options = metav1.ListOptions{}
	}
	list := kubeapi.List(k)
	if err := c.list(ctx, k, options, list); err != nil {
		return nil, err
	}
	for i := range list.Items {
		o, err := converter().Object(&list.Items[i])
		if err != nil {
			return nil, err
		}
		found = append(found, o)
	}
	return found, nil
}

// try refuses an op that cannot work, and names the claims that it would delete.
// It reads the op, not the flags, so that it holds after --edit.
func (r *request) try(manifest *unstructured.Unstructured) error {
	op, err := asRecorded(manifest)
	if err != nil {
		return err
	}
	claims, err := r.now.Try(op)
	if len(claims) > 0 && !r.now.View.Knows(record.KindOpsRequest) {
		notef(r.cmd, "Warning: you may not list ops, and a scaling that is queued ahead changes which claims this deletes.")
	}
	spec := cmp.Or(record.As[opsv1.OpsRequest](op), &opsv1.OpsRequest{}).Spec
	if skipsQueue := spec.Force && !spec.EnqueueOnForce; skipsQueue || len(r.now.Queued) == 0 {
		announce(r.cmd, deletesClaims, claims)
		return err
	}
	// What is queued may yet be cancelled, so the op is refused only if it can work neither way.
	claimsLater, errLater := r.now.AfterQueue().Try(op)
	if err != nil && errLater != nil {
		return errLater
	}
	ahead := listOrNone(texts(r.now.Queued, func(op *record.Object) string { return op.Name }))
	if errLater != nil {
		notef(r.cmd, "Warning: after what is queued ahead (%s) this will fail: %v", ahead, errLater)
	}
	announce(r.cmd, deletesClaims, claimsLater)
	if !slices.Equal(claims, claimsLater) {
		announce(r.cmd, fmt.Sprintf("If what is queued ahead (%s) is cancelled, it deletes these:", ahead), claims)
	}
	return nil
}

func asRecorded(manifest *unstructured.Unstructured) (*record.Object, error) {
	manifest = manifest.DeepCopy()
	manifest.SetUID("new")
	return converter().Object(manifest)
}

const deletesClaims = "This deletes these claims, and the data on them:"

func announce(cmd *cobra.Command, heading string, claims []string) {
	if len(claims) > 0 {
		notef(cmd, "%s", heading)
	}
	for _, claim := range claims {
		notef(cmd, "  %s", claim)
	}
}
