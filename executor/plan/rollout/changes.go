package rollout

import (
	"cmp"
	"maps"
	"slices"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/fields"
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
	components := slices.Concat(former.Components, current.Components)
	used := func(o *record.Object) bool {
		mayUse := func(c *layout.Component) bool { return c.Def == nil || c.Def.Name == o.Name }
		return o.Kind != record.KindComponentDefinition || slices.ContainsFunc(components, mayUse)
	}
	for _, o := range current.View.Definitions() {
		change := record.DefinitionChange{Ref: o.Ref, UID: o.UID, Generation: o.Generation, To: o.Seq}
		old := former.View.Get(o.Kind, o.Name)
		if old != nil {
			change.From = old.Seq
		}
		if used(o) && !sameSpec(old, o) {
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

func sameSpec(old, o *record.Object) bool {
	spec := func(o *record.Object) any { return draft.AsFields(o.Manifest)["spec"] }
	return old != nil && old.Generation == o.Generation && draft.Same(spec(old), spec(o))
}

func sameVersion(a, b record.DefinitionChange) bool {
	return a.Ref == b.Ref && a.UID == b.UID && a.Generation == b.Generation
}

// renewDigests gives the steps that were planned from earlier definitions the digests that the current ones have
// in the same fields. The executor fills values in from live objects, so it could make no pod with the old ones.
func (p *Planner) renewDigests() {
	if p.Layout.Current == nil || len(p.d.Steps) == 0 {
		return
	}
	renewed := map[string]string{}
	for _, old := range p.Layout.View.Definitions() {
		if current := p.Layout.Current.View.Get(old.Kind, old.Name); current != nil && current.Seq != old.Seq {
			pairDigests(fields.Leaves(old), fields.Leaves(current), renewed)
		}
	}
	for i, step := range p.d.Steps {
		was := string(draft.JSON(step))
		is := draft.KeyedDigest.ReplaceAllStringFunc(was, func(digest string) string { return cmp.Or(renewed[digest], digest) })
		var next record.Step
		// An edit of the Cluster holds its own values, which may happen to be the same. Its status is never filled in.
		if step.Verb != record.VerbEdit && step.Verb != record.VerbStatus && was != is && json.Unmarshal([]byte(is), &next) == nil {
			p.d.Steps[i] = next
		}
	}
}

// pairDigests notes what has taken the place of each digest that a definition no longer holds.
func pairDigests(was, is, renewed map[string]string) {
	held := draft.KeyedDigest.FindAllString(string(draft.JSON(is)), -1)
	for _, path := range slices.Sorted(maps.Keys(was)) {
		from, to := draft.KeyedDigest.FindAllString(was[path], -1), draft.KeyedDigest.FindAllString(is[path], -1)
		for i := range min(len(from), len(to)) {
			if !slices.Contains(held, from[i]) {
				renewed[from[i]] = to[i]
			}
		}
	}
}
