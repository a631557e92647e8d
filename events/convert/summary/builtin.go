package summary

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/podkey"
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
		Phase:        pvc.Status.Phase,
		Request:      pvc.Spec.Resources.Requests[corev1.ResourceStorage].DeepCopy(),
		Capacity:     pvc.Status.Capacity[corev1.ResourceStorage].DeepCopy(),
		StorageClass: ptr.Deref(pvc.Spec.StorageClassName, ""),
		Volume:       redact.ScrubForms(pvc.Spec.VolumeName),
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
	o.StorageClass = &record.StorageClass{Expandable: ptr.Deref(class.AllowVolumeExpansion, false)}
	return nil
}

// Service summarizes a Service.
func Service(_ *redact.Redactor, svc *corev1.Service, o *record.Object) error {
	o.Service, o.Ownerless = &record.Service{Type: svc.Spec.Type}, len(svc.OwnerReferences) == 0
	for _, port := range svc.Spec.Ports {
		name := redact.ScrubForms(port.Name)
		o.Service.Ports = append(o.Service.Ports, record.ServicePort{Name: name, Port: port.Port, NodePort: port.NodePort})
	}
	for _, ingress := range svc.Status.LoadBalancer.Ingress {
		for _, address := range []string{ingress.IP, ingress.Hostname} {
			if address != "" {
				o.Service.Addresses = append(o.Service.Addresses, address)
			}
		}
	}
	return nil
}

// Secret records only the public half of a pod's key. The data is kept in memory, to be scrubbed from messages.
func Secret(r *redact.Redactor, secret *corev1.Secret, o *record.Object) error {
	if key, err := podkey.New(secret.Data[apis.AgentPrivateKey]); err == nil {
		o.PublicKey = key.Public()
	}
	r.Secret(o, secret.Data)
	return nil
}

// Quota summarizes a ResourceQuota.
func Quota(_ *redact.Redactor, q *corev1.ResourceQuota, o *record.Object) error {
	// Admission enforces the status, which follows the spec after a while.
	hard := q.Status.Hard
	if len(hard) == 0 {
		hard = q.Spec.Hard
	}
	selects := q.Spec.ScopeSelector != nil && len(q.Spec.ScopeSelector.MatchExpressions) > 0
	o.Quota = &record.Quota{Hard: quantities(hard), Used: quantities(q.Status.Used), Scoped: len(q.Spec.Scopes) > 0 || selects}
	return nil
}

// LimitRange summarizes a LimitRange. It binds its whole namespace, whichever Cluster its labels name.
func LimitRange(_ *redact.Redactor, limits *corev1.LimitRange, o *record.Object) error {
	o.LimitRange, o.Cluster = &record.LimitRange{}, ""
	for _, item := range limits.Spec.Limits {
		if item.Type == corev1.LimitTypeContainer || item.Type == corev1.LimitTypePod {
			o.LimitRange.Limits = append(o.LimitRange.Limits, *item.DeepCopy())
		}
	}
	return nil
}

// Budget summarizes a PodDisruptionBudget. Its status changes with every pod, and is left out.
func Budget(_ *redact.Redactor, budget *policyv1.PodDisruptionBudget, o *record.Object) error {
	o.Budget = &record.Budget{}
	if least := budget.Spec.MinAvailable; least != nil && least.Type == intstr.Int {
		o.Budget.MinAvailable = new(least.IntVal)
	}
	// The eviction API, too, passes over a selector that it cannot read.
	if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && budget.Spec.Selector != nil {
		o.Budget.Selector = new(redact.ScrubForms(selector.String()))
	}
	return nil
}
