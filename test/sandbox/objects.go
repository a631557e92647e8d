package sandbox

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(clientgoscheme.AddToScheme(scheme), appsv1.AddToScheme(scheme), opsv1alpha1.AddToScheme(scheme))
}

func ofCluster(name string) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=kubeblocks,app.kubernetes.io/instance=" + name}
}

// Pods lists a Cluster's pods in name order, by the labels that kbcli uses.
func (s *Sandbox) Pods(ctx context.Context, namespace, cluster string) ([]corev1.Pod, error) {
	list, err := s.Clientset.CoreV1().Pods(namespace).List(ctx, ofCluster(cluster))
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Claims lists a Cluster's claims in name order.
func (s *Sandbox) Claims(ctx context.Context, namespace, cluster string) ([]corev1.PersistentVolumeClaim, error) {
	list, err := s.Clientset.CoreV1().PersistentVolumeClaims(namespace).List(ctx, ofCluster(cluster))
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// CheckRunning says why a Cluster is not Running with just as many Ready pods as it has replicas.
func (s *Sandbox) CheckRunning(ctx context.Context, namespace, name string) error {
	var cluster appsv1.Cluster
	if err := s.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &cluster); err != nil {
		return err
	}
	if cluster.Status.Phase != "Running" || cluster.Status.ObservedGeneration != cluster.Generation {
		return fmt.Errorf("cluster %s of generation %d has status %+v", name, cluster.Generation, cluster.Status)
	}
	pods, err := s.Pods(ctx, namespace, name)
	if err != nil {
		return err
	}
	replicas := 0
	for _, component := range cluster.Spec.ComponentSpecs {
		replicas += int(component.Replicas)
	}
	if len(pods) != replicas {
		return fmt.Errorf("cluster %s has %d pods for %d replicas", name, len(pods), replicas)
	}
	for _, pod := range pods {
		if !Ready(&pod) {
			return fmt.Errorf("pod %s is not Ready", pod.Name)
		}
	}
	return nil
}

// Ready reports whether a pod is Ready and not being deleted.
func Ready(pod *corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}
