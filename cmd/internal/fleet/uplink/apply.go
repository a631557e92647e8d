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

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/store"
)

const (
	fieldManager = "opslog-hub"
	// annotationPrefix, followed by a verb, names the command that did that to an object.
	annotationPrefix = "opslog.io/hub-"
)

func kindOf(d *record.Delivery) record.Kind { return cmp.Or(d.Kind, record.KindOpsRequest) }

// objects returns those of the kind and the namespace that a command is about.
func (in *Inbox) objects(d *record.Delivery) dynamic.ResourceInterface {
	return in.Kube.Resource(kinds.Get(kindOf(d)).GVR()).Namespace(d.Cluster.Namespace)
}

func (in *Inbox) watches(namespace string) bool {
	return len(in.Namespaces) == 0 || slices.Contains(in.Namespaces, namespace)
}

func mark(d *record.Delivery) string { return annotationPrefix + string(d.Verb) }

// applied returns the UID of the object on which an accepted command has left its mark, if there
// is one. It asks Kubernetes first: an op cannot run and be deleted without entering the views.
func (in *Inbox) applied(ctx context.Context, accepted *record.Record) (uid string, err error) {
	d := accepted.Delivery
	live, err := in.objects(d).Get(ctx, d.Op, metav1.GetOptions{})
	if err == nil && live.GetAnnotations()[mark(d)] == d.Command {
		// One that can never be bound says so itself, and must not hold up the commands behind it.
		if err := in.bindSender(ctx, d, live); err != nil && rejection(kindOf(d), err) == nil {
			return "", err
		}
		return string(live.GetUID()), nil
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	err = in.Views.Read(func(tx *store.Tx) error {
		if d.Kind == record.KindOpsRollout {
			row, known := tx.Object(record.Ref{Kind: d.Kind, Namespace: d.Cluster.Namespace, Name: d.Op})
			if known && tx.ObjectAt(row.Seq).Annotations[mark(d)] == d.Command {
				uid = row.UID
			}
			return nil
		}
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

// apply returns the object's UID, or a refusal, or an error after which it is worth trying again.
func (in *Inbox) apply(ctx context.Context, d record.Delivery, c link.Command) (string, *link.Refusal, error) {
	ctx, cancel := context.WithDeadline(ctx, c.Expires)
	defer cancel()
	write := in.steer
	if c.Verb == record.CommandSubmit {
		write = in.submit
	}
	op, err := write(ctx, &d, c)
	// An earlier attempt may have arrived only now.
	if apierrors.IsAlreadyExists(err) {
		if uid, err := in.applied(ctx, &record.Record{Delivery: &d}); err != nil || uid != "" {
			return uid, nil, err
		}
	}
	if err != nil {
		if refusal := rejection(kindOf(&d), err); refusal != nil {
			return "", refusal, nil
		}
		return "", nil, fmt.Errorf("%s %s %s/%s: %w", c.Verb, kindOf(&d), c.Cluster.Namespace, c.Op, err)
	}
	return string(op.GetUID()), nil, nil
}

func (in *Inbox) submit(ctx context.Context, d *record.Delivery, c link.Command) (*unstructured.Unstructured, error) {
	var asked unstructured.Unstructured
	err := asked.UnmarshalJSON(c.Request)
	if cluster, _, _ := unstructured.NestedString(asked.Object, "spec", "clusterName"); err != nil || cluster != c.Cluster.Name {
		return nil, link.Refuse(record.DeliveryMalformed, "it holds no %s for the Cluster that it names", kindOf(d).GroupKind().Kind)
	}
	op := &unstructured.Unstructured{Object: map[string]any{"spec": asked.Object["spec"]}}
	op.SetGroupVersionKind(kindOf(d).GroupKind().WithVersion(kinds.Get(kindOf(d)).Version))
	op.SetNamespace(c.Cluster.Namespace)
	op.SetName(c.Op)
	op.SetLabels(asked.GetLabels())
	op.SetAnnotations(asked.GetAnnotations())
	for _, request := range link.OpsOf(d.Kind, op.Object) {
		if err := (ops.ControlChange{Op: ops.ReadRequest(request.Object), After: request.GetAnnotations()}).Check(in.Mode); err != nil {
			return nil, link.Refuse(record.DeliveryRejected, "%v", err)
		}
	}
	// A seal covers the spec as it is stored, with its defaults.
	dryRun := metav1.CreateOptions{FieldManager: fieldManager, DryRun: []string{metav1.DryRunAll}}
	stored, err := in.objects(d).Create(ctx, op, dryRun)
	if err != nil {
		return nil, err
	}
	vouched, err := in.senderStamps(d, nil, stored)
	if err != nil {
		return nil, err
	}
	op.SetAnnotations(labels.Merge(asked.GetAnnotations(), vouched))
	made, err := in.objects(d).Create(ctx, op, metav1.CreateOptions{FieldManager: fieldManager})
	if err != nil {
		return nil, err
	}
	return made, in.bindSender(ctx, d, made)
}

// bindSender lets the OpsRollout that a command has made, and no copy of it, run with the sender's rights.
func (in *Inbox) bindSender(ctx context.Context, d *record.Delivery, made *unstructured.Unstructured) error {
	if d.Kind != record.KindOpsRollout || d.Verb != record.CommandSubmit {
		return nil
	}
	body, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": made.GetUID(), "annotations": in.Stamper.BindSender(made)}})
	if err == nil {
		_, err = in.objects(d).Patch(ctx, d.Op, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
	}
	return err
}

// steer changes the very object that a command is bound to.
func (in *Inbox) steer(ctx context.Context, d *record.Delivery, c link.Command) (*unstructured.Unstructured, error) {
	old, err := in.objects(d).Get(ctx, c.Op, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if refusal := cmp.Or(c.CheckReach(old.Object), c.CheckBound(old)); refusal != nil {
		return nil, refusal
	}
	written, patch := c.Annotations(old.GetAnnotations()), map[string]any{}
	steered := old.DeepCopy()
	steered.SetAnnotations(labels.Merge(old.GetAnnotations(), written))
	if c.Verb == record.CommandCancel {
		patch["spec"] = map[string]any{"cancel": true}
		if err := unstructured.SetNestedField(steered.Object, true, "spec", "cancel"); err != nil {
			return nil, err
		}
	}
	stamps, err := in.senderStamps(d, old, steered)
	if err != nil {
		return nil, err
	}
	annotations := map[string]any{}
	for key, value := range labels.Merge(written, stamps) {
		if annotations[key] = value; value == "" {
			annotations[key] = nil
		}
	}
	patch["metadata"] = map[string]any{"uid": old.GetUID(), "annotations": annotations}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return in.objects(d).Patch(ctx, c.Op, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
}

func (in *Inbox) senderStamps(d *record.Delivery, old, op *unstructured.Unstructured) (map[string]string, error) {
	annotations, err := in.Stamper.StampSender(kindOf(d), old, op, d.Sender.Name, time.Now())
	annotations[mark(d)] = d.Command
	return annotations, err
}

// rejection returns nil for an error that may pass. It quotes no message of the API server's, which can hold the request's secrets.
func rejection(kind record.Kind, err error) *link.Refusal {
	if refusal, ok := errors.AsType[*link.Refusal](err); ok {
		return refusal
	}
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
		return nil
	case apierrors.IsAlreadyExists(err):
		return link.Refuse(record.DeliveryRejected, "an %s of that name exists", kind.GroupKind().Kind)
	case apierrors.IsNotFound(err):
		return link.Refuse(record.DeliveryRejected, "the %s, its namespace or its CRD does not exist", kind.GroupKind().Kind)
	case apierrors.IsForbidden(err):
		return link.Refuse(record.DeliveryRejected,
			"the API server forbids it: the engine may lack create or patch on %s, or a policy or a quota stands in the way",
			kinds.Get(kind).GVR().Resource)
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
