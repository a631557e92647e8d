package summary

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// resizeConditions lists a claim's resize conditions, the most telling last.
var resizeConditions = []corev1.PersistentVolumeClaimConditionType{
	corev1.PersistentVolumeClaimResizing,
	corev1.PersistentVolumeClaimFileSystemResizePending,
	corev1.PersistentVolumeClaimControllerResizeError,
	corev1.PersistentVolumeClaimNodeResizeError,
}

// Claim summarizes a PersistentVolumeClaim.
func Claim(r *redact.Redactor, pvc *corev1.PersistentVolumeClaim, o *record.Object) error {
	o.Claim = &record.Claim{
		Phase:    pvc.Status.Phase,
		Request:  pvc.Spec.Resources.Requests[corev1.ResourceStorage].DeepCopy(),
		Capacity: pvc.Status.Capacity[corev1.ResourceStorage].DeepCopy(),
	}
	if pvc.Spec.StorageClassName != nil {
		o.Claim.StorageClass = *pvc.Spec.StorageClassName
	}
	best := -1
	for _, c := range pvc.Status.Conditions {
		if rank := slices.Index(resizeConditions, c.Type); rank > best && c.Status == corev1.ConditionTrue {
			best, o.Claim.Resize = rank, notice(r, string(c.Type), c.Message, c.LastTransitionTime)
		}
	}
	return nil
}

// StorageClass summarizes a StorageClass.
func StorageClass(_ *redact.Redactor, class *storagev1.StorageClass, o *record.Object) error {
	o.StorageClass = &record.StorageClass{Expandable: class.AllowVolumeExpansion != nil && *class.AllowVolumeExpansion}
	return nil
}
