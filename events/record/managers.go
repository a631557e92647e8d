package record

import (
	"strings"
)

// Managers holds the paths that each field manager owns, in an object's spec and among its controls.
//
// A path is a field's names joined by dots, as in "spec.backup.enabled". A list that is written whole is one
// field. The path of a list whose entries have owners of their own ends in "[".
type Managers map[string][]string

// Of returns the managers that own a field, or the nearest field above it that has an owner, and that field's path.
func (m Managers) Of(field string) (managers []string, owned string) {
	for manager, paths := range m {
		for _, path := range paths {
			rest, above := strings.CutPrefix(field, path)
			holds := above && (rest == "" || rest[0] == '.' || rest[0] == '[' || strings.HasSuffix(path, "["))
			switch {
			case !holds || len(path) < len(owned):
			case len(path) > len(owned):
				managers, owned = []string{manager}, path
			default:
				managers = append(managers, manager)
			}
		}
	}
	return managers, owned
}

// Only returns the manager that owns all these fields, or "" unless it is the only one to own any.
// To change a field is to take it from its owners, so that manager has set them.
func (m Managers) Only(fields ...string) (only string) {
	for _, field := range fields {
		managers, _ := m.Of(field)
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
