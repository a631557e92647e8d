package model

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

const claimProtection = "kubernetes.io/pvc-protection"

func (w *World) resizeClaim(next *record.Object, typed *corev1.PersistentVolumeClaim, patch []byte) error {
	var spec corev1.PersistentVolumeClaimSpec
	if err := json.Unmarshal(patch, &spec); err != nil {
		return err
	}
	claim, class := *next.Claim, w.Get(clusterScoped(record.KindStorageClass, next.Claim.StorageClass))
	switch size := *spec.Resources.Requests.Storage(); {
	case claim.Phase != corev1.ClaimBound:
		return errors.New("spec is immutable after creation except resources.requests for bound claims")
	case size.Cmp(claim.Request) < 0:
		return errors.New("spec.resources.requests.storage: field can not be less than previous value")
	case size.Cmp(claim.Request) > 0 && (class == nil || !class.StorageClass.Expandable):
		return errors.New("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
	default:
		claim.Request, typed.Spec.Resources.Requests = size, spec.Resources.Requests
	}
	next.Claim = &claim
	return nil
}

// provision plays the provisioner and the resizer.
func (w *World) provision(o *object) {
	claim := *o.Claim
	switch {
	case o.Terminating():
		held := slices.ContainsFunc(o.Finalizers, func(f string) bool { return f != claimProtection })
		if !w.inUse(o) && w.can(TaskTerminate, o) && !held {
			w.remove(o)
		}
		return
	case claim.Phase == corev1.ClaimBound && claim.Capacity.Cmp(claim.Request) >= 0:
		return
	case claim.Phase != corev1.ClaimBound && !w.can(TaskBind, o):
		return
	case claim.Phase != corev1.ClaimBound && w.Get(clusterScoped(record.KindStorageClass, claim.StorageClass)) == nil:
		if !o.warned {
			o.warned = true
			message := "storageclass " + claim.StorageClass + " not found"
			w.Emit(o.Object, record.Event{Reason: "ProvisioningFailed", Message: message, Last: w.stamp()})
		}
		return
	case claim.Phase == corev1.ClaimBound && !w.grown(o):
		if claim.Resize != nil {
			return
		}
		claim.Resize = &record.Notice{Reason: string(corev1.PersistentVolumeClaimFileSystemResizePending), Since: w.stamp()}
	default:
		claim.Phase, claim.Capacity, claim.Resize, o.due = corev1.ClaimBound, claim.Request, nil, time.Time{}
	}
	next := *o.Object
	next.Claim = &claim
	w.commit(o, w.amended(next))
}

func (w *World) grown(claim *object) bool {
	if !w.can(TaskMount, claim) {
		claim.due = time.Time{}
		return false
	}
	return w.can(TaskGrow, claim) && w.Elapsed(&claim.due, providerDelay)
}

func (w *World) inUse(claim *object) bool {
	return slices.ContainsFunc(w.byKind[record.KindPod], func(pod *object) bool {
		return pod.onNode() && pod.Namespace == claim.Namespace && slices.Contains(pod.member.claims, claim.Name)
	})
}
