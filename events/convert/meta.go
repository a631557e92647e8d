package convert

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

const (
	kubeblocksDomain = "kubeblocks.io"
	ownPrefix        = "opslog.io/"
)

// header projects the metadata that every kind keeps.
func header(kind record.Kind, m metav1.Object) *record.Object {
	o := &record.Object{
		Ref:             record.Ref{Kind: kind, Namespace: m.GetNamespace(), Name: m.GetName()},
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
	if _, namespaced := kinds.Resource(kind); namespaced && kind != record.KindEvent {
		o.Cluster = owningCluster(m)
	}
	return o
}

func owningCluster(m metav1.Object) string {
	if labels := m.GetLabels(); labels[apis.LabelManagedBy] == apis.ManagedBy && labels[apis.LabelInstance] != "" {
		return labels[apis.LabelInstance]
	}
	for _, owner := range m.GetOwnerReferences() {
		if group, _, _ := strings.Cut(owner.APIVersion, "/"); owner.Kind == string(record.KindCluster) && inDomain(group, kubeblocksDomain) {
			return owner.Name
		}
	}
	return ""
}

// summaryHeader is header with the labels and annotations that planners read.
func summaryHeader(kind record.Kind, m metav1.Object) *record.Object {
	o := header(kind, m)
	o.Ownerless = (kind == record.KindPod || kind == record.KindService) && len(m.GetOwnerReferences()) == 0
	o.Labels = filter(m.GetLabels(), func(key string) bool {
		domain, _, qualified := strings.Cut(key, "/")
		return key == apis.LabelRevision ||
			qualified && (inDomain(domain, kubeblocksDomain) || inDomain(domain, "opslog.io") || domain == "app.kubernetes.io")
	})
	o.Annotations = filter(m.GetAnnotations(), func(key string) bool {
		return strings.HasPrefix(key, ownPrefix) || key == apis.AnnotationRestart || key == apis.AnnotationRoleVersion
	})
	return o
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

// SpecWriter returns the newest manager that owns part of the spec. Times are
// whole seconds; of several in one second, the last listed is taken.
func SpecWriter(entries []metav1.ManagedFieldsEntry) string {
	var writer string
	var newest time.Time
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
			at = entry.Time.Time
		}
		if !at.Before(newest) {
			writer, newest = entry.Manager, at
		}
	}
	return writer
}

func latest(times ...time.Time) time.Time {
	return slices.MaxFunc(times, time.Time.Compare).UTC()
}
