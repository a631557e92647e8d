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
		p.try(readStep(p.dependent(), "confirm that the Cluster's deletion does not orphan it"))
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
		if !its.outlivesOthers() {
			its.teardown(why)
		}
		done = done && its.forgotten
	}
	if !done {
		return
	}
	for _, o := range slices.Concat(p.made(record.KindService, record.KindBudget), p.parameterSecrets(), p.anchorAndWitness()) {
		if o.Terminating() {
			p.waits = append(p.waits, diagnose.Terminating(o))
		} else {
			p.try(draft.Delete(o, why))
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
	p.try(draft.Edit(o, release, "let the Cluster go"))
}

func hasPods(c *layout.Component) bool {
	return slices.ContainsFunc(c.InstanceSets, func(its *layout.InstanceSet) bool { return len(its.Pods) > 0 })
}

// teardown runs a component's preTerminate, deletes its pods, releases its claims and deletes its Secrets and ConfigMaps
// in turn, and then forgets it. Claims that stay keep their accounts' Secrets.
func (its *instanceSet) teardown(why string) {
	if its.preTerminating = !its.preTerminate(); its.preTerminating {
		return
	}
	if its.deleteAll(its.Pods, why) || !its.releaseClaims(its.Claims, why) {
		return
	}
	its.forgotten = !its.deleteAll(its.existingResources(len(its.Claims) > 0), why)
	// It may come back, and until then its policy says what the Cluster's deletion does to its claims.
	if its.forgotten && its.Component == nil && len(its.Claims) > 0 && !its.p.l.Deleting() {
		its.forgotten, its.memory.Booting = false, true
	}
}

// lingers reports whether a component that has left the spec may not go yet.
func (its *instanceSet) lingers() bool { return len(its.blockedRemovals) > 0 || its.preTerminating }

// notePropagation works out whether a Cluster's deletion takes what it owns along.
//
// The garbage collector takes the owner off each dependent, and only then the
// finalizer "orphan" off the Cluster. We may see that before or without the rest,
// so the finalizer's absence counts only once a live read finds a dependent that is still owned.
func (p *Planner) notePropagation() {
	o, v := p.l.Object, p.d.View
	if !o.Terminating() {
		return
	}
	if v.Memory.ClusterUID == o.UID {
		p.propagation = v.Memory.Propagation
	}
	switch dependent := p.dependent(); {
	case slices.Contains(o.Finalizers, metav1.FinalizerOrphanDependents):
		p.propagation = metav1.DeletePropagationOrphan
	case p.propagation != "" || !p.l.Deleting():
	case slices.ContainsFunc(p.owned(), func(o *record.Object) bool { return o.Ownerless }):
		p.propagation = metav1.DeletePropagationOrphan
	case dependent == nil:
		p.propagation = metav1.DeletePropagationBackground
	default:
		for _, r := range v.Results {
			if r.Step.Verb != record.VerbRead || r.Step.Target != dependent.Ref || r.Outcome == nil || r.Outcome.Failure != nil {
				continue
			}
			if p.propagation = metav1.DeletePropagationBackground; r.Outcome.Object != nil && r.Outcome.Object.Ownerless {
				p.propagation = metav1.DeletePropagationOrphan
			}
		}
	}
}

// Cascades reports whether the Cluster is known to be deleted with all that it owns.
func (p *Planner) Cascades() bool { return p.propagation == metav1.DeletePropagationBackground }

// made returns the objects of some kinds that we made for the Cluster.
func (p *Planner) made(kinds ...record.Kind) (all []*record.Object) {
	for _, kind := range kinds {
		for _, o := range p.d.View.All(kind) {
			// The view keeps what an earlier engine saw of a kind that this one may not read.
			if o.Annotations[annotationApplied] != "" && o.Cluster == p.l.Object.Name && p.d.View.Knows(kind) {
				all = append(all, o)
			}
		}
	}
	return all
}

// owned returns the objects that an orphaning leaves with no owner.
func (p *Planner) owned() []*record.Object {
	all := p.made(record.KindService, record.KindPod)
	if witness := p.witness(); witness != nil {
		all = append(all, witness)
	}
	return all
}

// dependent returns the witness or else the oldest of them that is to stay, which was there when the Cluster was deleted if any was.
func (p *Planner) dependent() *record.Object {
	if witness := p.witness(); witness != nil && !witness.Terminating() {
		return witness
	}
	if all := slices.DeleteFunc(p.owned(), (*record.Object).Terminating); len(all) > 0 {
		return slices.MinFunc(all, func(a, b *record.Object) int { return a.Created.Compare(b.Created) })
	}
	return nil
}

func readStep(o *record.Object, why string) record.Step {
	return record.Step{Verb: record.VerbRead, Target: o.Ref, UID: o.UID, Why: why}
}
