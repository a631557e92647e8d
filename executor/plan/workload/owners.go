package workload

// The garbage collector deletes what a Cluster owns whatever its termination policy, also while no
// engine runs. It spares an object that has another owner. So under DoNotTerminate all that we make
// is also owned by the anchor, a ConfigMap that nothing owns. The anchor is the controller,
// since kubectl drain refuses a pod without one, and a deletion takes the Cluster off the list.
//
// An anchored object looks the same after a foreground deletion as after an orphaning. The
// witness, a ConfigMap that only the Cluster owns, tells them apart: one deletes it, and the other leaves it ownerless.

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

func (p *Planner) protected() bool {
	return p.l.Cluster.Spec.TerminationPolicy == appsv1.DoNotTerminate
}

func (p *Planner) anchorName() string  { return apis.AnchorName(p.l.Object.Name) }
func (p *Planner) witnessName() string { return p.l.Object.Name + ".witness" }

func (p *Planner) anchor() *record.Object { return p.d.View.Get(record.KindConfigMap, p.anchorName()) }
func (p *Planner) witness() *record.Object {
	return p.d.View.Get(record.KindConfigMap, p.witnessName())
}

func (p *Planner) anchorAndWitness() []*record.Object {
	return slices.DeleteFunc([]*record.Object{p.anchor(), p.witness()}, func(o *record.Object) bool { return o == nil })
}

// anchored reports whether the anchor is to own what we make, and can.
func (p *Planner) anchored() bool {
	return p.protected() && p.anchor() != nil && !p.anchor().Terminating()
}

// collecting reports whether the garbage collector is at work on the Cluster's dependents.
func (p *Planner) collecting() bool {
	has := func(finalizer string) bool { return slices.Contains(p.l.Object.Finalizers, finalizer) }
	return p.l.Object.Terminating() && (has(metav1.FinalizerDeleteDependents) || has(metav1.FinalizerOrphanDependents))
}

func (p *Planner) clusterOwner() metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: appsv1.GroupVersion.String(), Kind: string(record.KindCluster), Name: p.l.Object.Name, UID: types.UID(p.l.Object.UID),
	}
}

// owners returns those of what we make, the controller first. Claims have none: only we apply their retention policy.
func (p *Planner) owners() (owners []metav1.OwnerReference) {
	if p.anchored() {
		owners = append(owners, metav1.OwnerReference{
			APIVersion: "v1", Kind: string(record.KindConfigMap), Name: p.anchorName(), UID: types.UID(p.anchor().UID),
		})
	}
	if !p.anchored() || !p.collecting() {
		owners = append(owners, p.clusterOwner())
	}
	owners[0].Controller = new(true)
	return owners
}

func (p *Planner) isAnchor(owner metav1.OwnerReference) bool {
	return record.KindOf(owner.APIVersion, owner.Kind) == record.KindConfigMap && owner.Name == p.anchorName()
}

// isOurs also takes an earlier Cluster or anchor of the same name.
func (p *Planner) isOurs(owner metav1.OwnerReference) bool {
	isCluster := record.KindOf(owner.APIVersion, owner.Kind) == record.KindCluster && owner.Name == p.l.Object.Name
	return isCluster || p.isAnchor(owner)
}

// dependents returns all that should have the Cluster as an owner. An account belongs with the data, so like a claim it has none.
func (p *Planner) dependents() []*record.Object {
	all := p.made(slices.Concat([]record.Kind{record.KindPod, record.KindService, record.KindBudget}, record.SupplyKinds)...)
	return slices.DeleteFunc(all, func(o *record.Object) bool { return o.Terminating() || o.Labels[labelAccount] != "" || o == p.anchor() })
}

// planAnchor makes the anchor and the witness, or deletes them once the policy has changed and the anchor owns nothing.
func (p *Planner) planAnchor() {
	if !p.protected() {
		anchors := func(o *record.Object) bool { return slices.ContainsFunc(o.Owners, p.isAnchor) }
		for _, o := range p.anchorAndWitness() {
			if !o.Terminating() && !slices.ContainsFunc(p.dependents(), anchors) {
				p.tryGuard(draft.Delete(o, "the Cluster is no longer DoNotTerminate"))
			}
		}
		return
	}
	meta := metav1.ObjectMeta{Labels: p.clusterLabels(), Annotations: map[string]string{
		annotationApplied: "once",
		// Argo CD can take an object with these labels for one of its own that has left the source.
		"argocd.argoproj.io/sync-options": "Prune=false,Delete=false", "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
	}}
	if p.anchor() == nil {
		meta.Name = p.anchorName()
		p.tryGuard(p.create(record.KindConfigMap, meta, nil, "keep the pods of a DoNotTerminate Cluster from the garbage collector"))
	}
	if p.witness() == nil && !p.collecting() {
		meta.Name, meta.OwnerReferences = p.witnessName(), []metav1.OwnerReference{p.clusterOwner()}
		p.tryGuard(p.create(record.KindConfigMap, meta, nil, "tell later whether a deletion orphaned the pods"))
	}
}

// setOwners follows a change of the policy, and takes over what an earlier Cluster of this name left behind.
//
// An object may lose its owner before we hear that this Cluster is deleted. So a live read
// of the Cluster comes first, and each patch is for the version that was known before that read.
func (p *Planner) setOwners() {
	if p.l.Object.Terminating() && !p.anchored() {
		return
	}
	var steps []record.Step
	due := false
	for _, o := range p.dependents() {
		if owners := p.newOwners(o); owners != nil {
			metadata := draft.Fields{"ownerReferences": owners, "resourceVersion": o.ResourceVersion}
			const why = "give it the owners that the termination policy asks for"
			step := draft.Patch(record.VerbPatch, o, draft.Fields{"metadata": metadata}, why)
			steps, due = append(steps, step), due || !p.d.BackingOff(step)
		}
	}
	read := readStep(p.l.Object, "confirm how it is being deleted, if at all, before owners change")
	if due && !p.d.Succeeded(read) {
		steps = []record.Step{read}
	}
	for _, step := range steps[:min(len(steps), stepsAtOnce)] {
		p.tryGuard(step)
	}
}

// newOwners returns the list that an object should have, or nil if it is to stay as it is.
func (p *Planner) newOwners(o *record.Object) []metav1.OwnerReference {
	wanted, has := p.owners(), o.Owners
	if o == p.witness() {
		wanted = []metav1.OwnerReference{p.clusterOwner()}
	}
	switch {
	case o.Ownerless && o.Kind != record.KindPod && p.l.Object.Terminating():
		return nil // It is safe as it is, and shows that the deletion orphaned it.
	case o.Ownerless:
		return wanted
	case len(has) == 0, o == p.witness() && p.l.Object.Terminating():
		return nil // An earlier release did not record them, or they are the garbage collector's to change.
	}
	for _, owner := range has {
		if p.isOurs(owner) {
			continue
		}
		if ptr.Deref(owner.Controller, false) {
			return nil
		}
		wanted = append(wanted, owner)
	}
	lacks := func(owner metav1.OwnerReference) bool {
		return !slices.ContainsFunc(has, func(other metav1.OwnerReference) bool {
			return other.UID == owner.UID && ptr.Deref(other.Controller, false) == ptr.Deref(owner.Controller, false)
		})
	}
	if len(has) == len(wanted) && !slices.ContainsFunc(wanted, lacks) {
		return nil
	}
	return wanted
}
