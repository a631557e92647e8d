package ops

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

func checkShards(o *op, c *layout.Component, shards int32) error {
	least, most := leastByDefault(o.d.View.Knows(record.KindShardingDefinition)), int32(layout.MaxShards)
	if c.ShardingDef != nil && c.ShardingDef.Spec.ShardsLimit != nil {
		least, most = c.ShardingDef.Spec.ShardsLimit.MinShards, min(most, c.ShardingDef.Spec.ShardsLimit.MaxShards)
	}
	if shards < least || shards > most {
		return fmt.Errorf("sharding %s would have %d shards, and must have from %d to %d", c.Name, shards, least, most)
	}
	if taken := layout.TemplatedShards(c.Sharding); int64(shards) < taken {
		return fmt.Errorf("the shardTemplates of sharding %s take %d shards, so it cannot have %d; edit the Cluster", c.Name, taken, shards)
	}
	if shards == 0 && losesClaims(c) {
		return fmt.Errorf("scaling sharding %s to 0 would delete all its data; stop it instead", c.Name)
	}
	return nil
}

// allTemplated reports whether a component is a sharding whose every shard has a shard template.
func allTemplated(c *layout.Component) bool {
	return c.Sharding != nil && c.Sharding.Shards > 0 && layout.TemplatedShards(c.Sharding) >= int64(c.Sharding.Shards)
}

// checkOwnShards refuses to scale the members of a sharding if that would reach no shard: a shard template has its own count.
func checkOwnShards(c *layout.Component) error {
	if allTemplated(c) {
		return fmt.Errorf("every shard of %s takes its replicas from one of the shardTemplates; edit the Cluster", c.Name)
	}
	return nil
}

// checkShardKeepsMembers refuses to take members from a shard whose template has its own count.
// If it shares the sharding's instance templates, each pod that one of those gains or loses replaces another.
func checkShardKeepsMembers(its *layout.InstanceSet, going []string) error {
	if t := its.Component.ShardTemplate; t != nil && t.Replicas != nil && len(going) > 0 {
		return fmt.Errorf("shardTemplates[%s] keeps its replicas and shares the instance templates, so it would lose %s; edit the Cluster",
			t.Name, strings.Join(going, ", "))
	}
	return nil
}

// fieldPrefix is how the names of a shard template's fields begin, in words.
func fieldPrefix(c *layout.Component) string {
	if c.ShardTemplate == nil {
		return ""
	}
	return "shardTemplates[" + c.ShardTemplate.Name + "]."
}

func setShards(c *layout.Component, shards int32) []draft.Change {
	if c.Sharding == nil {
		return nil
	}
	return setCount(c.Name, c.ShardingPath+"/shards", "shards", c.Sharding.Shards, shards)
}

// noteHadShards marks a sharding that has had a shard while the op ran.
var noteHadShards = flagNote("hadShards")

// emptiedByAnother reports whether a sharding has come to a count of 0 that the op did not ask for.
func emptiedByAnother(o *op, c *layout.Component) bool {
	if c.Sharding == nil {
		return false
	}
	if len(c.InstanceSets) > 0 {
		noteHadShards.of(c.Name).set(o, true)
	}
	asks := func(s opsv1.HorizontalScaling) bool { return s.ComponentName == c.Name && s.Shards != nil }
	return c.Sharding.Shards == 0 && noteHadShards.of(c.Name).get(o) && !slices.ContainsFunc(o.spec.HorizontalScaling, asks)
}

// noteShards lists, for a sharding, the shards that the op started from.
var noteShards = listNote("shards")

func shardName(its *layout.InstanceSet) string { return its.Name }

// saveShards counts in a shard whose removal was blocked until this op asked for it.
func saveShards(o *op, c *layout.Component, shards int32) {
	before := c.Staying()
	for _, its := range c.InstanceSets {
		if its.Surplus && shards <= c.Sharding.Shards && o.mode.memberState(its, "") == record.StandingMember {
			before = append(before, its)
		}
	}
	noteShards.of(c.Name).set(o, names(before, shardName))
}

// shardsBefore returns the shards that the op started from. For an op that we
// did not start, they are the oldest that exist.
func shardsBefore(o *op, c *layout.Component) []string {
	if noted := noteShards.of(c.Name); noted.isSet(o) {
		return noted.get(o)
	}
	created := func(its *layout.InstanceSet) (t time.Time) {
		if object := o.d.View.Get(record.KindComponent, its.Workload); object != nil {
			return object.Created
		}
		return o.d.Now
	}
	oldest := slices.Clone(c.InstanceSets)
	slices.SortStableFunc(oldest, func(a, b *layout.InstanceSet) int { return created(a).Compare(created(b)) })
	before := names(oldest[:min(len(oldest), max(0, int(ptr.Deref(o.last(c).Shards, 0))))], shardName)
	slices.Sort(before)
	return before
}

func shardTargets(o *op, c *layout.Component, shards int32) (targets []target) {
	before := shardsBefore(o, c)
	shard := func(name string) target {
		return target{component: c.Name, object: "Component/" + apis.WorkloadName(o.l.Cluster.Name, name)}
	}
	// Only shards of no template go, and the last of them first.
	removable := slices.DeleteFunc(slices.Clone(before), func(name string) bool {
		its := c.InstanceSet(apis.WorkloadName(o.l.Cluster.Name, name))
		return its != nil && its.Component.ShardTemplate != nil
	})
	kept := int(shards) - (len(before) - len(removable))
	removed := removable[min(len(removable), max(0, kept)):]
	for _, name := range removed {
		if !slices.ContainsFunc(c.InstanceSets, func(its *layout.InstanceSet) bool { return its.Name == name }) {
			targets = append(targets, o.withKept(shard(name).is(opsv1.ProgressSucceed, "Removed."), name, ""))
		}
	}
	missing := int(shards) - len(c.Staying())
	for _, its := range c.InstanceSets {
		t := shard(its.Name)
		switch t.of = its; {
		case its.Surplus:
			targets = append(targets, t.is(opsv1.ProgressProcessing, "Being removed."))
		// An earlier op may have left a shard that has yet to be added.
		case slices.Contains(before, its.Name) && o.mode.memberState(its, "") == record.StandingMember:
		case o.mode.shardServes(its):
			targets = append(targets, t.is(opsv1.ProgressSucceed, "Added, and serving."))
		default:
			targets = append(targets, t.is(opsv1.ProgressProcessing, "Being added."))
		}
	}
	for i := range max(0, missing) {
		targets = append(targets, shard(fmt.Sprintf("%s-new-%d", c.Name, i+1)).is(opsv1.ProgressPending, "Waits to be created."))
	}
	return targets
}
