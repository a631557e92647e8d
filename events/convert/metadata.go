package convert

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// metadata returns a record with what every kind keeps.
func metadata(row kinds.Row, m metav1.Object) *record.Object {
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
	return strings.HasPrefix(key, "opslog.io/") || key == apis.AnnotationRestart || key == apis.AnnotationRoleVersion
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
