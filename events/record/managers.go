package record

import (
	"strings"
)

// Managers holds the paths that each field manager owns, in an object's spec and among its controls and files.
//
// A path is a field's names joined by dots, as in "spec.backup.enabled". A list that is written whole is one
// field. The path of a list whose entries have owners of their own ends in "[".
type Managers map[string][]string

// Owners is the inverse of Managers.
type Owners map[string][]string

// Owners returns the managers of each path.
func (m Managers) Owners() Owners {
	owners := Owners{}
	for manager, paths := range m {
		for _, path := range paths {
			owners[path] = append(owners[path], manager)
		}
	}
	return owners
}

// Of returns the managers that own a field, or the nearest field above it that has an owner, and that field's path.
func (o Owners) Of(field string) (managers []string, owned string) {
	if managers := o[field]; managers != nil {
		return managers, field
	}
	for end := strings.LastIndexAny(field, ".["); end > 0; end = strings.LastIndexAny(field[:end], ".[") {
		for _, path := range []string{field[:end+1], field[:end]} {
			if managers := o[path]; managers != nil {
				return managers, path
			}
		}
	}
	return nil, ""
}

// Only returns the manager that owns all these fields, or "" unless it is the only one to own any.
// To change a field is to take it from its owners, so that manager has set them.
func (m Managers) Only(fields ...string) (only string) {
	owners := m.Owners()
	for _, field := range fields {
		managers, _ := owners.Of(field)
		if len(managers) != 1 || only != "" && only != managers[0] {
			return ""
		}
		only = managers[0]
	}
	return only
}

// AnnotationPath returns the path of an annotation.
func AnnotationPath(key string) string { return "metadata.annotations." + key }

// ManagerName drops what the API server keeps of a user agent, as in "KubeBlocks unknown (linux".
func ManagerName(manager string) string {
	if first, _, _ := strings.Cut(manager, " "); strings.Contains(manager, " (") && !strings.Contains(manager, ")") {
		return first
	}
	return manager
}

// KubeBlocksManager reports whether a field manager is KubeBlocks', which takes it from its user agent or its program's name.
func KubeBlocksManager(manager string) bool {
	return strings.HasPrefix(strings.ToLower(manager), "kubeblocks") || manager == "manager"
}
