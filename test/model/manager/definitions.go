package manager

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// release is a definition in one of its versions.
type release struct {
	Definition, Version string
	// Generation is the definition's.
	Generation int64
	// Images is keyed by container.
	Images map[string]string

	spec *appsv1.ComponentDefinitionSpec
}

func (r release) actions() appsv1.LifecycleActions {
	if r.spec.LifecycleActions == nil {
		return appsv1.LifecycleActions{}
	}
	return *r.spec.LifecycleActions
}

// resolve picks the version that is asked for, or else the highest, of the last definition that offers it.
func (m *Manager) resolve(spec *appsv1.ClusterComponentSpec) (best release, err error) {
	candidates := m.world.List(record.KindComponentDefinition)
	if exact := m.world.Get(record.Ref{Kind: record.KindComponentDefinition, Name: spec.ComponentDef}); exact != nil {
		candidates = []*record.Object{exact}
	}
	for _, o := range candidates {
		if !apis.Matches(spec.ComponentDef, o.Name) {
			continue
		}
		for _, offered := range m.releases(o) {
			asked := spec.ServiceVersion == "" || spec.ServiceVersion == offered.Version
			if asked && !higher(best.Version, offered.Version) {
				best = offered
			}
		}
	}
	if best.spec == nil {
		return best, fmt.Errorf("no component definition %q has the service version %q", spec.ComponentDef, spec.ServiceVersion)
	}
	return best, nil
}

// releases returns a definition's own version, and then those that ComponentVersions give it.
func (m *Manager) releases(o *record.Object) []release {
	def := record.As[appsv1.ComponentDefinition](o)
	own := release{Definition: o.Name, Version: def.Spec.ServiceVersion, Generation: o.Generation, spec: &def.Spec}
	own.Images = map[string]string{}
	for _, c := range def.Spec.Runtime.Containers {
		own.Images[c.Name] = c.Image
	}
	all := []release{own}
	for _, versions := range m.world.List(record.KindComponentVersion) {
		spec := record.As[appsv1.ComponentVersion](versions).Spec
		for _, listed := range spec.Releases {
			compatible := func(rule appsv1.CompatibilityRule) bool {
				names := func(pattern string) bool { return apis.Matches(pattern, o.Name) }
				return slices.Contains(rule.Releases, listed.Name) && slices.ContainsFunc(rule.CompDefs, names)
			}
			if slices.ContainsFunc(spec.CompatibilityRules, compatible) {
				next := own
				next.Version, next.Images = listed.ServiceVersion, maps.Clone(own.Images)
				maps.Copy(next.Images, listed.Images)
				all = append(all, next)
			}
		}
	}
	return all
}

func higher(a, b string) bool {
	x, errA := version.ParseSemantic(a)
	y, errB := version.ParseSemantic(b)
	return errA == nil && errB == nil && x.GreaterThan(y)
}
