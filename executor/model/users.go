package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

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
	defer w.settle()
	ref := Ref(record.Kind(u.GetKind()), u.GetName())
	if ref.Namespace != "" && u.GetNamespace() != "" {
		ref.Namespace = u.GetNamespace()
	}
	o := w.objects[ref]
	if o == nil || o.content == nil {
		_, err := w.create(ref, raw, Entry{Writer: writer})
		return err
	}
	metadata := map[string]any{}
	for _, field := range []string{"labels", "annotations"} {
		if values, found, _ := unstructured.NestedFieldNoCopy(u.Object, "metadata", field); found {
			metadata[field] = values
		}
	}
	next := merge(o.content, map[string]any{"metadata": metadata})
	next["spec"] = u.Object["spec"]
	return w.admitAndReplace(o, next, Entry{Writer: writer})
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

// Write makes a write for someone other than the engine. No fault refuses it.
func (w *World) Write(writer string, step record.Step) error {
	defer w.settle()
	if _, err := w.write(step, step.Body, Entry{Writer: writer}); err != nil {
		return fmt.Errorf("%s %s: %w", step.Verb, step.Target, err)
	}
	return nil
}

// Warning leaves a Warning Event on an object, as some controller would.
func (w *World) Warning(about record.Ref, reason, message string) {
	if o := w.objects[about]; o != nil {
		w.emit(o, record.Event{Reason: reason, Message: message, Last: w.stamp()})
	}
}
