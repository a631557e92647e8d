package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

func full(kind record.Kind) bool { return !kinds.Get(kind).BuiltIn() }

func (w *World) stampText() string { return w.stamp().Format(time.RFC3339) }

func (w *World) createFull(writer string, step record.Step) (*object, error) {
	ref := step.Target
	var content map[string]any
	if err := kjson.Unmarshal(step.Body, &content); err != nil {
		return nil, err
	}
	content, err := w.admit(ref, nil, content)
	if err != nil {
		return nil, err
	}
	metadata := map[string]any{"uid": w.newUID(), "generation": int64(1), "creationTimestamp": w.stampText(), "namespace": nil}
	if ref.Namespace != "" {
		metadata["namespace"] = ref.Namespace
	}
	o := &object{Object: &record.Object{Ref: ref}}
	if err := w.store(o, merge(content, map[string]any{"metadata": metadata, "status": nil}), writer); err != nil {
		return nil, err
	}
	return w.insert(o), nil
}

func (w *World) patchFull(o *object, writer string, step record.Step) error {
	verb, body := step.Verb, step.Body
	var patch, next map[string]any
	switch {
	case verb == record.VerbEdit, verb == record.VerbStatus && step.HasJSONPatch():
		edited, err := applyJSONPatch(o.content, body)
		if err == nil {
			err = kjson.Unmarshal(edited, &next)
		}
		if err != nil {
			return cmp.Or(staleEdit(o, body), err)
		}
	case verb == record.VerbPatch, verb == record.VerbStatus:
		if err := kjson.Unmarshal(body, &patch); err != nil {
			return err
		}
		next = merge(o.content, patch)
	default:
		return fmt.Errorf("a %s has no %s", o.Kind, verb)
	}
	if (&unstructured.Unstructured{Object: next}).GetResourceVersion() != o.ResourceVersion {
		return ErrConflict
	}
	// The status is a subresource: a write changes it alone, or all but it.
	status := o.content["status"]
	if verb == record.VerbStatus {
		status, next = next["status"], maps.Clone(o.content)
	}
	if next["status"] = status; status == nil {
		delete(next, "status")
	}
	next, err := w.admit(o.Ref, o.content, next)
	if err != nil {
		return err
	}
	return w.replace(o, writer, next)
}

func applyJSONPatch(content map[string]any, body []byte) ([]byte, error) {
	patch, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, err
	}
	before, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	return patch.Apply(before)
}

// staleEdit returns a conflict for an edit that begins by naming another version.
func staleEdit(o *object, body []byte) error {
	var edit []struct {
		Path  string
		Value any
	}
	namesVersion := json.Unmarshal(body, &edit) == nil && len(edit) > 0 && edit[0].Path == "/metadata/resourceVersion"
	if namesVersion && edit[0].Value != o.ResourceVersion {
		return ErrConflict
	}
	return nil
}

// replace gives a custom resource a new manifest, unless that changes nothing.
func (w *World) replace(o *object, writer string, next map[string]any) error {
	if reflect.DeepEqual(o.content, next) {
		return nil
	}
	u := unstructured.Unstructured{Object: next}
	if o.Terminating() && len(u.GetFinalizers()) > len(o.Finalizers) {
		return errors.New("no new finalizers can be added if the object is being deleted")
	}
	if reflect.DeepEqual(o.content["spec"], next["spec"]) {
		writer = o.Writer
	} else {
		next = merge(next, map[string]any{"metadata": map[string]any{"generation": o.Generation + 1}})
	}
	if err := w.store(o, next, writer); err != nil {
		return err
	}
	if o.Terminating() && len(o.Finalizers) == 0 {
		w.remove(o)
	}
	return nil
}

func (w *World) store(o *object, content map[string]any, writer string) error {
	content = merge(content, map[string]any{"metadata": map[string]any{"resourceVersion": w.nextVersion()}})
	next, err := w.convertFull(o.Ref, &unstructured.Unstructured{Object: content})
	if err != nil {
		return err
	}
	next.Writer, next.Managers, o.content = writer, ownedBy(writer, content), content
	w.publish(o, new(w.amended(*next)))
	return nil
}

// ownedBy gives the whole spec to its last writer.
func ownedBy(writer string, content map[string]any) record.Managers {
	spec, _ := content["spec"].(map[string]any)
	if writer == "" {
		return nil
	}
	managers := record.Managers{}
	for _, field := range slices.Sorted(maps.Keys(spec)) {
		managers[writer] = append(managers[writer], "spec."+field)
	}
	return managers
}

func (w *World) convertFull(ref record.Ref, u *unstructured.Unstructured) (o *record.Object, err error) {
	if w.Converter != nil {
		return w.Converter.Object(u)
	}
	o = convert.Metadata(kinds.Get(ref.Kind), u)
	o.Ref, o.Labels, o.Annotations = ref, u.GetLabels(), u.GetAnnotations()
	switch ref.Kind {
	case record.KindCluster:
		o.Cluster = o.Name
	case record.KindOpsRequest:
		o.Cluster, _, _ = unstructured.NestedString(u.Object, "spec", "clusterName")
	case record.KindOpsRollout:
		o.Cluster = record.OpsRolloutKey(ref.Namespace, ref.Name).Name
	}
	o.Manifest, err = json.Marshal(u.Object)
	o.Parse()
	return o, err
}

// merge is a JSON merge patch that shares what it does not change. Most writes
// are such patches, and a library would encode and decode the object for each.
func merge(base, patch map[string]any) map[string]any {
	merged := make(map[string]any, len(base)+len(patch))
	maps.Copy(merged, base)
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case map[string]any:
			inner, _ := merged[key].(map[string]any)
			merged[key] = merge(inner, value)
		default:
			merged[key] = value
		}
	}
	return merged
}
