package workload

// An action that runs on in its pod may be moving data between shards. Nothing that we decide may cut across it.

import (
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// The actions that may bring a shard data, and those that may take it away.
var (
	filling  = []string{layout.ActionPostProvision, layout.ActionShardAdd}
	draining = []string{layout.ActionPreTerminate, layout.ActionShardRemove}
)

// moveAction returns one of them, or nil.
func (its *instanceSet) moveAction(name string) *appsv1.Action {
	switch name {
	case layout.ActionShardAdd:
		return shardActions(its.Component).ShardAdd
	case layout.ActionShardRemove:
		return shardActions(its.Component).ShardRemove
	}
	return layout.OnceAction(its.Component, name)
}

// runningIn returns the one of some actions that is under way in a pod, or "".
func (its *instanceSet) runningIn(pod *record.Object, names []string) string {
	for _, name := range names {
		if its.moveAction(name) == nil || !canRunActions(pod) {
			continue
		}
		if a, _ := its.d.Attempt(record.Step{UID: pod.UID, Action: &record.Action{Name: name, Subject: its.Workload}}); a.Running {
			return name
		}
	}
	return ""
}

// moving reports whether a pod's replacement would leave a move half done.
func (its *instanceSet) moving(pod *record.Object) bool {
	asked, contrary := its.directions()
	return its.Serves(pod) && its.runningIn(pod, slices.Concat(asked, contrary)) != ""
}

// directions returns the actions that do what the spec now asks, and those that it would have to reverse.
func (its *instanceSet) directions() (asked, contrary []string) {
	switch {
	case its.Surplus:
		return draining, filling
	case its.Component.Sharding != nil && (its.shardUnjoined() || its.owed(layout.ActionPostProvision) != nil):
		return filling, draining
	}
	return filling, nil
}

// contraryMove returns an action that is under way, and goes against what the spec now asks of a shard. The pod is nil if there is none.
func (its *instanceSet) contraryMove() (_ *record.Object, name string) {
	_, contrary := its.directions()
	for _, pod := range its.Pods {
		if name := its.runningIn(pod, contrary); name != "" {
			return pod, name
		}
	}
	return nil, ""
}

// awaitContraryMove asks after it, and reports whether there is one. Its reverse may run in
// another pod, and would then call a shard empty to which data is still on its way.
func (its *instanceSet) awaitContraryMove() bool {
	host, name := its.contraryMove()
	if host == nil {
		return false
	}
	// As only a part of the action, its success settles nothing.
	action := record.Action{Name: name, Subject: its.Workload, Partial: true}
	if !layout.OfSharding(name) {
		action.Components = its.p.componentList()
		action.Components.ScalingIn = name == layout.ActionPreTerminate
	}
	const why = "let it end before it is reversed"
	if step, err := its.p.l.ActionStepIn(its.InstanceSet, host, its.moveAction(name), action, why); err == nil {
		its.try(step)
	}
	return true
}
