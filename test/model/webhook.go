package model

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/opslog/opslog/events/record"
)

// admit plays opslog's webhook, with its real stamps, and returns the manifest to store.
func (w *World) admit(ref record.Ref, old, content map[string]any) (map[string]any, error) {
	if stamped := len(record.Controls(ref.Kind)) > 0; !w.Webhook || !stamped {
		return content, nil
	}
	var before *unstructured.Unstructured
	if old != nil {
		before = &unstructured.Unstructured{Object: old}
	}
	// Other versions share the metadata.
	u := &unstructured.Unstructured{Object: maps.Clone(content)}
	u.Object["metadata"] = maps.Clone(content["metadata"].(map[string]any))
	u.SetNamespace(ref.Namespace)
	annotations, err := w.stamper.Stamp(ref.Kind, before, u, w.writing.Writer, w.Now())
	if err != nil || maps.Equal(annotations, u.GetAnnotations()) {
		return content, err
	}
	u.SetAnnotations(annotations)
	return u.Object, nil
}

// checkSeals does for an op or an OpsRollout what a Converter would, in a World that has none.
func (w *World) checkSeals(op *record.Object) {
	if w.Converter != nil || op.Annotations[record.StampSubmitted] == "" {
		return
	}
	u := &unstructured.Unstructured{}
	if kjson.Unmarshal(op.Manifest, &u.Object) != nil {
		return
	}
	if sealed, err := w.stamper.Object(u); err == nil {
		op.Stamps = sealed.Stamps
	}
}
