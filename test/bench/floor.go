package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

const modelPodVariable = "BENCH_MODEL_POD"

// runFloor is a controller that makes only the necessary calls. It keeps no log and survives nothing.
func runFloor(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	report := func(err error) {
		if err != nil {
			progress("%v", err)
		}
	}
	w, err := newWatch(ctx, config, func(w *watch, op *unstructured.Unstructured) {
		go func() { report(bare{w}.runOp(ctx, op)) }()
	})
	if err != nil {
		return err
	}
	informer := dynamicinformer.NewDynamicSharedInformerFactory(w.custom, 0).ForResource(clusterResource).Informer()
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
		go func() { report(bare{w}.createCluster(ctx, obj.(*unstructured.Unstructured).GetName())) }()
	}}); err != nil {
		return err
	}
	informer.RunWithContext(ctx)
	return nil
}

type bare struct{ *watch }

func (b bare) createCluster(ctx context.Context, cluster string) error {
	for _, name := range podNames(cluster) {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data-" + name}}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		if _, err := b.core.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, claim, metav1.CreateOptions{}); err != nil {
			return err
		}
		if err := b.createPod(ctx, cluster, name, nil); err != nil {
			return err
		}
	}
	return nil
}

func (b bare) runOp(ctx context.Context, u *unstructured.Unstructured) error {
	var op opsv1.OpsRequest
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &op); err != nil {
		return err
	}
	cluster, kind := op.Spec.ClusterName, op.Spec.Type
	field, value := "stop", any(kind == opsv1.TypeStop)
	if kind == opsv1.TypeVerticalScaling {
		field, value = "resources", op.Spec.VerticalScaling[0].ResourceRequirements
	}
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/spec/componentSpecs/0/" + field, "value": value}})
	if err != nil {
		return err
	}
	edited, err := b.custom.Resource(clusterResource).Namespace(namespace).Patch(ctx, cluster, types.JSONPatchType, patch,
		metav1.PatchOptions{})
	if err != nil {
		return err
	}
	components, _, _ := unstructured.NestedSlice(edited.Object, "spec", "componentSpecs")
	var resources corev1.ResourceRequirements
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(components[0].(map[string]any)["resources"].(map[string]any),
		&resources); err != nil {
		return err
	}
	for _, name := range b.leaderLast(cluster) {
		if kind != opsv1.TypeStart {
			err = b.deletePod(ctx, cluster, name)
		}
		if kind != opsv1.TypeStop && err == nil {
			err = b.createPod(ctx, cluster, name, &resources)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", op.Name, err)
		}
	}
	done := []byte(`{"status":{"phase":"Succeed","progress":"3/3"}}`)
	_, err = b.custom.Resource(opResource).Namespace(namespace).Patch(ctx, op.Name, types.MergePatchType, done, metav1.PatchOptions{},
		"status")
	return err
}

func (b bare) leaderLast(cluster string) []string {
	names := podNames(cluster)
	leader := slices.IndexFunc(names, func(name string) bool {
		pod := b.pod(name)
		return pod != nil && pod.Labels[apis.LabelRole] == "leader"
	})
	return append(names[leader+1:], names[:leader+1]...)
}

func (b bare) deletePod(ctx context.Context, cluster, name string) error {
	if err := b.core.CoreV1().Pods(namespace).Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return b.await(ctx, cluster, func() bool { return b.pod(name) == nil })
}

// createPod copies one of opslog's pods, so that the API server has as much to store.
func (b bare) createPod(ctx context.Context, cluster, name string, resources *corev1.ResourceRequirements) error {
	var model corev1.Pod
	rename := strings.NewReplacer(podNames(clusterName(0))[0], name, clusterName(0), cluster)
	if err := json.Unmarshal([]byte(rename.Replace(os.Getenv(modelPodVariable))), &model); err != nil {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: model.Labels, Annotations: model.Annotations}, Spec: model.Spec}
	delete(pod.Labels, apis.LabelRole)
	pod.Spec.NodeName = ""
	if resources != nil {
		pod.Spec.Containers[0].Resources = *resources
	}
	if _, err := b.core.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	return b.await(ctx, cluster, func() bool { return serving(b.pod(name)) })
}
