package convert

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// Metadata returns a record with what every kind keeps.
func Metadata(row kinds.Row, m metav1.Object) *record.Object {
	o := &record.Object{
		Ref:             record.Ref{Kind: row.Kind, Namespace: m.GetNamespace(), Name: m.GetName()},
		UID:             string(m.GetUID()),
		ResourceVersion: m.GetResourceVersion(),
		Generation:      m.GetGeneration(),
		Created:         m.GetCreationTimestamp().UTC(),
		Finalizers:      append([]string(nil), m.GetFinalizers()...),
	}
	// The timestamp is the end of the grace period, not the moment of asking.
	if deadline := m.GetDeletionTimestamp(); deadline != nil {
		o.Deleting = deadline.UTC()
		if grace := m.GetDeletionGracePeriodSeconds(); grace != nil {
			o.Deleting = o.Deleting.Add(-time.Duration(*grace) * time.Second)
		}
	}
	// A Cluster owns nothing outside its namespace.
	if !row.ClusterScoped {
		o.Cluster = owningCluster(m)
	}
	return o
}

func owningCluster(m metav1.Object) string {
	if labels := m.GetLabels(); labels[apis.LabelManagedBy] == apis.ManagedBy && labels[apis.LabelInstance] != "" {
		return labels[apis.LabelInstance]
	}
	if annotations := m.GetAnnotations(); annotations[record.AnnotationApplied] != "" && annotations[record.AnnotationCluster] != "" {
		return annotations[record.AnnotationCluster]
	}
	for _, owner := range m.GetOwnerReferences() {
		if owner.APIVersion != "" && record.KindOf(owner.APIVersion, owner.Kind) == record.KindCluster {
			return owner.Name
		}
	}
	return ""
}

func plannersReadLabel(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	if !qualified {
		return key == apis.LabelRevision
	}
	return inDomain(domain, "kubeblocks.io") || inDomain(domain, "opslog.io") || domain == "app.kubernetes.io"
}

func plannersReadAnnotation(key string) bool {
	switch key {
	case apis.AnnotationRestart, apis.AnnotationRoleVersion, apis.AnnotationClaimPrefix, record.AnnotationNodeOnce:
		return true
	}
	return strings.HasPrefix(key, "opslog.io/")
}

func inDomain(name, domain string) bool {
	return name == domain || strings.HasSuffix(name, "."+domain)
}

// filter returns a copy of the entries to keep, or nil if there are none.
func filter(m map[string]string, keep func(key string) bool) map[string]string {
	var kept map[string]string
	for key, value := range m {
		if keep(key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

// kubeBlocksManager begins the user agent of KubeBlocks' manager, and so its name as a field manager.
const kubeBlocksManager = "kubeblocks"

// kubeBlocksWrote returns when KubeBlocks' ops controller last wrote an OpsRequest's status or finalizer, or zero.
func kubeBlocksWrote(entries []metav1.ManagedFieldsEntry) (last time.Time) {
	for _, entry := range entries {
		if entry.Time == nil || entry.FieldsV1 == nil || !strings.HasPrefix(strings.ToLower(entry.Manager), kubeBlocksManager) {
			continue
		}
		fields, _ := entry.FieldsV1.MarshalJSON()
		byOpsController := entry.Subresource == "status" || bytes.Contains(fields, []byte(apis.FinalizerOps))
		if byOpsController && entry.Time.After(last) {
			last = entry.Time.UTC()
		}
	}
	return last
}

// SpecWriter returns the newest manager that owns part of the spec. Times are
// whole seconds; of several in one second, the last listed is taken.
func SpecWriter(entries []metav1.ManagedFieldsEntry) string {
	writer, _, _ := lastSpecWrite(entries)
	return writer
}

func lastSpecWrite(entries []metav1.ManagedFieldsEntry) (writer string, newest time.Time, tied bool) {
	for _, entry := range entries {
		if entry.Subresource == "status" || entry.FieldsV1 == nil {
			continue
		}
		var fields map[string]json.RawMessage
		raw, err := entry.FieldsV1.MarshalJSON()
		if err != nil || json.Unmarshal(raw, &fields) != nil || fields["f:spec"] == nil {
			continue
		}
		var at time.Time
		if entry.Time != nil {
			at = entry.Time.UTC()
		}
		switch {
		case writer == "" || at.After(newest):
			writer, newest, tied = entry.Manager, at, false
		case at.Equal(newest) && entry.Manager != writer:
			writer, tied = entry.Manager, true
		}
	}
	return writer, newest, tied
}
