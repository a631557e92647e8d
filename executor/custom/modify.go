package custom

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	k8sschema "k8s.io/apimachinery/pkg/runtime/schema"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// AnnotationModified lists the latest actions that have patched an object. A JSON patch is not safe to repeat.
const AnnotationModified = "opslog.io/modified-by"

const keptMarks = 32

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// references names the parameters that a resourceModifier may use.
func references(m *opsv1.ResourceModifier) (names []string) {
	texts := []string{m.CompletionProbe.MatchExpressions.Success, m.CompletionProbe.MatchExpressions.Failure}
	for _, patch := range m.JSONPatches {
		texts = append(texts, patch.Value)
	}
	for _, found := range reference.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		names = append(names, found[1])
	}
	return names
}

// arguments returns the parameters that a resourceModifier uses. Any other $(NAME) is the author's own text.
func (s *liveStep) arguments(m *opsv1.ResourceModifier, values map[string]string) (map[string]argument, error) {
	arguments := map[string]argument{}
	for _, name := range references(m) {
		if !s.definition.Spec.Declares(name) {
			continue
		}
		text, given := values[name]
		if !given {
			return nil, Invalid("parameter %s is required, since a patch uses it", name)
		}
		typed, err := s.schema.typed(name, text)
		if err != nil {
			return nil, err
		}
		arguments[name] = argument{text, typed}
	}
	return arguments, nil
}

// patches returns the author's operations. A parameter fills in a text or is one whole value, and never adds structure.
func (s *liveStep) patches(m *opsv1.ResourceModifier, values map[string]string) (all []operation, err error) {
	arguments, err := s.arguments(m, values)
	if err != nil {
		return nil, err
	}
	for _, patch := range m.JSONPatches {
		var value any = patch.Value
		if json.Valid([]byte(patch.Value)) {
			decoder := json.NewDecoder(strings.NewReader(patch.Value))
			decoder.UseNumber()
			_ = decoder.Decode(&value) // It is valid.
		}
		value = fillIn(value, arguments)
		for name, a := range arguments {
			if patch.Value == "$("+name+")" {
				value = a.typed
			}
		}
		all = append(all, operation{patch.Op, patch.Path, value})
	}
	return all, nil
}

func fillIn(value any, arguments map[string]argument) any {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			value[key] = fillIn(child, arguments)
		}
	case []any:
		for i, child := range value {
			value[i] = fillIn(child, arguments)
		}
	case string:
		return reference.ReplaceAllStringFunc(value, func(found string) string {
			if a, known := arguments[reference.FindStringSubmatch(found)[1]]; known {
				return a.text
			}
			return found
		})
	}
	return value
}

// modified returns the object of the step's action, and the parameters that the request itself holds.
func (s *liveStep) modified(ctx context.Context) (record.Ref, map[string]any, map[string]string, error) {
	resource := s.action.ResourceModifier.Resource
	ref := s.local(record.KindFor(k8sschema.GroupKind{Group: resource.APIGroup, Kind: resource.Kind}), resource.Name)
	values := map[string]string{}
	for _, p := range s.schema.withDefaults(s.entry.Parameters) {
		if p.Source() == nil {
			values[p.Name] = p.Value
		}
	}
	object, err := s.API.Get(ctx, ref)
	if err == nil && object == nil {
		err = Invalid("%s does not exist in namespace %s", ref, ref.Namespace)
	}
	return ref, object, values, err
}

func (s *liveStep) modify(ctx context.Context) error {
	if s.Partial {
		return nil
	}
	ref, object, values, err := s.modified(ctx)
	if err != nil {
		return err
	}
	u := unstructured.Unstructured{Object: object}
	marks := strings.Fields(u.GetAnnotations()[AnnotationModified])
	mark := record.ShortHash([]byte(string(s.op.UID) + "/" + s.Component + "/" + s.Action))
	if slices.Contains(marks, mark) {
		return nil
	}
	operations, err := s.patches(s.action.ResourceModifier, values)
	if err != nil {
		return err
	}
	if err := checkApplies(object, operations); err != nil {
		return Invalid("the patch does not fit %s: %s", ref, err)
	}
	// With another version the API server answers that there is a conflict.
	patch := []operation{{"replace", "/metadata/resourceVersion", u.GetResourceVersion()}}
	if u.GetAnnotations() == nil {
		patch = append(patch, operation{"add", "/metadata/annotations", map[string]any{}})
	}
	marks = append(marks[max(len(marks)-keptMarks+1, 0):], mark)
	marking := operation{"add", "/metadata/annotations/" + strings.ReplaceAll(AnnotationModified, "/", "~1"), strings.Join(marks, " ")}
	body, err := json.Marshal(append(append(patch, operations...), marking))
	if err != nil {
		return err
	}
	return conceal(s.API.Patch(ctx, ref, body), slices.Collect(maps.Values(values)))
}

// checkApplies tries the operations on a copy, since an API server does not say which of them failed.
func checkApplies(object map[string]any, operations []operation) error {
	u := unstructured.Unstructured{Object: runtime.DeepCopyJSON(object)}
	if u.GetAnnotations() == nil {
		u.SetAnnotations(map[string]string{})
	}
	document, err := json.Marshal(u.Object)
	for _, o := range operations {
		raw, _ := json.Marshal([]operation{o}) // It is made of JSON.
		patch, decodeErr := jsonpatch.DecodePatch(raw)
		if err = cmp.Or(err, decodeErr); err == nil {
			document, err = patch.Apply(document)
		}
		if err != nil {
			return fmt.Errorf("cannot %s %s", o.Op, o.Path)
		}
	}
	return nil
}

func (s *liveStep) checkCompletion(ctx context.Context) error {
	if s.Partial {
		return nil
	}
	ref, object, values, err := s.modified(ctx)
	if err != nil {
		return err
	}
	arguments, err := s.arguments(s.action.ResourceModifier, values)
	if err != nil {
		return err
	}
	match := s.action.ResourceModifier.CompletionProbe.MatchExpressions
	// An expression may fail on a status that has yet to be written. Its error could quote the object, so it is not told.
	if failed, _ := evaluate(match.Failure, object, arguments); failed == "true" {
		return Invalid("%s meets the failure expression", ref)
	}
	switch done, err := evaluate(match.Success, object, arguments); {
	case err != nil:
		return unmet("the success expression cannot be evaluated on it")
	case done != "true":
		return unmet("it does not meet the success expression")
	}
	return nil
}
