package cluster

import (
	"cmp"
	"fmt"
	"strings"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

func findComponent(cluster *appsv1.Cluster, name string) (*layout.Component, error) {
	for _, c := range layout.ComponentsOf(cluster) {
		if c.Name == name {
			return c, nil
		}
	}
	return nil, fmt.Errorf("cluster %q has no component %q; it has %s", cluster.Name, name, listComponents(cluster))
}

func listComponents(cluster *appsv1.Cluster) string {
	var names []string
	for _, c := range layout.ComponentsOf(cluster) {
		names = append(names, c.Name)
	}
	return listOrNone(names)
}

func roleNames(definition *appsv1.ComponentDefinition) []string {
	var names []string
	for _, role := range definition.Spec.Roles {
		names = append(names, role.Name)
	}
	return names
}

// listOrNone words a list of choices for an error, and keeps a long one short.
func listOrNone(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func refuseRepeats(flag string, values []string) error {
	seen := make(map[string]bool, len(values))
	for _, value := range values {
		if seen[value] {
			return fmt.Errorf("--%s names %q twice", flag, value)
		}
		seen[value] = true
	}
	return nil
}
