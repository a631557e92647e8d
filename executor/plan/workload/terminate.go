package workload

import (
	"slices"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// terminate deletes what a Cluster owns, and then lets the Cluster go. It needs no definition.
func (p *Planner) terminate() {
	o := p.l.Object
	if !slices.Contains(o.Finalizers, apis.FinalizerCluster) {
		return
	}
	const why = "its Cluster is being deleted"
	done := true
	for _, each := range slices.Concat(p.l.Components(), p.l.Strays) {
		c := p.components[each.Name]
		keepClaims := c.memory.KeepClaims
		if c.Group != nil {
			_, keepClaims = c.Group.Retention()
		}
		if c.Group == nil || !slices.ContainsFunc(p.l.Before(c.Group, terminateOrder), hasPods) {
			c.dismantle(keepClaims, why)
		}
		done = done && c.forgotten
	}
	if !done {
		return
	}
	for _, s := range p.d.View.All(record.KindService) {
		switch {
		case s.Annotations[annotationApplied] == "":
			continue
		case s.Terminating():
			p.waits = append(p.waits, diagnose.Terminating(s))
		default:
			p.waits = append(p.waits, p.d.Try(draft.Delete(s, why))...)
		}
		done = false
	}
	// Once the Cluster is gone its finished ops are in no view, so they go first.
	for _, op := range p.d.View.Ops {
		if op.Object.Cluster == o.Name && !op.Object.Gone && !op.Object.Terminating() {
			done = false
		}
	}
	if done {
		others := slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == apis.FinalizerCluster })
		release := []draft.Change{{Path: "/metadata/finalizers", Value: others}}
		p.waits = append(p.waits, p.d.Try(draft.Edit(o, release, "let the Cluster go"))...)
	}
}

func hasPods(g *layout.Group) bool {
	return slices.ContainsFunc(g.Components, func(c *layout.Component) bool { return len(c.Pods) > 0 })
}

// dismantle deletes a component's pods, its claims and its supplies in turn, and then
// forgets it. Claims that are kept keep their accounts' Secrets.
func (c *component) dismantle(keepClaims bool, why string) {
	c.forgotten = !c.deleteAll(c.Pods, why) && (keepClaims || !c.deleteAll(c.Claims, why)) && !c.deleteAll(c.ownSupplies(keepClaims), why)
}
