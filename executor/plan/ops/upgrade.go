package ops

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
)

// upgrade moves components to another version or definition.
var upgrade = kind{
	condition: "VersionUpgrading", reason: "VersionUpgradeStarted",
	phases: up, needsPods: true, awaitsPhase: true,
	components: func(o *op) []string { return names(upgrades(o), upgradedComponent) },
	overrides:  sameTypeAndComponent,

	validate: func(o *op) error {
		return firstError(upgrades(o), func(u opsv1.UpgradeComponent) error {
			r, err := resolveUpgrade(o, o.l.Group(u.ComponentName), u)
			if err == nil && o.p.workload != nil {
				return workload.UnsupportedDefinition(r)
			}
			return err
		})
	},

	// What "the newest" means is settled once, so that a release made meanwhile does not move the goal.
	save: func(o *op) {
		each(o, upgrades(o), upgradedComponent, func(g *layout.Group, u opsv1.UpgradeComponent) {
			o.saveLast(g, opsv1.LastComponentConfiguration{ComponentDefinitionName: g.Spec.ComponentDef, ServiceVersion: g.Spec.ServiceVersion})
			if r, err := resolveUpgrade(o, g, u); err == nil {
				o.note("definition/"+g.Name, r.Def.Name)
				o.note("version/"+g.Name, r.Version)
			}
		})
	},

	edit: func(o *op) (changes []draft.Change) {
		each(o, upgrades(o), upgradedComponent, func(g *layout.Group, u opsv1.UpgradeComponent) {
			exact, asked := o.state.Notes["definition/"+g.Name], ptr.Deref(u.ComponentDefinitionName, "")
			if definition := cmp.Or(exact, asked); exact != "" || asked != "" && !apis.Matches(asked, g.Spec.ComponentDef) {
				changes = append(changes, set(g.Name, g.Path+"/componentDef", "componentDef", definition, g.Spec.ComponentDef, definition)...)
			}
			if version := cmp.Or(o.state.Notes["version/"+g.Name], ptr.Deref(u.ServiceVersion, "")); version != "" {
				changes = append(changes, set(g.Name, g.Path+"/serviceVersion", "serviceVersion", version, g.Spec.ServiceVersion, version)...)
			}
		})
		return changes
	},

	expect: func(o *op) []target {
		return o.everyPod(func(c *layout.Component, name string) target {
			return o.rolled(c, name, func(pod *record.Object) bool {
				if o.p.workload != nil {
					// Its images are part of what makes a pod current, and it is never given others in place.
					return o.p.workload.Current(c, pod)
				}
				return runsVersion(c.Group, pod)
			})
		})
	},
}

func upgrades(o *op) []opsv1.UpgradeComponent {
	if o.spec.Upgrade == nil {
		return nil
	}
	return o.spec.Upgrade.Components
}

func upgradedComponent(u opsv1.UpgradeComponent) string { return u.ComponentName }

func resolveUpgrade(o *op, g *layout.Group, u opsv1.UpgradeComponent) (layout.Resolution, error) {
	if u.ComponentDefinitionName == nil && u.ServiceVersion == nil {
		return layout.Resolution{}, fmt.Errorf("the request gives component %s no componentDefinitionName and no serviceVersion", g.Name)
	}
	pattern := cmp.Or(ptr.Deref(u.ComponentDefinitionName, ""), g.Spec.ComponentDef)
	if u.ComponentDefinitionName != nil && *u.ComponentDefinitionName == "" {
		pattern = cmp.Or(o.l.TopologyDefinition(g), pattern)
	}
	// A Cluster that keeps earlier definitions takes the current ones once its spec needs them.
	return cmp.Or(o.l.Current, o.l).ResolveDefinition(pattern, ptr.Deref(u.ServiceVersion, g.Spec.ServiceVersion))
}

// runsVersion judges the containers that the pod has, and not those that its definition lists.
func runsVersion(g *layout.Group, pod *record.Object) bool {
	if version := pod.Labels[apis.LabelServiceVersion]; g.Def == nil && version != "" && version != g.Spec.ServiceVersion {
		return false
	}
	for _, c := range pod.Pod.Containers {
		image, versioned := g.Images[c.Name]
		if versioned && !sameImage(c.Image, image) || !c.Init && c.RunningImage != "" && !mayRun(c.RunningImage, c.Image) {
			return false
		}
	}
	return true
}

// sameImage ignores the registry, which mirrors and runtimes rewrite.
func sameImage(a, b string) bool {
	return strings.TrimSuffix(path.Base(a), ":latest") == strings.TrimSuffix(path.Base(b), ":latest")
}

// mayRun trusts a runtime that reports a tag for a digest, or a digest for a tag.
func mayRun(reported, image string) bool {
	return sameImage(reported, image) || strings.Contains(reported, "sha256:") != strings.Contains(image, "sha256:")
}
