package workload

import (
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

func shardActions(g *layout.Group) appsv1.ShardingLifecycleActions {
	if g.ShardingDef == nil || g.ShardingDef.Spec.LifecycleActions == nil {
		return appsv1.ShardingLifecycleActions{}
	}
	return *g.ShardingDef.Spec.LifecycleActions
}

// drains reports whether a surplus shard's data can be moved, which takes an action and a shard that stays.
func drains(g *layout.Group) bool { return shardActions(g).ShardRemove != nil && g.Sharding.Shards > 0 }

// shardAttendance gives a shard its standing in its sharding.
func (c *component) shardAttendance() {
	g, m := c.Group, &c.memory
	if g.Sharding == nil {
		return
	}
	m.Sharding = g.Name
	actions := shardActions(g)
	founding := !slices.ContainsFunc(g.Components, func(other *layout.Component) bool { return c.p.l.Memory()[other.Name].Shard != "" })
	// Beside shards that have data, one that has none is added to them.
	hasData := func(shard *layout.Component) bool { return len(shard.Claims) > 0 }
	founding = founding && (hasData(c.Component) || g.Phase == appsv1.ComponentCreating || !slices.ContainsFunc(g.Components, hasData))
	switch {
	case m.Shard == "" && founding:
		m.Shard = record.StandingMember
	case m.Shard == "":
		m.Shard = record.StandingNew
	case m.Shard == record.StandingLeaving && !c.Surplus:
		m.Shard = record.StandingJoining
	}
	switch {
	case c.Surplus && m.Shard == record.StandingNew:
		m.Shard, m.Drained = record.StandingLeft, true
	case !c.Surplus && actions.ShardAdd == nil && m.Shard != record.StandingLeft:
		m.Shard = record.StandingMember
	}
}

// releaseShard lets go of a surplus shard that cannot be drained. There is no way back from StandingLeft.
func (c *component) releaseShard() {
	if c.Surplus && c.memory.Shard != record.StandingLeft && !drains(c.Group) &&
		c.Group.Problem == nil && !c.Group.Spec.Stop && c.mayRemoveShard() {
		c.memory.Shard = record.StandingLeft
	}
}

// settleShard adds or drains one shard of a sharding at a time. A shard's
// pods and claims stay until its data has been moved off it.
func (c *component) settleShard() {
	unsettled := func(other *component) bool {
		return other.memory.Shard != record.StandingLeft && (other.Surplus || other.memory.Shard != record.StandingMember)
	}
	if c.Group.Sharding == nil || !unsettled(c) {
		return
	}
	shards := c.p.of(c.Group)
	if first := shards[slices.IndexFunc(shards, unsettled)]; first != c {
		return
	}
	actions := shardActions(c.Group)
	switch {
	case c.Surplus && !drains(c.Group):
	case c.Surplus && c.memory.Shard != record.StandingLeaving && !c.mayRemoveShard(), !c.Surplus && !c.mayProceed():
	case c.Surplus:
		if c.call(actions.ShardRemove, record.Action{Name: layout.ActionShardRemove, Subject: c.Workload}, "move the data off the shard") {
			c.memory.Shard = record.StandingLeaving
		}
	case !slices.ContainsFunc(c.Instances, func(i apis.Instance) bool { return !c.serving(i.Name) }):
		if c.call(actions.ShardAdd, record.Action{Name: layout.ActionShardAdd, Subject: c.Workload}, "add the shard to its sharding") {
			c.memory.Shard = record.StandingJoining
		}
	}
}

// otherShardRolls reports whether a serial sharding has another shard to finish first, and waits for it:
// an earlier one that is outdated, or a later one that an update since replaced has left short of a member.
func (c *component) otherShardRolls() bool {
	if def := c.Group.ShardingDef; def == nil || def.Spec.UpdateStrategy != appsv1.UpdateSerial {
		return false
	}
	earlier := true
	for _, other := range c.p.of(c.Group) {
		if earlier = earlier && other != c; other == c || other.memory.Shard == record.StandingLeft {
			continue
		}
		if earlier && !other.upToDate() || slices.ContainsFunc(other.Instances, func(i apis.Instance) bool {
			return !other.serving(i.Name) || layout.Resizing(other.Pod(i.Name))
		}) {
			c.queuedBehind(other.Workload, "the ShardingDefinition updates one shard at a time")
			return true
		}
	}
	return false
}
