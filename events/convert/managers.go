package convert

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// fieldSet is a part of a managedFields entry. A key is "f:" and a field's name, "." for the part itself, or an entry of a list.
type fieldSet map[string]fieldSet

// managers cuts managedFields down to what shows who changed the spec, a control or a definition's file.
func managers(kind record.Kind, entries []metav1.ManagedFieldsEntry) record.Managers {
	all := record.Managers{}
	for _, entry := range entries {
		if entry.Subresource == "status" || entry.FieldsV1 == nil {
			continue
		}
		var fields fieldSet
		if raw, err := entry.FieldsV1.MarshalJSON(); err != nil || json.Unmarshal(raw, &fields) != nil {
			continue
		}
		paths := fields["f:spec"].paths("spec")
		for _, control := range record.Controls(kind) {
			for _, key := range control.Annotations {
				if _, owned := fields["f:metadata"]["f:annotations"]["f:"+key]; owned {
					paths = append(paths, record.AnnotationPath(key))
				}
			}
		}
		for key := range fields["f:metadata"]["f:annotations"] {
			if key = strings.TrimPrefix(key, "f:"); kind == record.KindComponentDefinition && strings.HasPrefix(key, record.InlinePrefix) {
				paths = append(paths, record.AnnotationPath(key))
			}
		}
		// A manager that both applies and updates has two entries.
		if name := redact.ScrubForms(record.ManagerName(entry.Manager)); len(paths) > 0 {
			all[name] = slices.Compact(slices.Sorted(slices.Values(append(paths, all[name]...))))
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

// paths returns those of the fields below path, in no order.
func (s fieldSet) paths(path string) (paths []string) {
	for key, below := range s {
		switch name, isField := strings.CutPrefix(key, "f:"); {
		case key == ".":
		case !isField:
			return []string{path + "["}
		case len(below) == 0:
			paths = append(paths, path+"."+redact.ScrubForms(name))
		default:
			paths = append(paths, below.paths(path+"."+redact.ScrubForms(name))...)
		}
	}
	return paths
}
