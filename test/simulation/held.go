package simulation

import (
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// What is particular to the rolls that are held in operate mode.

func hasOnDelete(comp component) bool {
	return comp.InstanceUpdateStrategy != nil && comp.InstanceUpdateStrategy.Type == appsv1.StrategyOnDelete
}

// asItsUserHasIt returns a Cluster without the OnDelete of its holds. No shape sets another type.
func asItsUserHasIt(c *appsv1.Cluster) *appsv1.Cluster {
	c = c.DeepCopy()
	for _, comp := range components(c) {
		if c.Annotations[record.HeldPrefix+comp.name] == "" || !hasOnDelete(comp) {
			continue
		}
		if comp.InstanceUpdateStrategy.Type = ""; comp.InstanceUpdateStrategy.RollingUpdate == nil {
			comp.InstanceUpdateStrategy = nil
		}
	}
	return c
}

// underHold reports whether an object is a pod whose roll is held, as far as the engine can know. One that is gone passes.
func (r *run) underHold(ref record.Ref) bool {
	pod, cluster := r.world.Get(ref), r.cluster()
	if ref.Kind != record.KindPod || pod == nil {
		return ref.Kind == record.KindPod
	}
	held := func(s spec) bool { return s.Annotations[record.HeldPrefix+componentOf(pod)] != "" }
	return cluster != nil && held(spec{Cluster: cluster}) || slices.ContainsFunc(r.recent(), held)
}

// checkHeld judges what KubeBlocks does to a pod. It may roll none for an op of ours, unless a user has changed what the op found.
func (r *run) checkHeld(e model.Entry) {
	takes := e.Writer == model.ManagerWriter && e.Pod != nil && (e.Kind == model.Deleted || e.Kind == model.ImageChanged)
	if !takes || r.mode != record.ModeOperate || r.reverted || r.definitionEdits > 0 || r.shape.OnDelete {
		return
	}
	comp := r.specs[len(r.specs)-1].component(componentOf(e.Object))
	left := func(s spec) bool {
		was := s.component(comp.name)
		return s.DeletionTimestamp != nil || was.Stop || !was.wants(workloadOf(e.Object), e.Name)
	}
	if slices.ContainsFunc(r.specs, left) || r.shardMayGo(workloadOf(e.Object)) {
		return
	}
	for _, o := range r.unfinished(opsv1.TypeVerticalScaling, opsv1.TypeRestart, opsv1.TypeUpgrade) {
		if o.component == comp.name && o.edits > 0 && r.specs[o.spec].Annotations[record.HeldPrefix+comp.name] != "" {
			r.fail(checkSafety, "KubeBlocks takes %s in the roll of %s", e.Name, o.name)
		}
	}
}

// specReached reports whether a pod that is made now gets the Cluster's present spec. KubeBlocks passes that down in steps.
func (t *truth) specReached(pod *record.Object) bool {
	component := t.world.Get(model.Ref(record.KindComponent, workloadOf(pod)))
	set, cluster := t.world.Get(model.Ref(record.KindInstanceSet, workloadOf(pod))), t.world.Get(clusterRef)
	if component == nil || set == nil || cluster == nil {
		return true
	}
	return component.Workload.ParentGeneration == cluster.Generation && set.Workload.ParentGeneration == component.Generation
}

// checkReleased applies at the end: a hold may be left only on a roll that KubeBlocks cannot finish.
func (r *run) checkReleased() {
	c := r.cluster()
	if c == nil || c.DeletionTimestamp != nil {
		return
	}
	for _, comp := range components(c) {
		marked := c.Annotations[record.HeldPrefix+comp.name] != ""
		status := c.Status.Components[comp.name]
		if comp.sharded {
			status = c.Status.Shardings[comp.name]
		}
		rests := status.UpToDate && (status.Phase == appsv1.ComponentRunning || status.Phase == appsv1.ComponentStopped)
		// Whoever renames a component writes a new one, with all that they copy.
		renamed := slices.ContainsFunc(r.specs, func(s spec) bool { return s.component(comp.name).gone })
		if left := hasOnDelete(comp) && !marked && !renamed; left || marked && rests {
			r.fail(checkEnds, "the engine is quiet, and %s lacks its user's update strategy, or has the marker of a hold", comp.name)
		}
	}
}
