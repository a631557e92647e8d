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

func checkShards(g *layout.Group, shards int32) error {
	least, most := int32(1), int32(layout.MaxShards)
	if g.ShardingDef != nil && g.ShardingDef.Spec.ShardsLimit != nil {
		least, most = g.ShardingDef.Spec.ShardsLimit.MinShards, min(most, g.ShardingDef.Spec.ShardsLimit.MaxShards)
	}
	if shards < least || shards > most {
		return fmt.Errorf("sharding %s would have %d shards, and must have from %d to %d", g.Name, shards, least, most)
	}
	if keep, _ := g.Retention(); shards == 0 && len(g.Spec.VolumeClaimTemplates) > 0 && !keep {
		return fmt.Errorf("scaling sharding %s to 0 would delete all its data; stop it instead", g.Name)
	}
	return nil
}

func setShards(g *layout.Group, shards int32) []draft.Change {
	if g.Sharding == nil {
		return nil
	}
	return setCount(g.Name, g.ShardingPath+"/shards", "shards", g.Sharding.Shards, shards)
}

func shardNote(g *layout.Group) string { return "shards/" + g.Name }

func shardName(c *layout.Component) string { return c.Name }

// noteShards counts in a shard whose removal was held until this op asked for it.
func noteShards(o *op, g *layout.Group, shards int32) {
	before := staying(g)
	for _, c := range g.Components {
		if c.Surplus && shards <= g.Sharding.Shards && o.p.workload != nil && o.p.workload.Standing(c, "") == record.StandingMember {
			before = append(before, c)
		}
	}
	o.note(shardNote(g), strings.Join(names(before, shardName), ","))
}

// shardsBefore returns the shards that the op started from. For an op that we
// did not start, they are the oldest that exist.
func shardsBefore(o *op, g *layout.Group) []string {
	if noted, found := o.state.Notes[shardNote(g)]; found {
		return strings.FieldsFunc(noted, func(r rune) bool { return r == ',' })
	}
	created := func(c *layout.Component) (t time.Time) {
		if object := o.d.View.Get(record.KindComponent, c.Workload); object != nil {
			return object.Created
		}
		return o.d.Now
	}
	oldest := slices.Clone(g.Components)
	slices.SortStableFunc(oldest, func(a, b *layout.Component) int { return created(a).Compare(created(b)) })
	before := names(oldest[:min(len(oldest), max(0, int(ptr.Deref(o.last(g).Shards, 0))))], shardName)
	slices.Sort(before)
	return before
}

func shardTargets(o *op, g *layout.Group, shards int32) (targets []target) {
	before := shardsBefore(o, g)
	shard := func(name string) target {
		return target{component: g.Name, object: "Component/" + apis.WorkloadName(o.l.Cluster.Name, name)}
	}
	removed := before[min(len(before), max(0, int(shards))):]
	for _, name := range removed {
		if !slices.ContainsFunc(g.Components, func(c *layout.Component) bool { return c.Name == name }) {
			targets = append(targets, o.withKept(shard(name).is(opsv1.ProgressSucceed, "Removed."), name, ""))
		}
	}
	missing := int(shards) - len(staying(g))
	for _, c := range g.Components {
		t := shard(c.Name)
		switch t.of = c; {
		case c.Surplus:
			targets = append(targets, t.is(opsv1.ProgressProcessing, "Being removed."))
		// An earlier op may have left a shard that has yet to be added.
		case slices.Contains(before, c.Name) && (o.p.workload == nil || o.p.workload.Standing(c, "") == record.StandingMember):
		case shardServes(o, c):
			targets = append(targets, t.is(opsv1.ProgressSucceed, "Added, and serving."))
		default:
			targets = append(targets, t.is(opsv1.ProgressProcessing, "Being added."))
		}
	}
	for i := range max(0, missing) {
		targets = append(targets, shard(fmt.Sprintf("%s-new-%d", g.Name, i+1)).is(opsv1.ProgressPending, "Waits to be created."))
	}
	return targets
}

func shardServes(o *op, c *layout.Component) bool {
	if o.p.workload == nil {
		object := o.d.View.Get(record.KindComponent, c.Workload)
		return object != nil && object.Workload.Phase == string(appsv1.ComponentRunning)
	}
	return o.p.workload.Standing(c, "") == record.StandingMember &&
		!slices.ContainsFunc(c.Instances, func(i apis.Instance) bool { return !c.Available(o.d, c.Pod(i.Name)) })
}
