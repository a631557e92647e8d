package model

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

// Apply puts each object of a YAML or JSON stream, as Put does.
func (w *World) Apply(writer string, manifests []byte) error {
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests), 4096)
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(raw) == 0 || string(raw) == "null" {
			continue
		}
		if err := w.Put(writer, raw); err != nil {
			return err
		}
	}
}

// Put creates an object, given as anything that encodes as its manifest, kind
// included. If a custom resource exists already, its spec is replaced and its
// labels and annotations are merged.
func (w *World) Put(writer string, manifest any) error {
	raw, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	var u unstructured.Unstructured
	if err := kjson.Unmarshal(raw, &u.Object); err != nil {
		return err
	}
	ref := Ref(record.KindOf(u.GetAPIVersion(), u.GetKind()), u.GetName())
	if ref.Namespace != "" && u.GetNamespace() != "" {
		ref.Namespace = u.GetNamespace()
	}
	content, _ := w.Stored(ref)
	if content == nil {
		return w.Write(writer, record.Step{Verb: record.VerbCreate, Target: ref, Body: raw})
	}
	old := &unstructured.Unstructured{Object: content}
	edits := []map[string]any{{"op": "add", "path": "/spec", "value": u.Object["spec"]}}
	mergeInto := func(path string, has, given map[string]string) {
		if len(given) > 0 {
			edits = append(edits, map[string]any{"op": "add", "path": path, "value": labels.Merge(has, given)})
		}
	}
	mergeInto("/metadata/labels", old.GetLabels(), u.GetLabels())
	mergeInto("/metadata/annotations", old.GetAnnotations(), u.GetAnnotations())
	patch, err := json.Marshal(edits)
	return errors.Join(err, w.Patch(writer, ref, patch))
}

// Patch applies a JSON patch, if patch is an array, or else a merge patch.
func (w *World) Patch(writer string, ref record.Ref, patch []byte) error {
	verb := record.VerbPatch
	if bytes.HasPrefix(bytes.TrimSpace(patch), []byte("[")) {
		verb = record.VerbEdit
	}
	return w.Write(writer, record.Step{Verb: verb, Target: ref, Body: patch})
}

// Delete asks for an object's deletion.
func (w *World) Delete(writer string, ref record.Ref) error {
	return w.Write(writer, record.Step{Verb: record.VerbDelete, Target: ref})
}

// Write makes a write for a user. No fault refuses it.
func (w *World) Write(writer string, step record.Step) error {
	defer w.Settle()
	if _, err := w.Send(writer, step); err != nil {
		return fmt.Errorf("%s %s: %w", step.Verb, step.Target, err)
	}
	return nil
}
