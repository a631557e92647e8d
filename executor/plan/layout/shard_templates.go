package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// ShardTemplates returns a sharding as each of its shard templates has it, with nothing resolved. Path is the template's.
func (c *Component) ShardTemplates() (variants []*Component) {
	if c.Sharding == nil {
		return nil
	}
	for i := range c.Sharding.ShardTemplates {
		variant, t := *c, &c.Sharding.ShardTemplates[i]
		variant.ShardTemplate, variant.Spec = t, apis.ShardSpec(c.Spec, t)
		variant.Path = fmt.Sprintf("%s/shardTemplates/%d", c.ShardingPath, i)
		variants = append(variants, &variant)
	}
	return variants
}

// TemplatedShards returns how many of a sharding's shards its shard templates take.
func TemplatedShards(sharding *appsv1.ClusterSharding) (count int64) {
	for _, t := range sharding.ShardTemplates {
		count += int64(t.Shards)
	}
	return count
}

// placeShards gives each shard its template, and marks those that are left over.
// Each template keeps its first shards in string order.
func (l *Layout) placeShards(c *Component) error {
	variants := map[string]*Component{}
	room := map[string]int64{"": int64(c.Sharding.Shards) - TemplatedShards(c.Sharding)}
	for _, variant := range c.ShardTemplates() {
		t := variant.ShardTemplate
		if c.Def != nil && (variant.Spec.ComponentDef != c.Spec.ComponentDef || variant.Spec.ServiceVersion != c.Spec.ServiceVersion) {
			pattern := cmp.Or(ptr.Deref(t.CompDef, ""), c.Def.Name)
			variant.Resolution, variant.Problem = l.ResolveDefinition(pattern, variant.Spec.ServiceVersion)
		}
		variants[t.Name], room[t.Name] = variant, int64(t.Shards)
	}
	var err error
	if room[""] < 0 && len(variants) > 0 {
		err = fmt.Errorf("shard templates take %d shards, but the sharding has %d", TemplatedShards(c.Sharding), c.Sharding.Shards)
	}
	labels := l.shardTemplateLabels(c)
	for _, its := range c.InstanceSets {
		template := cmp.Or(labels[its.Name], takenOverBy(c.Sharding, its.Name))
		its.Component = cmp.Or(variants[template], c)
		removed := slices.Contains(c.Sharding.Offline, its.Workload) || l.Memory()[its.Name].Shard == record.StandingLeft
		if its.Surplus = removed || room[template] <= 0; !its.Surplus {
			room[template]--
		}
	}
	return err
}

// shardTemplateLabels returns, by shard, the template that its objects are labelled with.
func (l *Layout) shardTemplateLabels(c *Component) map[string]string {
	labels := map[string]string{}
	for _, kind := range []record.Kind{record.KindClaim, record.KindPod, record.KindComponent} {
		for _, o := range l.View.All(kind) {
			template := o.Labels[apis.LabelShardTemplate]
			if says := template != "" || kind == record.KindComponent; says && o.Labels[apis.LabelSharding] == c.Name {
				labels[o.Labels[apis.LabelComponent]] = template
			}
		}
	}
	return labels
}

// takenOverBy returns the shard template that lists a shard's ID, or "".
func takenOverBy(sharding *appsv1.ClusterSharding, shard string) string {
	for _, t := range sharding.ShardTemplates {
		if slices.Contains(t.ShardIDs, strings.TrimPrefix(shard, sharding.Name+"-")) {
			return t.Name
		}
	}
	return ""
}
