package workload

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

const releaseStable = "stable"

func (p *Planner) generation() string { return strconv.FormatInt(p.l.Object.Generation, 10) }

func (p *Planner) clusterLabels() map[string]string {
	return map[string]string{apis.LabelManagedBy: apis.ManagedBy, apis.LabelInstance: p.l.Cluster.Name}
}

func (its *instanceSet) workloadLabels() map[string]string {
	return map[string]string{
		apis.LabelManagedBy: apis.ManagedBy, apis.LabelWorkloadManagedBy: "InstanceSet", apis.LabelWorkloadInstance: its.Workload,
	}
}

// memberLabels are those of pods and their claims.
func (its *instanceSet) memberLabels(template string) map[string]string {
	labels := merged(its.p.clusterLabels(), its.workloadLabels())
	labels[apis.LabelComponent], labels[apis.LabelReleasePhase] = its.Name, releaseStable
	labels[apis.LabelDefinition], labels[apis.LabelServiceVersion] = its.Component.Def.Name, its.Component.Version
	if its.Component.Sharding != nil {
		labels[apis.LabelSharding] = its.Component.Name
	}
	if template != "" {
		labels[apis.LabelInstanceTemplate] = template
	}
	return labels
}

func (p *Planner) create(kind record.Kind, meta metav1.ObjectMeta, spec any, why string) record.Step {
	meta.Namespace = p.l.Cluster.Namespace
	manifest := draft.Fields{"apiVersion": kind.GroupKind().WithVersion("v1").GroupVersion().String(), "kind": kind.Name(), "metadata": meta}
	if spec != nil {
		manifest["spec"] = spec
	}
	return record.Step{Verb: record.VerbCreate, Target: p.d.Ref(kind, meta.Name), Why: why, Body: draft.JSON(manifest)}
}

