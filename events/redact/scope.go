package redact

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// A scope is a set of values that a step may draw on: those of a namespace, of one Backup, or one of these two.
type scope record.Ref

var (
	clusterScoped = scope{}
	addresses     = scope{Kind: record.KindServiceDescriptor}
)

func scopesOfValue(holder record.Ref, s secret) []scope {
	scopes := []scope{{Namespace: holder.Namespace}}
	switch {
	case holder.Kind == record.KindBackup:
		return append(scopes, scope(holder))
	case s.address:
		return append(scopes, addresses)
	}
	return scopes
}

func scopesOfStep(step record.Step) []scope {
	scopes := []scope{{Namespace: step.Target.Namespace}, clusterScoped}
	switch kind := step.Target.Kind; {
	case step.Verb == record.VerbCreate && kind == record.KindCluster:
		return append(scopes, restoredFrom(step.Body)...)
	// These are made from markers, which a user can write.
	case step.Verb == record.VerbStatus, kind == record.KindCluster, kind == record.KindOpsRequest:
		return scopes
	}
	return append(scopes, addresses)
}

// restoredFrom returns the Backups that the manifest of a new Cluster names.
func restoredFrom(manifest []byte) (backups []scope) {
	var cluster metav1.PartialObjectMetadata
	var sources map[string]struct{ Namespace, Name string }
	if json.Unmarshal(manifest, &cluster) != nil {
		return nil
	}
	if json.Unmarshal([]byte(cluster.Annotations[apis.AnnotationRestoreFrom]), &sources) != nil {
		return nil
	}
	for _, source := range sources {
		backups = append(backups, scope{Kind: record.KindBackup, Namespace: source.Namespace, Name: source.Name})
	}
	return backups
}

// markAddresses marks what a redacted ServiceDescriptor offers to other namespaces.
func (s secrets) markAddresses(descriptor *unstructured.Unstructured) {
	for _, field := range []string{"endpoint", "host", "port", "podFQDNs"} {
		digest, _, _ := unstructured.NestedString(descriptor.Object, "spec", field, "value")
		if found, hidden := s[digest]; hidden {
			found.address = true
			s[digest] = found
		}
	}
}
