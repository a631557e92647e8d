package manager

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// podChange is what it takes to bring a pod up to date.
type podChange int

const (
	noChange podChange = iota
	newImage
	recreate
)

func change(c *component, pod *record.Object) podChange {
	if pod.Labels[apis.LabelRevision] != revision(c.set, instanceOf(c, pod).Template) {
		return recreate
	}
	for _, container := range pod.Pod.Containers {
		if image, found := c.set.Release.Images[container.Name]; found && image != container.Image {
			return newImage
		}
	}
	return noChange
}

func template(spec *appsv1.ClusterComponentSpec, name string) *appsv1.InstanceTemplate {
	if i := slices.IndexFunc(spec.Instances, func(t appsv1.InstanceTemplate) bool { return t.Name == name }); i >= 0 {
		return &spec.Instances[i]
	}
	return &appsv1.InstanceTemplate{}
}

// resources returns those of the first container: the component's, under those of an instance template.
func resources(spec *appsv1.ClusterComponentSpec, name string) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, layer := range []*corev1.ResourceRequirements{&spec.Resources, template(spec, name).Resources} {
		if layer != nil {
			maps.Copy(r.Requests, layer.Requests)
			maps.Copy(r.Limits, layer.Limits)
		}
	}
	return r
}

// revision covers all that needs a new pod. Resources do, as they do with KubeBlocks' default feature gates.
func revision(s *instanceSet, name string) string {
	r, own := resources(s.Component, name), template(s.Component, name)
	if len(r.Requests) == 0 {
		r.Requests = r.Limits
	}
	inputs := []any{
		r.Requests.Cpu().MilliValue(), r.Requests.Memory().MilliValue(), r.Limits.Cpu().MilliValue(), r.Limits.Memory().MilliValue(),
		s.Component.Annotations[apis.AnnotationRestart], s.Component.Env, s.Component.Volumes, s.Component.SchedulingPolicy,
		own.Env, own.SchedulingPolicy,
	}
	for _, container := range s.Release.spec.Runtime.Containers {
		inputs = append(inputs, container.Name, container.Command, container.Args, container.Env)
	}
	return fmt.Sprintf("%.5x", sha256.Sum256(encode(inputs)))
}

func instanceLabels(c *component, instance apis.Instance) map[string]string {
	labels := c.labels()
	labels[apis.LabelDefinition], labels[apis.LabelServiceVersion] = c.set.Release.Definition, c.set.Release.Version
	labels[apis.LabelWorkloadManagedBy], labels[apis.LabelWorkloadInstance] = string(record.KindInstanceSet), c.workload()
	if labels[apis.LabelPodName] = instance.Name; instance.Template != "" {
		labels[apis.LabelInstanceTemplate] = instance.Template
	}
	return labels
}

// buildPod returns as much of a pod as the model and the log look at.
func buildPod(c *component, instance apis.Instance) *corev1.Pod {
	s := c.set
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: instance.Name, Labels: instanceLabels(c, instance)}}
	pod.OwnerReferences, pod.Spec.Hostname = ownedBy(record.KindInstanceSet, c.workload()), instance.Name
	pod.Labels[apis.LabelRevision] = revision(s, instance.Template)
	if stamp := s.Component.Annotations[apis.AnnotationRestart]; stamp != "" {
		pod.Annotations = map[string]string{apis.AnnotationRestart: stamp}
	}
	for _, container := range s.Release.spec.Runtime.Containers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: container.Name, Image: s.Release.Images[container.Name]})
	}
	pod.Spec.Containers[0].Resources = resources(s.Component, instance.Template)
	if s.Release.spec.LifecycleActions != nil {
		ports := []corev1.ContainerPort{{Name: "http", ContainerPort: apis.AgentPort}}
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: apis.AgentContainer, Image: "kubeblocks-tools", Ports: ports})
	}
	for _, claim := range buildClaims(c, instance) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Labels[apis.LabelClaimTemplate], VolumeSource: source})
	}
	return pod
}

// buildClaims returns a pod's claims. An instance template's replace the component's of the same name.
func buildClaims(c *component, instance apis.Instance) (claims []*corev1.PersistentVolumeClaim) {
	spec := c.set.Component
	own := template(spec, instance.Template).VolumeClaimTemplates
	for i, t := range slices.Concat(own, spec.VolumeClaimTemplates) {
		metadata := metav1.ObjectMeta{Name: apis.ClaimName(t.Name, instance.Name), Labels: instanceLabels(c, instance)}
		metadata.Labels[apis.LabelClaimTemplate] = t.Name
		if prefix := t.PersistentVolumeClaimName; prefix != "" && i >= len(own) {
			metadata.Name = apis.ClaimNameOf(t, c.workload(), instance.Name)
			metadata.Annotations = map[string]string{apis.AnnotationClaimPrefix: prefix}
		}
		if !slices.ContainsFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Labels[apis.LabelClaimTemplate] == t.Name }) {
			claims = append(claims, &corev1.PersistentVolumeClaim{ObjectMeta: metadata, Spec: t.Spec})
		}
	}
	return claims
}
