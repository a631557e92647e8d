package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/record"
)

const claimProtection = "kubernetes.io/pvc-protection"

func (w *World) resizeClaim(next *record.Object, typed *corev1.PersistentVolumeClaim, patch []byte) error {
	var spec corev1.PersistentVolumeClaimSpec
	if err := json.Unmarshal(patch, &spec); err != nil {
		return err
	}
	claim, class := *next.Claim, w.Get(Ref(record.KindStorageClass, next.Claim.StorageClass))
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
		if w.mounter(o) == nil && w.fault(StuckTerminating, o.Object) == nil && !slices.ContainsFunc(o.Finalizers, func(f string) bool { return f != claimProtection }) {
			w.remove(o)
		}
		return
	case claim.Phase == corev1.ClaimBound && claim.Capacity.Cmp(claim.Request) >= 0:
		return
	case claim.Phase != corev1.ClaimBound && w.fault(ClaimPending, o.Object) != nil:
		w.warnOnce(o, "ProvisioningFailed", "failed to provision volume: the storage pool is full")
		return
	case claim.Phase != corev1.ClaimBound && w.Get(Ref(record.KindStorageClass, claim.StorageClass)) == nil:
		w.warnOnce(o, "ProvisioningFailed", "storageclass "+claim.StorageClass+" not found")
		return
	case claim.Phase == corev1.ClaimBound && !w.grown(o):
		if claim.Resize != nil {
			return
		}
		claim.Resize = &record.Notice{Reason: string(corev1.PersistentVolumeClaimFileSystemResizePending), Since: w.stamp()}
	default:
		claim.Phase, claim.Capacity, claim.Resize, o.due = corev1.ClaimBound, claim.Request, nil, time.Time{}
		if f := w.fault(CapacityRounding, o.Object); f != nil {
			unit := cmp.Or(f.RoundTo, 8<<30)
			claim.Capacity = *resource.NewQuantity((claim.Request.Value()+unit-1)/unit*unit, resource.BinarySI)
		}
	}
	next := *o.Object
	next.Claim = &claim
	w.commit(o, next)
}

func (w *World) grown(claim *object) bool {
	if w.fault(GrowsOnlyMounted, claim.Object) != nil {
		if pod := w.mounter(claim); pod == nil || pod.Terminating() || pod.Pod.Phase != corev1.PodRunning {
			claim.due = time.Time{}
			return false
		}
	}
	return w.fault(ResizePending, claim.Object) == nil && w.elapsed(&claim.due, w.Provider)
}

// mounter returns the scheduled pod that uses a claim, or nil.
func (w *World) mounter(claim *object) *object {
	for _, pod := range w.byKind[record.KindPod] {
		if pod.Pod.Node != "" && pod.Namespace == claim.Namespace && slices.Contains(pod.member.claims, claim.Name) {
			return pod
		}
	}
	return nil
}
