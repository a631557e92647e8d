package node

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// The storage classes that the node provides.
const (
	ExpandableClass = "standard" // the default
	FixedClass      = "fixed"
)

// ExternalProvisioner, in a storage class, leaves the binding of its claims to someone else.
const ExternalProvisioner = "sandbox.opslog.io/external"

const (
	provisioner    = "sandbox.opslog.io/simulated"
	inUseFinalizer = "kubernetes.io/pvc-protection"
)

func (n *Node) createStorageClasses(ctx context.Context) error {
	for name, expandable := range map[string]bool{ExpandableClass: true, FixedClass: false} {
		_, err := n.client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
				"storageclass.kubernetes.io/is-default-class": fmt.Sprint(name == ExpandableClass),
			}},
			Provisioner:          provisioner,
			AllowVolumeExpansion: &expandable,
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) claimChanged(claim *corev1.PersistentVolumeClaim, _ bool) {
	n.queue.Add(task{claimTask, claim.Namespace, claim.Name})
	for _, pod := range n.podsUsing(claim) {
		n.queue.Add(task{podTask, pod.Namespace, pod.Name})
	}
}

func (n *Node) classChanged(*storagev1.StorageClass, bool) {
	claims, _ := n.claims.List(labels.Everything()) // a cache cannot fail
	for _, claim := range claims {
		n.claimChanged(claim, false)
	}
}

func (n *Node) podsUsing(claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	objects, _ := n.podIndex.ByIndex(claimIndex, claim.Namespace+"/"+claim.Name) // the index exists
	var pods []*corev1.Pod
	for _, obj := range objects {
		pods = append(pods, obj.(*corev1.Pod))
	}
	return pods
}

func (n *Node) syncClaim(ctx context.Context, t task) error {
	claim, err := n.claims.PersistentVolumeClaims(t.namespace).Get(t.name)
	if err != nil {
		return err
	}
	claims, next := n.client.CoreV1().PersistentVolumeClaims(t.namespace), claim.DeepCopy()
	if claim.DeletionTimestamp != nil {
		mounted := slices.ContainsFunc(n.podsUsing(claim), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
		if mounted || !slices.Contains(claim.Finalizers, inUseFinalizer) {
			return nil
		}
		next.Finalizers = slices.DeleteFunc(next.Finalizers, func(f string) bool { return f == inUseFinalizer })
		_, err := claims.Update(ctx, next, metav1.UpdateOptions{})
		return err
	}
	if class, err := n.classes.Get(ptr.Deref(claim.Spec.StorageClassName, "")); err == nil && class.Provisioner == ExternalProvisioner {
		return nil
	}
	if claim.Spec.VolumeName == "" {
		if obstacle := n.provisioningObstacle(claim); obstacle != "" {
			return n.warn(ctx, "PersistentVolumeClaim", claim, provisioner, "ProvisioningFailed", obstacle)
		}
		next.Spec.VolumeName = "pvc-" + string(claim.UID)
		if claim, err = claims.Update(ctx, next, metav1.UpdateOptions{}); err != nil {
			return err
		}
		next = claim.DeepCopy()
	}
	n.provision(next)
	if equality.Semantic.DeepEqual(claim.Status, next.Status) {
		return nil
	}
	_, err = claims.UpdateStatus(ctx, next, metav1.UpdateOptions{})
	return err
}

func (n *Node) provisioningObstacle(claim *corev1.PersistentVolumeClaim) string {
	if n.lockAndCheck(ClaimPending, claim) {
		return "failed to provision volume: the storage pool is full"
	}
	// The API server learns of the default class a moment after it is created.
	if name := claim.Spec.StorageClassName; name != nil {
		if _, err := n.classes.Get(*name); err != nil {
			return err.Error()
		}
	}
	return ""
}

// provision sets the status of a claim that has a volume.
func (n *Node) provision(claim *corev1.PersistentVolumeClaim) {
	n.mu.Lock()
	defer n.mu.Unlock()
	status, size := &claim.Status, *claim.Spec.Resources.Requests.Storage()
	switch {
	case status.Phase == corev1.ClaimBound && status.Capacity.Storage().Cmp(size) >= 0:
		status.Conditions = nil
		return
	case status.Phase == corev1.ClaimBound && n.suffers(ResizePending, claim):
		if len(status.Conditions) == 0 {
			status.Conditions = []corev1.PersistentVolumeClaimCondition{{
				Type: corev1.PersistentVolumeClaimFileSystemResizePending, Status: corev1.ConditionTrue,
				Message: "Waiting for a pod to finish the file system resize on its node.", LastTransitionTime: metav1.Now(),
			}}
		}
		return
	}
	if f, ok := n.fault(CapacityRounding, claim); ok {
		unit, _ := f.roundTo() // checked when the fault was read
		size = *resource.NewQuantity((size.Value()+unit.Value()-1)/unit.Value()*unit.Value(), unit.Format)
	}
	status.Phase, status.AccessModes, status.Conditions = corev1.ClaimBound, claim.Spec.AccessModes, nil
	status.Capacity = corev1.ResourceList{corev1.ResourceStorage: size}
}
