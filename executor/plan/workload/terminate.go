package workload

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// terminate deletes what a Cluster owns, unless that is orphaned, and then lets the Cluster go. It needs no definition.
func (p *Planner) terminate() {
	o := p.l.Object
	if !slices.Contains(o.Finalizers, apis.FinalizerCluster) {
		return
	}
	switch p.propagation {
	case "":
		p.readDependent()
	case metav1.DeletePropagationOrphan:
		p.release()
	default:
		p.cascade()
	}
}

func (p *Planner) cascade() {
	const why = "its Cluster is being deleted"
	done := true
	for _, each := range slices.Concat(p.l.InstanceSets(), p.l.Orphans) {
		its := p.instanceSets[each.Name]
		if its.Component == nil || !slices.ContainsFunc(p.l.Before(its.Component, terminateOrder), hasPods) {
			its.teardown(why)
		}
		done = done && its.forgotten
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
		if op.Object.Cluster == p.l.Object.Name && !op.Object.Gone && !op.Object.Terminating() {
			done = false
		}
	}
	if done {
		p.release()
	}
}

func (p *Planner) release() {
	o := p.l.Object
	others := slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == apis.FinalizerCluster })
	release := []draft.Change{{Path: "/metadata/finalizers", Value: others}}
	p.waits = append(p.waits, p.d.Try(draft.Edit(o, release, "let the Cluster go"))...)
}

func hasPods(c *layout.Component) bool {
	return slices.ContainsFunc(c.InstanceSets, func(its *layout.InstanceSet) bool { return len(its.Pods) > 0 })
}

// teardown deletes a component's pods, releases its claims and deletes its Secrets and ConfigMaps in turn, and
// then forgets it. Claims that stay keep their accounts' Secrets.
func (its *instanceSet) teardown(why string) {
	if its.deleteAll(its.Pods, why) || !its.releaseClaims(its.Claims, why) {
		return
	}
	its.forgotten = !its.deleteAll(its.existingResources(len(its.Claims) > 0), why)
	// It may come back, and until then its policy says what the Cluster's deletion does to its claims.
	if its.forgotten && its.Component == nil && len(its.Claims) > 0 && !its.p.l.Deleting() {
		its.forgotten, its.memory.Booting = false, true
	}
}
