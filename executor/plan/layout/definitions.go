package layout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// Resolution is the definition, version and images that a component runs.
type Resolution struct {
	// Def is nil if the definitions are unknown or none fits.
	Def     *appsv1.ComponentDefinition
	Version string
	// Images is keyed by container name.
	Images map[string]string
	// ActionImages holds all that the version's releases name, lifecycle actions among them.
	ActionImages map[string]string
}

// Actions returns the definition's lifecycle actions, none if it is unknown.
func (r Resolution) Actions() appsv1.LifecycleActions {
	if r.Def == nil || r.Def.Spec.LifecycleActions == nil {
		return appsv1.LifecycleActions{}
	}
	return *r.Def.Spec.LifecycleActions
}

// AbsentError says that the view lacks an object, which may only be late.
type AbsentError struct {
	Ref record.Ref
}

func (e AbsentError) Error() string {
	return fmt.Sprintf("%s %s does not exist", e.Ref.Kind.Name(), e.Ref.Name)
}

func (l *Layout) resolveComponent(c *Component) error {
	if !l.View.Knows(record.KindComponentDefinition) {
		return nil
	}
	pattern, err := l.definitionPattern(c)
	if err != nil {
		return err
	}
	// A manifest that is applied again loses what was written back. That must not move running pods to the newest version.
	running := l.runningLabels(c)
	exists := func(name string) bool { return l.View.Get(record.KindComponentDefinition, name) != nil }
	if name := running[apis.LabelDefinition]; !exists(pattern) && exists(name) && apis.Matches(pattern, name) {
		c.Resolution, _ = l.ResolveDefinition(name, cmp.Or(c.Spec.ServiceVersion, running[apis.LabelServiceVersion]))
	}
	if c.Def == nil && c.Spec.ServiceVersion == "" {
		c.Resolution, _ = l.ResolveDefinition(pattern, running[apis.LabelServiceVersion])
	}
	if c.Def == nil {
		if c.Resolution, err = l.ResolveDefinition(pattern, c.Spec.ServiceVersion); err != nil {
			return err
		}
	}
	if c.Spec.ComponentDef != c.Def.Name {
		l.Defaults = append(l.Defaults, draft.Change{Path: c.Path + "/componentDef", Value: c.Def.Name})
	}
	if c.Spec.ServiceVersion != c.Version {
		l.Defaults = append(l.Defaults, draft.Change{Path: c.Path + "/serviceVersion", Value: c.Version})
	}
	return nil
}

// namedDefinition returns the definition that a component's pods or spec name exactly, or nil.
func (l *Layout) namedDefinition(c *Component) *appsv1.ComponentDefinition {
	name := cmp.Or(l.runningLabels(c)[apis.LabelDefinition], c.Spec.ComponentDef)
	return record.As[appsv1.ComponentDefinition](l.View.Get(record.KindComponentDefinition, name))
}

// runningLabels returns the labels of the component's newest pod, or else of its newest claim.
func (l *Layout) runningLabels(c *Component) map[string]string {
	label := apis.LabelComponent
	if c.Sharding != nil {
		label = apis.LabelSharding
	}
	for _, kind := range []record.Kind{record.KindPod, record.KindClaim} {
		var newest *record.Object
		for _, o := range l.View.All(kind) {
			if newer := newest == nil || o.Created.After(newest.Created); newer && o.Labels[label] == c.Name {
				newest = o
			}
		}
		if newest != nil {
			return newest.Labels
		}
	}
	return nil
}

// ResolveDefinition finds the definition that matches pattern and offers a
// version, or the highest version if wanted is empty. Among equals the last name wins.
func (l *Layout) ResolveDefinition(pattern, wanted string) (Resolution, error) {
	candidates := l.matching(record.KindComponentDefinition, pattern)
	if len(candidates) == 0 {
		return Resolution{}, AbsentError{record.Ref{Kind: record.KindComponentDefinition, Name: pattern}}
	}
	var best Resolution
	var offered []string
	for _, o := range candidates {
		def := record.As[appsv1.ComponentDefinition](o)
		if def == nil {
			return Resolution{}, fmt.Errorf("%s cannot be read: %w", o.Ref, o.Unreadable)
		}
		versions := []string{def.Spec.ServiceVersion}
		for _, release := range l.releases(def.Name) {
			versions = append(versions, release.ServiceVersion)
		}
		offered = append(offered, versions...)
		for _, v := range versions {
			fits := v == wanted
			if wanted == "" {
				fits = best.Def == nil || compareVersions(v, best.Version) >= 0
			}
			if fits {
				best = Resolution{Def: def, Version: v}
			}
		}
	}
	if best.Def == nil {
		slices.SortFunc(offered, compareVersions)
		only := strings.Join(slices.Compact(offered), ", ")
		return best, fmt.Errorf("ComponentDefinition %s offers no version %s, only %s", pattern, wanted, only)
	}
	if err := l.resolveImages(&best); err != nil {
		return Resolution{}, err
	}
	return best, nil
}

func (l *Layout) resolveImages(r *Resolution) error {
	released := map[string]string{}
	for _, release := range l.releases(r.Def.Name) {
		if release.ServiceVersion == r.Version {
			maps.Copy(released, release.Images)
		}
	}
	r.Images, r.ActionImages = map[string]string{}, released
	runtime := &r.Def.Spec.Runtime
	for _, container := range slices.Concat(runtime.Containers, runtime.InitContainers) {
		image := released[container.Name]
		// Only the main container's own image is tied to the definition's version.
		if ownImageFits := r.Version == r.Def.Spec.ServiceVersion || len(r.Images) > 0; ownImageFits {
			image = cmp.Or(image, container.Image)
		}
		if image == "" {
			return fmt.Errorf("no release of version %s has an image for container %s of ComponentDefinition %s",
				r.Version, container.Name, r.Def.Name)
		}
		r.Images[container.Name] = image
	}
	if len(runtime.Containers) == 0 {
		return errors.New("ComponentDefinition " + r.Def.Name + " has no runtime.containers")
	}
	return nil
}

// releases returns those that are compatible with a definition, by name.
func (l *Layout) releases(definition string) (releases []appsv1.Release) {
	for _, o := range l.View.All(record.KindComponentVersion) {
		versions := record.As[appsv1.ComponentVersion](o)
		if versions == nil {
			continue
		}
		for _, rule := range apis.RulesFor(versions, definition) {
			for _, release := range versions.Spec.Releases {
				if slices.Contains(rule.Releases, release.Name) {
					releases = append(releases, release)
				}
			}
		}
	}
	slices.SortStableFunc(releases, func(a, b appsv1.Release) int { return cmp.Compare(a.Name, b.Name) })
	return releases
}

// matching returns the object of exactly that name, or else all that match, by name.
func (l *Layout) matching(kind record.Kind, pattern string) (found []*record.Object) {
	if o := l.View.Get(kind, pattern); o != nil {
		return []*record.Object{o}
	}
	for _, o := range l.View.All(kind) {
		if apis.Matches(pattern, o.Name) {
			found = append(found, o)
		}
	}
	return found
}

// compareVersions orders semantic versions, above any text that is none.
func compareVersions(a, b string) int {
	x, errA := version.Parse(a)
	y, errB := version.Parse(b)
	switch {
	case errA == nil && errB != nil, errA == nil && y.LessThan(x):
		return 1
	case errB == nil && errA != nil, errB == nil && x.LessThan(y):
		return -1
	}
	return cmp.Compare(a, b)
}