func (its *instanceSet) createClaim(pod string, template appsv1.VolumeClaimTemplate) record.Step {
	pt, spec := its.podTemplateOf(pod), template.Spec
	if len(spec.AccessModes) == 0 {
		spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	// KubeBlocks' manifests write "" for the default class, which Kubernetes takes for none.
	if ptr.Deref(spec.StorageClassName, "") == "" {
		spec.StorageClassName = nil
	}
	annotations := merged(pt.annotations, template.Annotations)
	delete(annotations, apis.AnnotationRestart)
	if its.founder(pod) {
		annotations[annotationFounder] = "true"
	}
	if its.joining(pod) {
		annotations[annotationJoining] = its.p.generation()
	}
	its.markIfEmpty(pod, annotations)
	if prefix := template.PersistentVolumeClaimName; prefix != "" {
		annotations[apis.AnnotationClaimPrefix] = prefix
	}
	return its.p.create(record.KindClaim, metav1.ObjectMeta{
		Name:        apis.ClaimNameOf(template, its.Workload, pod),
		Labels:      merged(template.Labels, pt.labels, map[string]string{apis.LabelPodName: pod, apis.LabelClaimTemplate: template.Name}),
		Annotations: annotations,
	}, spec, "storage for "+pod)
}

func (its *instanceSet) createPod(name, why string) record.Step {
	pt := its.podTemplateOf(name)
	meta := metav1.ObjectMeta{
		Name:            name,
		OwnerReferences: its.p.owners(),
		Labels:          merged(pt.labels, map[string]string{apis.LabelPodName: name, apis.LabelRevision: pt.revision}),
		Annotations: merged(pt.annotations, map[string]string{
			annotationApplied:    pt.applied,
			annotationResources:  resourcesHash(pt.resources),
			annotationGeneration: its.p.generation(),
		}),
	}
	var names []string
	for _, e := range pt.env {
		if e.Value != "" {
			names = append(names, e.Name)
		}
	}
	if len(names) > 0 {
		meta.Annotations[apis.AnnotationEnv] = strings.Join(names, ",")
	}
	if its.joining(name) {
		meta.Annotations[annotationJoining] = "true"
	}
	if its.founder(name) {
		meta.Annotations[annotationFounder] = "true"
	}
	its.markIfEmpty(name, meta.Annotations)
	maps.Copy(meta.Annotations, its.settingsAnnotations())
	maps.Copy(meta.Annotations, its.tlsAnnotations())
	maps.Copy(meta.Annotations, its.preTerminateAnnotations())
	step := its.p.create(record.KindPod, meta, its.podSpec(name, pt), why)
	if len(its.d.View.Epoch.PullSecrets) > 0 {
		step.Content = &record.Content{AccountPullSecrets: true}
	}
	return step
}

func (its *instanceSet) podSpec(name string, pt *podTemplate) *corev1.PodSpec {
	c := its.Component
	spec := c.Def.Spec.Runtime.DeepCopy()
	spec.Hostname, spec.Subdomain = name, apis.HeadlessServiceName(its.Workload)
	spec.ServiceAccountName = its.serviceAccount()
	spec.RuntimeClassName = cmp.Or(its.p.l.Cluster.Spec.RuntimeClassName, spec.RuntimeClassName)
	spec.SchedulerName = cmp.Or(pt.scheduling.SchedulerName, spec.SchedulerName)
	spec.NodeName = cmp.Or(pt.scheduling.NodeName, spec.NodeName)
	spec.NodeSelector = merged(spec.NodeSelector, pt.scheduling.NodeSelector)
	for _, asked := range its.demand.Nodes {
		if asked.Pod == name {
			spec.NodeSelector = merged(spec.NodeSelector, map[string]string{corev1.LabelHostname: asked.Node})
		}
	}
	spec.Affinity = its.shardAffinity(cmp.Or(pt.scheduling.Affinity, spec.Affinity))
	spec.Tolerations = append(spec.Tolerations, pt.scheduling.Tolerations...)
	spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, pt.scheduling.TopologySpreadConstraints...)
	spec.Containers[0].Resources = pt.resources
	spec.Containers = slices.DeleteFunc(spec.Containers, named(disabledExporter(c)))

	setVolume := func(volume corev1.Volume) {
		spec.Volumes = append(slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }), volume)
	}
	for _, volume := range slices.Concat(its.fileVolumes(), its.certificateVolumes(), c.Spec.Volumes) {
		setVolume(*volume.DeepCopy())
	}
	for _, claim := range pt.claims {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: apis.ClaimNameOf(claim, its.Workload, name)}
		setVolume(corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
	}
	tools := its.addTools(spec)
	for container := range allContainers(spec) {
		container.Image = its.mirrored(cmp.Or(c.Images[container.Name], tools[container.Name]))
		its.setEnv(container, pt.env)
		for _, mount := range container.VolumeMounts {
			if !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
				setVolume(corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
			}
		}
	}
	its.mountTLS(spec)
	if its.agent != nil {
		its.addAgent(spec, pt)
	}
	its.applySettings(spec)
	its.sizeHelpers(spec)
	for container := range allContainers(spec) {
		// This puts a crashed container's last words where why can read them.
		container.TerminationMessagePolicy = cmp.Or(container.TerminationMessagePolicy, corev1.TerminationMessageFallbackToLogsOnError)
	}
	for _, volume := range spec.Volumes {
		if dir := volume.EmptyDir; dir != nil && dir.Medium == corev1.StorageMediumMemory && dir.SizeLimit == nil {
			sizes := []resource.Quantity{resource.MustParse("64Mi"), *pt.resources.Requests.Memory(), *pt.resources.Limits.Memory()}
			dir.SizeLimit = new(slices.MaxFunc(sizes, func(a, b resource.Quantity) int { return a.Cmp(b) }))
		}
	}
	return spec
}

// allContainers yields the init containers and then the others.
func allContainers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				if !yield(&containers[i]) {
					return
				}
			}
		}
	}
}

// disabledExporter returns the name of the container that disableExporter leaves out, or "".
func disabledExporter(c *layout.Component) string {
	exporter := c.Def.Spec.Exporter
	if exporter == nil || !ptr.Deref(c.Spec.DisableExporter, false) || exporter.ContainerName == c.Def.Spec.Runtime.Containers[0].Name {
		return ""
	}
	return exporter.ContainerName
}
