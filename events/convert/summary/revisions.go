package summary

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/redact"
)

// revisions returns those that an InstanceSet leaves a pod at, or nil if it has so many pods that it has compressed them.
func revisions(set *unstructured.Unstructured) (all []string) {
	for _, field := range []string{"updateRevisions", "deferredUpdatedRevisions"} {
		byPod, _, _ := unstructured.NestedStringMap(set.Object, "status", field) // What cannot be read is not known.
		if _, compressed := byPod["zstd"]; compressed {
			return nil
		}
		for _, revision := range byPod {
			all = append(all, clip(redact.ScrubForms(revision)))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
