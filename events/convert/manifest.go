package convert

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// manifest converts an object of a kind that is recorded in full.
func (cv *Converter) manifest(row kinds.Row, u *unstructured.Unstructured) (*record.Object, error) {
	o, managers := metadata(row, u), u.GetManagedFields()
	o.Writer, o.Setters = redact.ScrubForms(SpecWriter(managers)), setters(row.Kind, managers)
	o.Stamps, o.Redaction = cv.Verified(row.Kind, u), redact.Version

	content := maps.Clone(u.Object)
	if fields, ok := content["metadata"].(map[string]any); ok {
		fields = maps.Clone(fields)
		delete(fields, "managedFields")
		content["metadata"] = fields
	}
	redacted := cv.Manifest(o, content)
	switch row.Kind {
	case record.KindCluster:
		o.Cluster = o.Name
	case record.KindOpsRequest:
		o.Cluster, _, _ = unstructured.NestedString(redacted.Object, "spec", "clusterName")
		o.StockWrote = kubeBlocksWrote(managers)
	}

	var err error
	if o.Manifest, err = json.Marshal(redacted.Object); err != nil {
		return nil, fmt.Errorf("convert %s: %w", o.Ref, err)
	}
	all := func(string) bool { return true }
	o.Labels, o.Annotations = filter(redacted.GetLabels(), all), filter(redacted.GetAnnotations(), all)
	o.Parse()
	return o, nil
}
