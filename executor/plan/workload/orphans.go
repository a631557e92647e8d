package workload

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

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

// owned returns the Services and pods that we made.
func (p *Planner) owned() []*record.Object {
	all := slices.Concat(p.d.View.All(record.KindService), p.d.View.All(record.KindPod))
	return slices.DeleteFunc(all, func(o *record.Object) bool { return o.Annotations[annotationApplied] == "" })
}

// dependents returns those of them that are to stay.
func (p *Planner) dependents() []*record.Object {
	return slices.DeleteFunc(p.owned(), (*record.Object).Terminating)
}

// dependent returns the oldest, which was there when the Cluster was deleted if any was.
func (p *Planner) dependent() *record.Object {
	if all := p.dependents(); len(all) > 0 {
		return slices.MinFunc(all, func(a, b *record.Object) int { return a.Created.Compare(b.Created) })
	}
	return nil
}

// readDependent takes the step that settles the propagation.
func (p *Planner) readDependent() {
	o := p.dependent()
	p.waits = append(p.waits, p.d.Try(record.Step{Verb: record.VerbRead, Target: o.Ref, UID: o.UID, Why: "confirm that the Cluster's deletion does not orphan it"})...)
}

// adoptOrphans takes over what an earlier Cluster of this name left behind.
// An object may lose its owner before we hear that this Cluster is deleted, so a live read comes first.
func (p *Planner) adoptOrphans() {
	if p.l.Object.Terminating() {
		return
	}
	var steps []record.Step
	due := false
	for _, o := range p.dependents() {
		if o.Ownerless {
			step := draft.Patch(record.VerbPatch, o, draft.Fields{"metadata": draft.Fields{"ownerReferences": p.owner()}}, "adopt it")
			steps, due = append(steps, step), due || !p.d.BackingOff(step)
		}
	}
	cluster := p.l.Object
	read := record.Step{Verb: record.VerbRead, Target: cluster.Ref, UID: cluster.UID, Why: "confirm that it is not being deleted, before it adopts"}
	if due && !p.d.Succeeded(read) {
		steps = []record.Step{read}
	}
	for _, step := range steps[:min(len(steps), stepsAtOnce)] {
		p.serviceWaits = append(p.serviceWaits, p.d.Try(step)...)
	}
}
