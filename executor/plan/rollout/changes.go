package rollout

import (
	"slices"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// resolveFormer lays the Cluster out with the definitions that it ran with.
func resolveFormer(current *layout.Layout) *layout.Layout {
	v := current.View
	var definitions []*record.Object
	for _, o := range v.Former {
		// A new key or release records the same version in other words.
		if now := v.Get(o.Kind, o.Name); now != nil && now.UID == o.UID && now.Generation == o.Generation {
			o = now
		}
		definitions = append(definitions, o)
	}
	former := layout.Resolve(v.WithDefinitions(definitions))
	if !lacks(former, current) {
		return former
	}
	// The spec may have come to name a definition that it did not use before.
	for _, o := range v.Definitions() {
		if former.View.Get(o.Kind, o.Name) == nil {
			definitions = append(definitions, o)
		}
	}
	return layout.Resolve(v.WithDefinitions(definitions))
}

// lacks reports whether a part of the spec resolves only with the current definitions.
func lacks(former, current *layout.Layout) bool {
	for i, c := range former.Components {
		if c.Problem != nil && current.Components[i].Problem == nil {
			return true
		}
	}
	return former.Problem != nil && current.Problem == nil
}

// sameDefinitions reports whether two layouts of one spec ask for the same. A release that the Cluster does not run is no change to it.
func sameDefinitions(a, b *layout.Layout) bool { return draft.Same(resolved(a), resolved(b)) }

func resolved(l *layout.Layout) []any {
	all := []any{l.Problem != nil, l.Topology}
	for _, c := range l.Components {
		all = append(all, c.Problem != nil, c.Version, c.Images, c.ActionImages)
		if c.ShardingDef != nil {
			all = append(all, &c.ShardingDef.Spec)
		}
		if c.Def == nil {
			continue
		}
		all = append(all, c.Def.Name, &c.Def.Spec)
		// A new generation has the files rendered again, from templates that may have changed.
		if len(c.Def.Spec.Configs)+len(c.Def.Spec.Scripts) > 0 {
			all = append(all, c.Def.Generation)
		}
	}
	return all
}

// changesBetween returns the definitions that differ between two layouts.
func changesBetween(former, current *layout.Layout) (changes []record.DefinitionChange) {
	used := func(o *record.Object) bool {
		return o.Kind != record.KindComponentDefinition || slices.ContainsFunc(slices.Concat(former.Components, current.Components), func(c *layout.Component) bool {
			return c.Def == nil || c.Def.Name == o.Name
		})
	}
	for _, o := range current.View.Definitions() {
		change := record.DefinitionChange{Ref: o.Ref, UID: o.UID, Generation: o.Generation, To: o.Seq}
		old := former.View.Get(o.Kind, o.Name)
		if old != nil {
			change.From = old.Seq
		}
		if used(o) && (old == nil || old.Generation != o.Generation || !draft.Same(specOf(old), specOf(o))) {
			changes = append(changes, change)
		}
	}
	for _, old := range former.View.Definitions() {
		if used(old) && current.View.Get(old.Kind, old.Name) == nil {
			changes = append(changes, record.DefinitionChange{Ref: old.Ref, From: old.Seq})
		}
	}
	return changes
}

func specOf(o *record.Object) any { return draft.AsFields(o.Manifest)["spec"] }

func sameVersion(a, b record.DefinitionChange) bool {
	return a.Ref == b.Ref && a.UID == b.UID && a.Generation == b.Generation
}
