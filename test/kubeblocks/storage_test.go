package kubeblocks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

const (
	// realClass has volumes that the real kube-controller-manager binds and releases.
	realClass = "real"
	// annotationData stands for what a volume holds: the name of a Backup, or nothing.
	annotationData = "test.opslog.io/data"
	// The Restores of these Backups never end, and fail.
	endlessBackup, spoiltBackup = "endless", "spoilt"
)

var restoreList = schema.GroupVersionKind{Group: "dataprotection.kubeblocks.io", Version: "v1alpha1", Kind: "RestoreList"}

// startStorage runs Kubernetes' volume controllers. The test plays a storage driver and KubeBlocks' data protection controller.
func startStorage(e *harness.Env) {
	e.StartControllersT(e.T, "persistentvolume-binder-controller", "persistentvolume-protection-controller")
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: realClass}, Provisioner: node.ExternalProvisioner}
	e.Must(e.Client.Create(e.T.Context(), class))
	var running sync.WaitGroup
	e.T.Cleanup(running.Wait)
	running.Go(func() {
		wait.UntilWithContext(e.T.Context(), func(ctx context.Context) {
			// Races with the other controllers are lost now and then, and the next round makes up for them.
			_ = errors.Join(provision(ctx, e.Client), runRestores(ctx, e.Client), endHelperPods(ctx, e.Client))
		}, 300*time.Millisecond)
	})
}

// provision makes a volume for each claim that the volume controller finds none for, and deletes those that it has released.
func provision(ctx context.Context, c client.Client) error {
	var claims corev1.PersistentVolumeClaimList
	var volumes corev1.PersistentVolumeList
	errs := []error{c.List(ctx, &claims), c.List(ctx, &volumes)}
	for _, claim := range claims.Items {
		if claim.Spec.VolumeName != "" || claim.Annotations["volume.kubernetes.io/storage-provisioner"] != node.ExternalProvisioner {
			continue
		}
		errs = append(errs, c.Create(ctx, &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{
				Name:        "pvc-" + string(claim.UID),
				Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": node.ExternalProvisioner},
			},
			Spec: corev1.PersistentVolumeSpec{
				Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: realClass,
				PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
				ClaimRef:                      &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
				PersistentVolumeSource: corev1.PersistentVolumeSource{
					CSI: &corev1.CSIPersistentVolumeSource{Driver: "sandbox.opslog.io", VolumeHandle: string(claim.UID)},
				},
			},
		}))
	}
	for _, volume := range volumes.Items {
		released := volume.Status.Phase == corev1.VolumeReleased
		if released && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			errs = append(errs, c.Delete(ctx, &volume, client.Preconditions{ResourceVersion: &volume.ResourceVersion}))
		}
	}
	return errors.Join(errs...)
}

type claimToRestore struct {
	Metadata metav1.ObjectMeta                `json:"metadata"`
	Spec     corev1.PersistentVolumeClaimSpec `json:"volumeClaimSpec"`
	Source   string                           `json:"volumeSource"`
}

type restoreObject struct {
	Spec struct {
		Backup struct {
			Name string `json:"name"`
		} `json:"backup"`
		PrepareData struct {
			Claims   []claimToRestore `json:"volumeClaims"`
			Template struct {
				Claims []claimToRestore `json:"templates"`
				Index  int              `json:"startingIndex"`
			} `json:"volumeClaimsTemplate"`
		} `json:"prepareDataConfig"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase"`
	} `json:"status"`
}

func runRestores(ctx context.Context, c client.Client) error {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(restoreList)
	errs := []error{c.List(ctx, &list)}
	for i := range list.Items {
		errs = append(errs, runRestore(ctx, c, &list.Items[i]))
	}
	return errors.Join(errs...)
}

func runRestore(ctx context.Context, c client.Client, u *unstructured.Unstructured) error {
	var restore restoreObject
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &restore); err != nil || restore.Status.Phase != "" {
		return err
	}
	config, backup := restore.Spec.PrepareData, restore.Spec.Backup.Name
	for _, claim := range config.Template.Claims {
		labels := claim.Metadata.Labels
		workload := apis.WorkloadName(labels[apis.LabelInstance], labels[apis.LabelComponent])
		maps.Copy(labels, map[string]string{
			apis.LabelWorkloadManagedBy: "InstanceSet", apis.LabelWorkloadInstance: workload,
			apis.LabelPodName: fmt.Sprint(workload, "-", config.Template.Index),
		})
		claim.Metadata.Name += fmt.Sprint("-", config.Template.Index)
		config.Claims = append(config.Claims, claim)
	}
	for _, claim := range config.Claims {
		claim.Metadata.Namespace = u.GetNamespace()
		if err := fill(ctx, c, claim, backup); err != nil {
			return err
		}
	}
	phase := "Completed"
	switch backup {
	case endlessBackup:
		phase = "Running"
	case spoiltBackup:
		phase = "Failed"
	}
	return c.Status().Patch(ctx, u, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status": {"phase": %q}}`, phase)))
}

// fill returns an error until the claim is bound.
func fill(ctx context.Context, c client.Client, asked claimToRestore, backup string) error {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: asked.Metadata, Spec: asked.Spec}
	made := client.IgnoreAlreadyExists(c.Create(ctx, claim))
	if err := errors.Join(made, c.Get(ctx, client.ObjectKeyFromObject(claim), claim)); err != nil {
		return err
	}
	if claim.Status.Phase != corev1.ClaimBound {
		return fmt.Errorf("%s is not bound", claim.Name)
	}
	if asked.Source == "" {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, annotationData, backup)
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	return c.Patch(ctx, volume, client.RawPatch(types.MergePatchType, patch))
}

// endHelperPods completes the pods with which KubeBlocks 1.0 has empty volumes made.
func endHelperPods(ctx context.Context, c client.Client) error {
	var pods corev1.PodList
	errs := []error{c.List(ctx, &pods, client.HasLabels{apis.LabelOpsName})}
	for _, pod := range pods.Items {
		if pod.Status.Phase == corev1.PodRunning {
			pod.Status.Phase = corev1.PodSucceeded
			errs = append(errs, c.Status().Update(ctx, &pod))
		}
	}
	return errors.Join(errs...)
}
