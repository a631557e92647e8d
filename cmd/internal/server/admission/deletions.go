package admission

import (
	"context"
	"encoding/json"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector/intake"
)

// DeletionsPath is where the webhook is told of deletions. It is called as a
// validating one, so that it never hears of what an admission policy refuses.
const DeletionsPath = "/deletions"

// Deletions is the handler that passes on who deletes or evicts an object. It refuses nothing.
type Deletions struct {
	// ManagerNamespace is the one that KubeBlocks runs in.
	ManagerNamespace string
	Admitted         func(context.Context, intake.DeleteRequest)
	// Pod reads a pod from the API server.
	Pod func(ctx context.Context, namespace, name string) (*metav1.PartialObjectMetadata, error)
}

// Handle answers once the request has been passed on.
func (d Deletions) Handle(ctx context.Context, request admission.Request) admission.Response {
	if deletion, deletes := deleteRequest(request); deletes && !d.evictsNothing(ctx, deletion) {
		deletion.User = request.UserInfo.Username
		deletion.Controller = d.controller(deletion.User)
		d.Admitted(ctx, deletion)
	}
	return admission.Allowed("")
}

// evictsNothing reports whether an eviction finds its pod going or gone. Unlike a deletion, it does not come with the pod.
// If the pod cannot be read, the request counts: to drop it could leave another user's to take the blame.
func (d Deletions) evictsNothing(ctx context.Context, request intake.DeleteRequest) bool {
	if !request.Eviction {
		return false
	}
	pod, err := d.Pod(ctx, request.Ref.Namespace, request.Ref.Name)
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	return pod.DeletionTimestamp != nil || request.UID != "" && request.UID != string(pod.UID)
}

func deleteRequest(request admission.Request) (_ intake.DeleteRequest, deletes bool) {
	switch {
	case request.DryRun != nil && *request.DryRun:
	case request.Operation == admissionv1.Delete:
		var old metav1.PartialObjectMetadata
		// Whoever repeats a deletion, as a kubelet does, did not ask for it.
		if json.Unmarshal(request.OldObject.Raw, &old) != nil || old.DeletionTimestamp != nil {
			break
		}
		kind := record.KindFor(schema.GroupKind{Group: request.Kind.Group, Kind: request.Kind.Kind})
		// The request has no name if it deletes a collection.
		o := record.Object{Ref: record.Ref{Kind: kind, Namespace: old.Namespace, Name: old.Name}, ResourceVersion: old.ResourceVersion}
		return intake.DeleteRequest{Ref: o.Ref, UID: string(old.UID), Version: o.Version()}, true
	case request.SubResource == "eviction":
		var eviction policyv1.Eviction
		err := json.Unmarshal(request.Object.Raw, &eviction)
		options := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
		// kubectl drain asks for a dry run only here.
		if err != nil || len(options.DryRun) > 0 {
			break
		}
		uid := ptr.Deref(ptr.Deref(options.Preconditions, metav1.Preconditions{}).UID, "")
		pod := record.Ref{Kind: record.KindPod, Namespace: request.Namespace, Name: request.Name}
		return intake.DeleteRequest{Ref: pod, UID: string(uid), Eviction: true}, true
	}
	return intake.DeleteRequest{}, false
}

// controller goes by service accounts in namespaces that only administrators write to. A user agent could be anyone's.
func (d Deletions) controller(user string) bool {
	account, ofManager := strings.CutPrefix(user, "system:serviceaccount:"+d.ManagerNamespace+":")
	return ofManager && strings.Contains(account, "kubeblocks") || user == "system:serviceaccount:kube-system:generic-garbage-collector"
}
