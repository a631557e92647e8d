package ops

import (
	"cmp"
	"fmt"
	"regexp"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// upgrade moves components to another version or definition.
var upgrade = opType{
	condition: "VersionUpgrading", reason: "VersionUpgradeStarted",
	phases: up, rolls: true, needsPods: true, awaitsPhase: true, changesDefinition: true,
	componentNames: func(o *op) []string { return names(upgrades(o), upgradedComponent) },
	overrides:      sameTypeAndComponent,

	validate: func(o *op) error {
		return firstError(upgrades(o), func(u opsv1.UpgradeComponent) error {
			c := o.l.Component(u.ComponentName)
			r, err := resolveUpgrade(o, c, u)
			if err != nil {
				return err
			}
			return cmp.Or(o.mode.checkDefinition(r), checkTemplateVersions(c, r))
		})
	},

	// What "the newest" means is settled once, so that a release made meanwhile does not move the goal.
	save: func(o *op) {
		for c, u := range each(o, upgrades(o), upgradedComponent) {
			last := opsv1.LastComponentConfiguration{ComponentDefinitionName: c.Spec.ComponentDef, ServiceVersion: c.Spec.ServiceVersion}
			o.saveLast(c, last)
			if r, err := resolveUpgrade(o, c, u); err == nil {
				noteDefinition.of(c.Name).set(o, r.Def.Name)
				noteVersion.of(c.Name).set(o, r.Version)
			}
		}
	},

	edit: func(o *op) (changes []draft.Change) {
		for c, u := range each(o, upgrades(o), upgradedComponent) {
			exact, asked := noteDefinition.of(c.Name).get(o), ptr.Deref(u.ComponentDefinitionName, "")
			version := cmp.Or(noteVersion.of(c.Name).get(o), ptr.Deref(u.ServiceVersion, ""))
			for _, f := range versionFields(c) {
				setField := func(key, was, wanted string) {
					changes = append(changes, set(c.Name, f.path+"/"+key, f.prefix+key, wanted, was, wanted)...)
				}
				if unmatched := asked != "" && !apis.Matches(asked, f.definition); exact != "" || unmatched {
					setField(f.definitionKey, f.definition, cmp.Or(exact, asked))
				}
				if version != "" {
					setField("serviceVersion", f.version, version)
				}
			}
		}
		return changes
	},

	expect: func(o *op) []target {
		return o.everyPod(func(its *layout.InstanceSet, name string) target {
			return o.rolled(its, name, func(pod *record.Object) bool { return o.mode.hasVersion(o, its, pod) })
		})
	},

	causes: fromImages,
	undo:   undo{inverse: downgrade, fields: regexp.MustCompile(`\.(serviceVersion|componentDef|compDef)$`), whileRunning: true},
}

// These notes hold, for each component, what the request resolved to at the op's start.
var noteDefinition, noteVersion = textNote("definition"), textNote("version")

func downgrade(p *Past, inverse *Inverse) error {
	inverse.Spec.Upgrade = &opsv1.Upgrade{}
	inverse.Caveat = "opslog cannot tell whether the older version can read what the newer one has written"
	for _, u := range ptr.Deref(p.Spec.Upgrade, opsv1.Upgrade{}).Components {
		was := componentIn(p.Before, u.ComponentName).Spec
		if was.ServiceVersion == "" {
			return fmt.Errorf("component %s named no version before, and an empty one means the newest", u.ComponentName)
		}
		u.ComponentDefinitionName, u.ServiceVersion = &was.ComponentDef, &was.ServiceVersion
		inverse.Spec.Upgrade.Components = append(inverse.Spec.Upgrade.Components, u)
	}
	return nil
}

func upgrades(o *op) []opsv1.UpgradeComponent {
	return ptr.Deref(o.spec.Upgrade, opsv1.Upgrade{}).Components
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
