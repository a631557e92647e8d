package rollout

import (
	"bytes"
	"maps"
	"regexp"
	"slices"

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
		definitions = append(definitions, withCurrentSecrets(o, v.Get(o.Kind, o.Name)))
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
	for i, g := range former.Groups {
		if g.Problem != nil && current.Groups[i].Problem == nil {
			return true
		}
	}
	return former.Problem != nil && current.Problem == nil
}

var digests = regexp.MustCompile(record.DigestPrefix + "[0-9a-f]+")

// withCurrentSecrets gives an old version of a definition the digests that the current one has in the same fields.
// The executor fills values in from live objects, so no pod could be made with the old ones.
func withCurrentSecrets(old, current *record.Object) *record.Object {
	if current == nil || current.Seq == old.Seq || !bytes.Contains(old.Manifest, []byte(record.DigestPrefix)) {
		return old
	}
	was, is, renewed := fields.Leaves(old), fields.Leaves(current), map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(was)) {
		if from, to := digests.FindAllString(was[path], -1), digests.FindAllString(is[path], -1); len(from) == len(to) {
			for i := range from {
				renewed[from[i]] = to[i]
			}
		}
	}
	o := *old
	o.Manifest = digests.ReplaceAllFunc(old.Manifest, func(digest []byte) []byte {
		if next, found := renewed[string(digest)]; found {
			return []byte(next)
		}
		return digest
	})
	o.Parse()
	return &o
}

// sameDefinitions reports whether two layouts of one spec ask for the same. A release that the Cluster does not run is no change to it.
func sameDefinitions(a, b *layout.Layout) bool { return draft.Same(resolved(a), resolved(b)) }

func resolved(l *layout.Layout) []any {
	all := []any{l.Problem != nil, l.Topology}
	for _, g := range l.Groups {
		all = append(all, g.Problem != nil, g.Version, g.Images, g.ActionImages)
		if g.ShardingDef != nil {
			all = append(all, &g.ShardingDef.Spec)
		}
		if g.Def == nil {
			continue
		}
		all = append(all, g.Def.Name, &g.Def.Spec)
		// A new generation has the files rendered again, from templates that may have changed.
		if len(g.Def.Spec.Configs)+len(g.Def.Spec.Scripts) > 0 {
			all = append(all, g.Def.Generation)
		}
	}
	return all
}

// changesBetween returns the definitions that differ between two layouts.
func changesBetween(former, current *layout.Layout) (changes []record.DefinitionChange) {
	used := func(o *record.Object) bool {
		return o.Kind != record.KindComponentDefinition || slices.ContainsFunc(slices.Concat(former.Groups, current.Groups), func(g *layout.Group) bool {
			return g.Def == nil || g.Def.Name == o.Name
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
