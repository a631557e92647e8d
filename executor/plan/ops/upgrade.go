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
var upgrade = opType{
	condition: "VersionUpgrading", reason: "VersionUpgradeStarted",
	phases: up, needsPods: true, awaitsPhase: true,
	componentNames: func(o *op) []string { return names(upgrades(o), upgradedComponent) },
	overrides:      sameTypeAndComponent,

	validate: func(o *op) error {
		return firstError(upgrades(o), func(u opsv1.UpgradeComponent) error {
			r, err := resolveUpgrade(o, o.l.Component(u.ComponentName), u)
			if err == nil && o.p.workload != nil {
				return workload.UnsupportedDefinition(r)
			}
			return err
		})
	},

	// What "the newest" means is settled once, so that a release made meanwhile does not move the goal.
	save: func(o *op) {
		each(o, upgrades(o), upgradedComponent, func(c *layout.Component, u opsv1.UpgradeComponent) {
			o.saveLast(c, opsv1.LastComponentConfiguration{ComponentDefinitionName: c.Spec.ComponentDef, ServiceVersion: c.Spec.ServiceVersion})
			if r, err := resolveUpgrade(o, c, u); err == nil {
				o.note("definition/"+c.Name, r.Def.Name)
				o.note("version/"+c.Name, r.Version)
			}
		})
	},

	edit: func(o *op) (changes []draft.Change) {
		each(o, upgrades(o), upgradedComponent, func(c *layout.Component, u opsv1.UpgradeComponent) {
			exact, asked := o.state.Notes["definition/"+c.Name], ptr.Deref(u.ComponentDefinitionName, "")
			if definition := cmp.Or(exact, asked); exact != "" || asked != "" && !apis.Matches(asked, c.Spec.ComponentDef) {
				changes = append(changes, set(c.Name, c.Path+"/componentDef", "componentDef", definition, c.Spec.ComponentDef, definition)...)
			}
			if version := cmp.Or(o.state.Notes["version/"+c.Name], ptr.Deref(u.ServiceVersion, "")); version != "" {
				changes = append(changes, set(c.Name, c.Path+"/serviceVersion", "serviceVersion", version, c.Spec.ServiceVersion, version)...)
			}
		})
		return changes
	},

	expect: func(o *op) []target {
		return o.everyPod(func(its *layout.InstanceSet, name string) target {
			return o.rolled(its, name, func(pod *record.Object) bool {
				if o.p.workload != nil {
					// Its images are part of what makes a pod current, and it is never given others in place.
					return o.p.workload.Current(its, pod)
				}
				return runsVersion(its.Component, pod)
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

func resolveUpgrade(o *op, c *layout.Component, u opsv1.UpgradeComponent) (layout.Resolution, error) {
	if u.ComponentDefinitionName == nil && u.ServiceVersion == nil {
		return layout.Resolution{}, fmt.Errorf("the request gives component %s no componentDefinitionName and no serviceVersion", c.Name)
	}
	pattern := cmp.Or(ptr.Deref(u.ComponentDefinitionName, ""), c.Spec.ComponentDef)
	if u.ComponentDefinitionName != nil && *u.ComponentDefinitionName == "" {
		pattern = cmp.Or(o.l.TopologyDefinition(c), pattern)
	}
	// A Cluster that keeps earlier definitions takes the current ones once its spec needs them.
	return cmp.Or(o.l.Current, o.l).ResolveDefinition(pattern, ptr.Deref(u.ServiceVersion, c.Spec.ServiceVersion))
}

// runsVersion judges the containers that the pod has, and not those that its definition lists.
func runsVersion(c *layout.Component, pod *record.Object) bool {
	if version := pod.Labels[apis.LabelServiceVersion]; c.Def == nil && version != "" && version != c.Spec.ServiceVersion {
		return false
	}
	for _, container := range pod.Pod.Containers {
		image, versioned := c.Images[container.Name]
		if versioned && !sameImage(container.Image, image) || !container.Init && container.RunningImage != "" && !mayRun(container.RunningImage, container.Image) {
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
