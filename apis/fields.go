package apis

import (
	"slices"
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
