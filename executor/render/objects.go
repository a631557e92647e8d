package render

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// Component is the component, or the shard, that an externally managed config is for.
type Component struct {
	Cluster    *unstructured.Unstructured
	Definition *appsv1.ComponentDefinition
	// Spec has the component's own name, which for a shard is not the sharding's, and the service version that it resolves to.
	Spec          *appsv1.ClusterComponentSpec
	ClusterDomain string
}

// objects returns the built-in ones under the names that KubeBlocks gives them, as plain JSON.
func (c *Component) objects() (map[string]any, error) {
	if len(c.Definition.Spec.Runtime.Containers) == 0 {
		return nil, errors.New("the definition has no containers")
	}
	cluster := c.Cluster.DeepCopy()
	cluster.SetManagedFields(nil)
	// KubeBlocks annotates every Cluster, so templates take the field for granted.
	if len(cluster.GetAnnotations()) == 0 {
		cluster.SetAnnotations(map[string]string{})
	}
	pod := c.podSpec()
	return decode[map[string]any](map[string]any{
		"cluster": cluster.Object, "component": c.fields(pod), "podSpec": pod, "clusterDomain": c.ClusterDomain,
	})
}

// podSpec is the definition's, with the Cluster's resources, env and volumes. Vars, images and the sidecar come later.
func (c *Component) podSpec() *corev1.PodSpec {
	pod := c.Definition.Spec.Runtime.DeepCopy()
	if r := c.Spec.Resources; r.Requests != nil || r.Limits != nil {
		pod.Containers[0].Resources = r
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			containers[i].Env = append(containers[i].Env, c.Spec.Env...)
		}
	}
	pod.Volumes = slices.Concat(pod.Volumes, c.Spec.Volumes)
	return pod
}

func (c *Component) fields(pod *corev1.PodSpec) map[string]any {
	def, spec := &c.Definition.Spec, c.Spec
	fields := map[string]any{
		"namespace": c.Cluster.GetNamespace(), "clusterName": c.Cluster.GetName(), "clusterUID": c.Cluster.GetUID(),
		"name": spec.Name, "fullCompName": c.Cluster.GetName() + "-" + spec.Name,
		"compDefName": c.Definition.Name, "ServiceKind": def.ServiceKind, "serviceVersion": spec.ServiceVersion,
		"replicas": spec.Replicas, "resources": spec.Resources, "podSpec": pod, "tlsConfig": nil,
	}
	if spec.TLS {
		fields["tlsConfig"] = map[string]any{"enable": true, "issuer": spec.Issuer}
	}
	var claims []corev1.PersistentVolumeClaimTemplate
	for _, claim := range spec.VolumeClaimTemplates {
		claims = append(claims, corev1.PersistentVolumeClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: claim.Name}, Spec: claim.Spec})
	}
	maps.Copy(fields, unlessEmpty("volumeClaimTemplates", claims))
	maps.Copy(fields, unlessEmpty("instances", spec.Instances))
	maps.Copy(fields, unlessEmpty("offlineInstances", spec.OfflineInstances))
	maps.Copy(fields, unlessEmpty("roles", def.Roles))
	maps.Copy(fields, unlessEmpty("componentServices", def.Services))
	return fields
}

func unlessEmpty[T any](name string, list []T) map[string]any {
	if len(list) == 0 {
		return nil
	}
	return map[string]any{name: list}
}

// decode returns a value as a T, by way of JSON.
func decode[T any](value any) (result T, err error) {
	raw, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(raw, &result)
	}
	return result, err
}
