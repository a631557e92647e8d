package uplink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/store"
)

const (
	fieldManager = "opslog-hub"
	// annotationPrefix, followed by a verb, names the command that did that to an op.
	annotationPrefix = "opslog.io/hub-"
)

func (in *Inbox) ops(namespace string) dynamic.ResourceInterface {
	return in.Kube.Resource(opsv1.GroupVersion.WithResource("opsrequests")).Namespace(namespace)
}

func (in *Inbox) watches(namespace string) bool {
	return len(in.Namespaces) == 0 || slices.Contains(in.Namespaces, namespace)
}

func mark(d *record.Delivery) string { return annotationPrefix + string(d.Verb) }

// applied returns the UID of the op on which an accepted command has left its mark, if there
// is one. It asks Kubernetes first: an op cannot run and be deleted without entering the views.
func (in *Inbox) applied(ctx context.Context, accepted *record.Record) (uid string, err error) {
	d := accepted.Delivery
	live, err := in.ops(d.Cluster.Namespace).Get(ctx, d.Op, metav1.GetOptions{})
	if err == nil && live.GetAnnotations()[mark(d)] == d.Command {
		return string(live.GetUID()), nil
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	err = in.Views.Read(func(tx *store.Tx) error {
		for _, op := range tx.ClusterOps(d.Cluster) {
			if op.Name != d.Op || op.Request < accepted.Seq {
				continue
			}
			r, err := tx.Record(op.Request)
			if err != nil {
				return err
			}
			if r.Object().Annotations[mark(d)] == d.Command {
				uid = op.UID
			}
		}
		return nil
	})
	return uid, err
}

// apply returns the op's UID, or a refusal, or an error after which it is worth trying again.
func (in *Inbox) apply(ctx context.Context, d record.Delivery, c link.Command) (string, *link.Refusal, error) {
	ctx, cancel := context.WithDeadline(ctx, c.Expires)
	defer cancel()
	write := in.submit
	if c.Verb == record.CommandCancel {
		write = in.cancel
	}
	op, err := write(ctx, &d, c)
	// An earlier attempt may have arrived only now.
	if apierrors.IsAlreadyExists(err) {
		if uid, err := in.applied(ctx, &record.Record{Delivery: &d}); err != nil || uid != "" {
			return uid, nil, err
		}
	}
	if err != nil {
		if refusal := rejection(err); refusal != nil {
			return "", refusal, nil
		}
		return "", nil, fmt.Errorf("%s op %s/%s: %w", c.Verb, c.Cluster.Namespace, c.Op, err)
	}
	return string(op.GetUID()), nil, nil
}

func (in *Inbox) submit(ctx context.Context, d *record.Delivery, c link.Command) (*unstructured.Unstructured, error) {
	var asked unstructured.Unstructured
	err := asked.UnmarshalJSON(c.Request)
	if cluster, _, _ := unstructured.NestedString(asked.Object, "spec", "clusterName"); err != nil || cluster != c.Cluster.Name {
		return nil, link.Refuse(record.DeliveryMalformed, "it holds no OpsRequest for the Cluster that it names")
	}
	op := &unstructured.Unstructured{Object: map[string]any{"spec": asked.Object["spec"]}}
	op.SetGroupVersionKind(opsv1.GroupVersion.WithKind("OpsRequest"))
	op.SetNamespace(c.Cluster.Namespace)
	op.SetName(c.Op)
	op.SetLabels(asked.GetLabels())
	op.SetAnnotations(asked.GetAnnotations())
	if err := (ops.ControlChange{Op: ops.ReadRequest(op.Object), After: op.GetAnnotations()}).Check(in.Mode); err != nil {
		return nil, link.Refuse(record.DeliveryRejected, "%v", err)
	}
	// A seal covers the spec as it is stored, with its defaults.
	dryRun := metav1.CreateOptions{FieldManager: fieldManager, DryRun: []string{metav1.DryRunAll}}
	stored, err := in.ops(op.GetNamespace()).Create(ctx, op, dryRun)
	if err != nil {
		return nil, err
	}
	vouched, err := in.senderStamps(d, nil, stored)
	if err != nil {
		return nil, err
	}
	op.SetAnnotations(labels.Merge(asked.GetAnnotations(), vouched))
	return in.ops(op.GetNamespace()).Create(ctx, op, metav1.CreateOptions{FieldManager: fieldManager})
}

func (in *Inbox) cancel(ctx context.Context, d *record.Delivery, c link.Command) (*unstructured.Unstructured, error) {
	old, err := in.ops(c.Cluster.Namespace).Get(ctx, c.Op, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if string(old.GetUID()) != c.UID {
		return nil, link.Refuse(record.DeliveryRejected, "another op has taken the name")
	}
	cancelled := old.DeepCopy()
	if err := unstructured.SetNestedField(cancelled.Object, true, "spec", "cancel"); err != nil {
		return nil, err
	}
	annotations, err := in.senderStamps(d, old, cancelled)
	if err != nil {
		return nil, err
	}
	metadata := map[string]any{"uid": c.UID, "annotations": annotations}
	patch, err := json.Marshal(map[string]any{"metadata": metadata, "spec": map[string]any{"cancel": true}})
	if err != nil {
		return nil, err
	}
	return in.ops(c.Cluster.Namespace).Patch(ctx, c.Op, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
}

func (in *Inbox) senderStamps(d *record.Delivery, old, op *unstructured.Unstructured) (map[string]string, error) {
	annotations, err := in.Stamper.StampSender(record.KindOpsRequest, old, op, d.Sender.Name, time.Now())
	annotations[mark(d)] = d.Command
	return annotations, err
}

// rejection returns nil for an error that may pass. It quotes no message of the API server's, which can hold the request's secrets.
func rejection(err error) *link.Refusal {
	if refusal, ok := errors.AsType[*link.Refusal](err); ok {
		return refusal
	}
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
		return nil
	case apierrors.IsAlreadyExists(err):
		return link.Refuse(record.DeliveryRejected, "an OpsRequest of that name exists")
	case apierrors.IsNotFound(err):
		return link.Refuse(record.DeliveryRejected, "the OpsRequest or its namespace does not exist")
	case apierrors.IsForbidden(err):
		return link.Refuse(record.DeliveryRejected,
			"the API server forbids it: the engine may lack create or patch on opsrequests, or a policy or a quota stands in the way")
	case !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !apierrors.IsRequestEntityTooLargeError(err):
		return nil
	}
	var faults []string
	for _, cause := range cmp.Or(failure.ErrStatus.Details, &metav1.StatusDetails{}).Causes {
		faults = append(faults, fmt.Sprintf("%s (%s)", cause.Field, cause.Type))
	}
	fields := cmp.Or(strings.Join(faults, ", "), "it names no field")
	return link.Refuse(record.DeliveryRejected, "the API server finds it invalid: %.500s", fields)
}
