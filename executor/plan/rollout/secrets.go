package rollout

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/fields"
)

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
		was := draft.JSON(step)
		is := draft.KeyedDigest.ReplaceAllFunc(was, func(digest []byte) []byte { return []byte(cmp.Or(renewed[string(digest)], string(digest))) })
		var next record.Step
		// An edit of the Cluster holds its own values, which may happen to be the same. Its status is never filled in.
		if step.Verb != record.VerbEdit && step.Verb != record.VerbStatus && !bytes.Equal(was, is) && json.Unmarshal(is, &next) == nil {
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
