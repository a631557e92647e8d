package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/record"
)

// resizeConditions lists a claim's resize conditions, the most telling last.
var resizeConditions = []corev1.PersistentVolumeClaimConditionType{
	corev1.PersistentVolumeClaimResizing,
	corev1.PersistentVolumeClaimFileSystemResizePending,
	corev1.PersistentVolumeClaimControllerResizeError,
	corev1.PersistentVolumeClaimNodeResizeError,
}

func (cv *Converter) claim(pvc *corev1.PersistentVolumeClaim) *record.Object {
	o := summaryHeader(record.KindClaim, pvc)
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
			best, o.Claim.Resize = rank, cv.notice(string(c.Type), c.Message, c.LastTransitionTime)
		}
	}
	return o
}

func service(svc *corev1.Service) *record.Object {
	o := summaryHeader(record.KindService, svc)
	o.Service = &record.Service{Type: svc.Spec.Type}
	for _, ingress := range svc.Status.LoadBalancer.Ingress {
		for _, address := range []string{ingress.IP, ingress.Hostname} {
			if address != "" {
				o.Service.Addresses = append(o.Service.Addresses, address)
			}
		}
	}
	return o
}

func quota(q *corev1.ResourceQuota) *record.Object {
	o := summaryHeader(record.KindQuota, q)
	// Admission enforces the status, which follows the spec after a while.
	hard := q.Status.Hard
	if len(hard) == 0 {
		hard = q.Spec.Hard
	}
	o.Quota = &record.Quota{
		Hard:   quantities(hard),
		Used:   quantities(q.Status.Used),
		Scoped: len(q.Spec.Scopes) > 0 || q.Spec.ScopeSelector != nil && len(q.Spec.ScopeSelector.MatchExpressions) > 0,
	}
	return o
}

func node(n *corev1.Node) *record.Object {
	o := header(record.KindNode, n)
	o.Node = &record.Node{Allocatable: quantities(n.Status.Allocatable)}
	return o
}

func storageClass(class *storagev1.StorageClass) *record.Object {
	o := summaryHeader(record.KindStorageClass, class)
	o.StorageClass = &record.StorageClass{Expandable: class.AllowVolumeExpansion != nil && *class.AllowVolumeExpansion}
	return o
}

// workloadRole is a role of an InstanceSet. Before KubeBlocks 1.0 a role had no
// priority, only the other three fields.
type workloadRole struct {
	Name           string `json:"name"`
	UpdatePriority int    `json:"updatePriority"`
	IsLeader       bool   `json:"isLeader"`
	CanVote        bool   `json:"canVote"`
	AccessMode     string `json:"accessMode"`
}

func (r workloadRole) legacyPriority() int {
	access := slices.Index([]string{"Readonly", "ReadWrite"}, r.AccessMode) + 1
	switch {
	case r.IsLeader:
		return 20
	case r.CanVote:
		return 10 + access
	}
	return access
}

func workload(kind record.Kind, u *unstructured.Unstructured) (*record.Object, error) {
	var w struct {
		Spec struct {
			Replicas int32          `json:"replicas"`
			Roles    []workloadRole `json:"roles"`
		} `json:"spec"`
		Status struct {
			ObservedGeneration int64  `json:"observedGeneration"`
			Phase              string `json:"phase"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &w); err != nil {
		return nil, fmt.Errorf("project %s/%s: %w", kind, u.GetName(), err)
	}
	o := summaryHeader(kind, u)
	o.Workload = &record.Workload{ObservedGeneration: w.Status.ObservedGeneration, Replicas: w.Spec.Replicas, Phase: w.Status.Phase}
	if parent, err := strconv.ParseInt(u.GetAnnotations()["kubeblocks.io/generation"], 10, 64); err == nil {
		o.Workload.ParentGeneration = parent
	}
	slices.SortStableFunc(w.Spec.Roles, func(a, b workloadRole) int {
		return cmp.Or(cmp.Compare(b.UpdatePriority, a.UpdatePriority), cmp.Compare(b.legacyPriority(), a.legacyPriority()))
	})
	for _, role := range w.Spec.Roles {
		o.Workload.Roles = append(o.Workload.Roles, role.Name)
	}
	return o, nil
}
