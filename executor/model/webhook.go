package model

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// admitFull plays opslog's webhook, with its real stamps, and returns the manifest to store.
func (w *World) admitFull(ref record.Ref, old, content map[string]any, user string) (map[string]any, error) {
	if !w.Webhook || ref.Kind != record.KindOpsRequest && ref.Kind != record.KindCluster {
		return content, nil
	}
	var before *unstructured.Unstructured
	if old != nil {
		before = &unstructured.Unstructured{Object: old}
	}
	// The merge copies the metadata, which other versions share.
	u := &unstructured.Unstructured{Object: merge(content, map[string]any{"metadata": map[string]any{"namespace": ref.Namespace}})}
	annotations, err := w.summary.Stamp(ref.Kind, before, u, user, w.now)
	if err != nil || maps.Equal(annotations, u.GetAnnotations()) {
		return content, err
	}
	u.SetAnnotations(annotations)
	return u.Object, nil
}

func (w *World) admitAndReplace(o *object, next map[string]any, by Entry) error {
	next, err := w.admitFull(o.Ref, o.content, next, by.Writer)
	if err != nil {
		return err
	}
	return w.replace(o, next, by)
}
