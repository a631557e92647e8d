package summary

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// LabelBackup names the Backup that a Job or a pod works for.
const LabelBackup = "dataprotection.kubeblocks.io/backup-name"

// workLabels are how KubeBlocks says what it made an object for. What runs in KubeBlocks' own namespace has the second label too.
var workLabels = []struct {
	kind            record.Kind
	name, namespace string
}{
	{record.KindJob, "job-name", ""},
	{record.KindJob, "batch.kubernetes.io/job-name", ""},
	{record.KindBackup, LabelBackup, "dataprotection.kubeblocks.io/backup-namespace"},
	{record.KindRestore, "dataprotection.kubeblocks.io/restore", "dataprotection.kubeblocks.io/restore-namespace"},
	{record.KindOpsRequest, apis.LabelOpsName, "operations.kubeblocks.io/ops-namespace"},
}

// LinkWork sets WorksFor in the summary of a task, a Job or a pod that is no member.
func LinkWork(m metav1.Object, o *record.Object) {
	worker := o.Kind == record.KindJob || o.Kind == record.KindPod
	if works := worker || o.Kind.Task(); !works || member(m) {
		return
	}
	link := func(kind record.Kind, namespace, name string) {
		ref := record.Ref{Kind: kind, Namespace: redact.ScrubForms(namespace), Name: redact.ScrubForms(name)}
		// Links lead only upward, so they form no circle.
		above := kind == record.KindOpsRequest || kind == record.KindCluster
		if worker {
			above = kind != o.Kind
		}
		if above && name != "" && !slices.Contains(o.WorksFor, ref) {
			o.WorksFor = append(o.WorksFor, ref)
		}
	}
	labels, home := m.GetLabels(), o.Namespace
	for _, label := range workLabels {
		if label.kind == record.KindJob {
			link(label.kind, o.Namespace, labels[label.name])
			continue
		}
		if worker {
			home = cmp.Or(labels[label.namespace], home)
		}
		link(label.kind, home, labels[label.name])
	}
	for _, owner := range m.GetOwnerReferences() {
		if kind := record.KindOf(owner.APIVersion, owner.Kind); kind.Task() || kind == record.KindJob || kind == record.KindOpsRequest {
			link(kind, o.Namespace, owner.Name)
		}
	}
	if pod, ok := m.(*corev1.Pod); ok && len(o.WorksFor) > 0 {
		link(record.KindOpsRequest, home, customOp(pod))
	}
	switch {
	case !worker:
		link(record.KindCluster, o.Namespace, o.Cluster)
	case len(o.WorksFor) > 0:
		if o.Cluster = ""; o.WorksForTask() {
			link(record.KindCluster, home, labels[apis.LabelInstance])
		}
	}
}

// member reports whether an object is one of a Cluster's own, whatever labels its user gave it.
func member(m metav1.Object) bool {
	ofInstanceSet := func(owner metav1.OwnerReference) bool { return owner.Kind == string(record.KindInstanceSet) }
	return m.GetAnnotations()[record.AnnotationApplied] != "" || slices.ContainsFunc(m.GetOwnerReferences(), ofInstanceSet)
}

// customOp returns the Custom op that a pod runs an action of, or "". Only its environment says.
func customOp(pod *corev1.Pod) string {
	for _, c := range pod.Spec.Containers {
		for _, variable := range c.Env {
			if variable.Name == "KB_OPS_NAME" {
				return variable.Value
			}
		}
	}
	return ""
}
