package ops

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

func checkShards(c *layout.Component, shards int32) error {
	least, most := int32(1), int32(layout.MaxShards)
	if c.ShardingDef != nil && c.ShardingDef.Spec.ShardsLimit != nil {
		least, most = c.ShardingDef.Spec.ShardsLimit.MinShards, min(most, c.ShardingDef.Spec.ShardsLimit.MaxShards)
	}
	if shards < least || shards > most {
		return fmt.Errorf("sharding %s would have %d shards, and must have from %d to %d", c.Name, shards, least, most)
	}
	if keep, _ := c.Retention(); shards == 0 && len(c.Spec.VolumeClaimTemplates) > 0 && !keep {
		return fmt.Errorf("scaling sharding %s to 0 would delete all its data; stop it instead", c.Name)
	}
	return nil
}

func setShards(c *layout.Component, shards int32) []draft.Change {
	if c.Sharding == nil {
		return nil
	}
	return setCount(c.Name, c.ShardingPath+"/shards", "shards", c.Sharding.Shards, shards)
}

func shardNote(c *layout.Component) string { return "shards/" + c.Name }

func shardName(its *layout.InstanceSet) string { return its.Name }

// noteShards counts in a shard whose removal was held until this op asked for it.
func noteShards(o *op, c *layout.Component, shards int32) {
	before := staying(c)
	for _, its := range c.InstanceSets {
		if its.Surplus && shards <= c.Sharding.Shards && o.p.workload != nil && o.p.workload.MemberState(its, "") == record.StandingMember {
			before = append(before, its)
		}
	}
	o.note(shardNote(c), strings.Join(names(before, shardName), ","))
}

// shardsBefore returns the shards that the op started from. For an op that we
// did not start, they are the oldest that exist.
func shardsBefore(o *op, c *layout.Component) []string {
	if noted, found := o.state.Notes[shardNote(c)]; found {
		return strings.FieldsFunc(noted, func(r rune) bool { return r == ',' })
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
	removed := before[min(len(before), max(0, int(shards))):]
	for _, name := range removed {
		if !slices.ContainsFunc(c.InstanceSets, func(its *layout.InstanceSet) bool { return its.Name == name }) {
			targets = append(targets, o.withKept(shard(name).is(opsv1.ProgressSucceed, "Removed."), name, ""))
		}
	}
	missing := int(shards) - len(staying(c))
	for _, its := range c.InstanceSets {
		t := shard(its.Name)
		switch t.of = its; {
		case its.Surplus:
			targets = append(targets, t.is(opsv1.ProgressProcessing, "Being removed."))
		// An earlier op may have left a shard that has yet to be added.
		case slices.Contains(before, its.Name) && (o.p.workload == nil || o.p.workload.MemberState(its, "") == record.StandingMember):
		case shardServes(o, its):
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

func shardServes(o *op, its *layout.InstanceSet) bool {
	if o.p.workload == nil {
		object := o.d.View.Get(record.KindComponent, its.Workload)
		return object != nil && object.Workload.Phase == string(appsv1.ComponentRunning)
	}
	return o.p.workload.MemberState(its, "") == record.StandingMember &&
		!slices.ContainsFunc(its.Instances, func(i apis.Instance) bool { return !its.Available(o.d, its.Pod(i.Name)) })
}
