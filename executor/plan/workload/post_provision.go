package workload

import (
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// provision runs what a new component or shard needs once it has pods, in KubeBlocks' order: a postProvision
// that does not wait for the component to be ready, the accounts, one that does, and then the sharding's.
func (its *instanceSet) provision() {
	if its.awaitContraryMove() {
		return
	}
	own := its.owed(layout.ActionPostProvision)
	if own != nil && !awaitsRunning(own) {
		its.postProvision(layout.ActionPostProvision, own)
		return
	}
	before := len(its.waits)
	its.provisionAccounts()
	// An account that cannot be made may be one that needs the postProvision.
	if accountsUnderWay := its.unprovisioned() != nil && len(its.waits) == before; accountsUnderWay {
		return
	}
	if own != nil {
		its.postProvision(layout.ActionPostProvision, own)
		return
	}
	if def := its.owed(layout.ActionShardingPostProvision); def != nil && its.provisionsSharding() {
		its.postProvision(layout.ActionShardingPostProvision, def)
	}
}

// owed returns a postProvision action that has yet to succeed, or nil.
func (its *instanceSet) owed(name string) *appsv1.Action {
	if len(its.Instances) == 0 || its.Surplus || its.done(name) {
		return nil
	}
	return layout.OnceAction(its.Component, name)
}

// provisionsSharding reports whether this is the first shard, and every shard has got as far as it can without its sharding's action.
func (its *instanceSet) provisionsSharding() bool {
	shards := slices.DeleteFunc(its.p.of(its.Component), func(shard *instanceSet) bool { return shard.Surplus })
	return shards[0] == its && !slices.ContainsFunc(shards, func(shard *instanceSet) bool {
		own := shard.owed(layout.ActionPostProvision)
		return own != nil && !awaitsRunning(own)
	})
}

func (its *instanceSet) postProvision(name string, def *appsv1.Action) {
	// In both cases the pods have waits of their own.
	if its.rollsFirst() || !slices.ContainsFunc(its.Pods, canRunActions) || !its.mayProceed() {
		return
	}
	action := record.Action{Name: name, Subject: its.subjectOf(name)}
	if name == layout.ActionPostProvision {
		action.Components = its.p.componentList()
	}
	its.call(def, action, "finish setting up "+action.Subject)
}

// rollsFirst reports whether a postProvision waits for a roll: if the definition has just gained it, the old pods' sidecars
// lack it. But the roll may itself be waiting for the action, which is under way or is what gives a pod its role.
func (its *instanceSet) rollsFirst() bool {
	outdated := func(pod *record.Object) bool { return its.Wants(pod.Name) && its.difference(pod) == otherRevision }
	holdsRoll := func(pod *record.Object) bool {
		roleless := its.Up(its.d, pod) && !its.Serves(pod) && layout.ReadyFor(its.d, pod, rolelessGrace)
		return roleless || its.runningIn(pod, filling) != ""
	}
	rolling := its.Component.Phase != appsv1.ComponentCreating && slices.ContainsFunc(its.Pods, outdated)
	return rolling && !slices.ContainsFunc(its.Pods, holdsRoll)
}

// awaitsRunning reports whether KubeBlocks would call an action only after the component reads Running.
func awaitsRunning(def *appsv1.Action) bool {
	return def.PreCondition == appsv1.PreConditionComponentReady || def.PreCondition == appsv1.PreConditionClusterReady
}

// provisioned reports whether no action is owed that keeps the component from reading Running. One that
// comes after Running does not, since it may need a component which the topology starts only then.
func (its *instanceSet) provisioned() bool {
	for _, name := range []string{layout.ActionPostProvision, layout.ActionShardingPostProvision} {
		if def := its.owed(name); def != nil && !awaitsRunning(def) {
			return false
		}
	}
	return its.unprovisioned() == nil || its.Component.Actions().AccountProvision.PreCondition == appsv1.PreConditionClusterReady
}

// Provisioned reports whether a component or shard has had its own postProvision, or needs none.
func (p *Planner) Provisioned(its *layout.InstanceSet) bool {
	return p.instanceSets[its.Name].owed(layout.ActionPostProvision) == nil
}
