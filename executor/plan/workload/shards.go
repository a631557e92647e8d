package workload

import (
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload/vars"
)

func shardActions(c *layout.Component) appsv1.ShardingLifecycleActions {
	if c.ShardingDef == nil || c.ShardingDef.Spec.LifecycleActions == nil {
		return appsv1.ShardingLifecycleActions{}
	}
	return *c.ShardingDef.Spec.LifecycleActions
}

// drains reports whether a surplus shard's data can be moved, which takes an action and a shard that stays.
func drains(c *layout.Component) bool {
	return movesData(c) && c.Sharding.Shards > 0
}

// movesData reports whether there is such an action. Without a shardRemove it is the shard's own preTerminate, which is told of the scale-in.
// That of a definition which was not written for shards does something else, such as tell a monitor.
func movesData(c *layout.Component) bool {
	if shardActions(c).ShardRemove != nil {
		return true
	}
	return c.Actions().PreTerminate != nil && (c.ShardingDef != nil || vars.ReadsShards(c.Def))
}

// syncShard gives a shard its state in its sharding.
func (its *instanceSet) syncShard() {
	c, m := its.Component, &its.memory
	if c.Sharding == nil {
		return
	}
	m.Sharding = c.Name
	actions := shardActions(c)
	remembered := func(shard *layout.InstanceSet) bool { return its.p.l.Memory()[shard.Name].Shard != "" }
	// Beside shards that have data, one that has none is added to them.
	hasData := func(shard *layout.InstanceSet) bool { return len(shard.Claims) > 0 }
	emptyBesideData := !hasData(its.InstanceSet) && c.Phase != appsv1.ComponentCreating && slices.ContainsFunc(c.InstanceSets, hasData)
	founding := !slices.ContainsFunc(c.InstanceSets, remembered) && !emptyBesideData
	switch {
	case m.Shard == "" && founding:
		m.Shard = record.StandingMember
	case m.Shard == "":
		m.Shard = record.StandingNew
	case m.Shard == record.StandingLeaving && !its.Surplus:
		m.Shard = record.StandingJoining
		// Its preTerminate may have done part of its work, or be at it still.
		if actions.ShardRemove == nil {
			its.undo(layout.ActionPostProvision)
		}
	}
	switch {
	case its.Surplus && m.Shard == record.StandingNew:
		m.Shard, m.Drained = record.StandingLeft, true
	case its.Surplus && m.Shard != record.StandingLeft && its.done(scaleIn):
		m.Shard, m.Drained = record.StandingLeft, drains(c)
	case !its.Surplus && actions.ShardAdd == nil && m.Shard != record.StandingLeft:
		m.Shard = record.StandingMember
	}
}

// shardUnjoined reports whether this is a shard that its sharding does not count as its own.
func (its *instanceSet) shardUnjoined() bool {
	return its.Component.Sharding != nil && its.memory.Shard != record.StandingMember
}

// releaseShard lets go of a surplus shard that cannot be drained. There is no way back from StandingLeft.
func (its *instanceSet) releaseShard() {
	if its.Surplus && its.memory.Shard != record.StandingLeft && !drains(its.Component) &&
		its.Component.Problem == nil && !its.Component.Spec.Stop && its.mayRemoveShard() {
		its.memory.Shard = record.StandingLeft
	}
}

// settleShard adds or drains one shard of a sharding at a time. A shard's
// pods and claims stay until its data has been moved off it.
func (its *instanceSet) settleShard() {
	unsettled := func(other *instanceSet) bool {
		comesOrGoes := other.Surplus || other.shardUnjoined()
		return comesOrGoes && other.memory.Shard != record.StandingLeft
	}
	if its.Component.Sharding == nil || !unsettled(its) {
		return
	}
	shards := its.p.of(its.Component)
	if first := shards[slices.IndexFunc(shards, unsettled)]; first != its {
		return
	}
	if host, _ := its.contraryMove(); host != nil {
		return
	}
	actions := shardActions(its.Component)
	switch {
	case its.Surplus && !drains(its.Component):
	case its.Surplus && its.memory.Shard != record.StandingLeaving && !its.mayRemoveShard(), !its.Surplus && !its.mayProceed():
	case its.Surplus && actions.ShardRemove == nil:
		its.drainByPreTerminate()
	case its.Surplus:
		action := record.Action{Name: layout.ActionShardRemove, Subject: its.Workload}
		if its.call(actions.ShardRemove, action, "move the data off the shard") {
			its.memory.Shard = record.StandingLeaving
		}
	case its.allServing() && its.provisioned():
		if its.call(actions.ShardAdd, record.Action{Name: layout.ActionShardAdd, Subject: its.Workload}, "add the shard to its sharding") {
			its.memory.Shard = record.StandingJoining
		}
	}
}

func (its *instanceSet) drainByPreTerminate() {
	switch m := &its.memory; {
	case m.Unstarted:
		// Its postProvision, which is what brings it data, was never called.
		m.Shard, m.Drained = record.StandingLeft, its.Component.Actions().PostProvision != nil
	case its.skipsPreTerminate():
		m.Shard = record.StandingLeft
	case its.callPreTerminate(layout.ActionPreTerminate):
		m.Shard = record.StandingLeaving
	}
}

// otherShardRolls reports whether a serial sharding has another shard to finish first, and waits for it:
// an earlier one that is outdated, or a later one that an update since replaced has left short of a member.
func (its *instanceSet) otherShardRolls() bool {
	if def := its.Component.ShardingDef; def == nil || def.Spec.UpdateStrategy != appsv1.UpdateSerial {
		return false
	}
	earlier := true
	for _, other := range its.p.of(its.Component) {
		earlier = earlier && other != its
		if other == its || other.memory.Shard == record.StandingLeft {
			continue
		}
		down := func(i apis.Instance) bool { return !other.proven(other.Pod(i.Name)) || other.joining(i.Name) }
		goesFirst := earlier && !other.upToDate()
		if goesFirst || slices.ContainsFunc(other.Instances, down) {
			its.waitOnComponent(wait.SerialShards, other.Workload, nil)
			return true
		}
	}
	return false
}
