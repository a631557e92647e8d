package model

import (
	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

// Most claims are bound to nothing that the World holds. Only a volume that someone creates is modelled.

// bindVolume plays the volume controller, for a volume that names a claim and has the reclaim policy Delete.
func (w *World) bindVolume(o *object) {
	volume, ok := o.typed.(*corev1.PersistentVolume)
	if !ok || volume.Spec.ClaimRef == nil {
		return
	}
	next := volume.DeepCopy()
	ref := next.Spec.ClaimRef
	claim := w.objects[record.Ref{Kind: record.KindClaim, Namespace: ref.Namespace, Name: ref.Name}]
	switch {
	case ref.UID != "" && (claim == nil || claim.UID != string(ref.UID)):
		w.remove(o)
		return
	case ref.UID == "" && claim != nil && claim.Claim.Phase == corev1.ClaimPending && !claim.Terminating():
		ref.UID, next.Status.Phase = types.UID(claim.UID), corev1.VolumeBound
		bound, summary := *claim.Object, *claim.Claim
		summary.Volume, bound.Claim = o.Name, &summary
		w.commit(claim, bound)
	case ref.UID == "" && next.Status.Phase != corev1.VolumeAvailable:
		next.Status.Phase = corev1.VolumeAvailable
	default:
		return
	}
	_ = w.storeVolume(o, next) // It was converted before.
}

func (w *World) storeVolume(o *object, volume *corev1.PersistentVolume) error {
	next, err := w.summary.Object(volume)
	if err == nil {
		o.typed = volume
		w.commit(o, *next)
	}
	return err
}

func (w *World) patchVolume(o *object, patch []byte) error {
	before, err := json.Marshal(o.typed)
	if err != nil {
		return err
	}
	after, err := jsonpatch.MergePatch(before, patch)
	if err != nil {
		return err
	}
	var volume corev1.PersistentVolume
	if err := json.Unmarshal(after, &volume); err != nil {
		return err
	}
	return w.storeVolume(o, &volume)
}

// annotate patches an object that was given to the World as a summary.
func (w *World) annotate(o *object, step record.Step) error {
	var patch builtInPatch
	if err := json.Unmarshal(step.Body, &patch); err != nil {
		return err
	}
	if version := patch.Metadata.ResourceVersion; version != "" && version != o.ResourceVersion {
		return ErrConflict
	}
	next := *o.Object
	next.Annotations = mergeStrings(next.Annotations, patch.Metadata.Annotations)
	w.commit(o, next)
	return nil
}
