package convert

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

// redaction is raised when a value that was recorded as it is becomes a digest, or the reverse.
const redaction = 1

func (cv *Converter) full(kind record.Kind, u *unstructured.Unstructured) (*record.Object, error) {
	o := header(kind, u)
	o.Writer, o.Redaction = SpecWriter(u.GetManagedFields()), redaction
	o.Stamps, o.Setters = cv.verifiedStamps(kind, u), setters(kind, u.GetManagedFields())
	switch kind {
	case record.KindCluster:
		o.Cluster = o.Name
	case record.KindOpsRequest:
		o.StockWrote = kubeBlocksWrote(u.GetManagedFields())
	}

	content := maps.Clone(u.Object)
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "managedFields")
		content["metadata"] = metadata
	}
	r := &redactor{converter: cv, kind: kind, found: secrets{}}
	redacted := &unstructured.Unstructured{Object: r.manifest(content)}
	switch kind {
	case record.KindOpsRequest:
		o.Cluster, _, _ = unstructured.NestedString(redacted.Object, "spec", "clusterName")
	case record.KindServiceDescriptor:
		r.found.markAddresses(redacted)
	}
	cv.remember(o, r.found)
	// Only now are all of the object's own secrets known.
	for _, message := range r.messages {
		message.holder[message.key] = r.scrub(message.text)
	}

	var err error
	if o.Manifest, err = json.Marshal(redacted.Object); err != nil {
		return nil, fmt.Errorf("project %s: %w", o.Ref, err)
	}
	all := func(string) bool { return true }
	o.Labels, o.Annotations = filter(redacted.GetLabels(), all), filter(redacted.GetAnnotations(), all)
	o.Parse()
	return o, nil
}
