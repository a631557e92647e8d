package apis

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// UnknownFields returns the paths, in order, of the fields of an object that the type T lacks.
func UnknownFields[T any](object map[string]any) ([]string, error) {
	err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object, new(T), true)
	strict, ok := runtime.AsStrictDecodingError(err)
	if !ok {
		return nil, err
	}
	var paths []string
	for _, unknown := range strict.Errors() {
		paths = append(paths, strings.Trim(strings.TrimPrefix(unknown.Error(), "unknown field "), `"`))
	}
	slices.Sort(paths)
	return paths, nil
}

// UnknownInSpec is UnknownFields for the fields that a spec sets. It removes the others from the spec.
func UnknownInSpec[T any](spec map[string]any) ([]string, error) {
	dropUnset(spec)
	return UnknownFields[T](map[string]any{"spec": spec})
}

// SetsAny reports whether a field that is kept as JSON says anything. What cannot be read does.
func SetsAny(raw []byte) bool {
	var value any
	return json.Unmarshal(raw, &value) != nil || !dropUnset(value)
}

// dropUnset removes the fields that say nothing, as a CRD's defaults mostly do, and reports whether value is one.
func dropUnset(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return dropUnset(field) })
		return len(value) == 0
	case []any:
		for _, element := range value {
			dropUnset(element)
		}
		return len(value) == 0
	}
	return value == nil || value == false || value == ""
}

// BlameField names the first field of an object that decode refuses, which Kubernetes' converter does not.
// It gives decode ever smaller parts of the object, and returns nil if decode takes each field.
func BlameField(object map[string]any, decode func(part map[string]any) error) error {
	return blame("", object, func(part any) error { return decode(part.(map[string]any)) })
}

// blame is given a decode that takes a value for the field at path.
func blame(path string, value any, decode func(any) error) error {
	switch value := value.(type) {
	case map[string]any:
		if decode(map[string]any{}) != nil {
			return fmt.Errorf("%.200s cannot be a map", path)
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			alone := func(part any) error { return decode(map[string]any{key: part}) }
			if alone(value[key]) != nil {
				return blame(strings.TrimPrefix(path+"."+key, "."), value[key], alone)
			}
		}
		return nil
	case []any:
		if decode([]any{}) != nil {
			return fmt.Errorf("%.200s cannot be a list", path)
		}
		alone := func(part any) error { return decode([]any{part}) }
		for i, element := range value {
			if alone(element) != nil {
				return blame(fmt.Sprintf("%s[%d]", path, i), element, alone)
			}
		}
		return nil
	case string:
		_, notNumber := strconv.ParseFloat(value, 64)
		quotedNumber := notNumber == nil && decode(int64(1)) == nil
		quotedSwitch := (value == "true" || value == "false") && decode(true) == nil
		if quotedNumber || quotedSwitch {
			return fmt.Errorf("%.200s is the text %.40q; write it without quotes", path, value)
		}
	default:
		if decode(fmt.Sprint(value)) == nil {
			return fmt.Errorf("%.200s must be text; write it in quotes", path)
		}
	}
	return fmt.Errorf("%.200s: %w", path, decode(value))
}
