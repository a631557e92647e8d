package layout

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// MaxShards bounds a sharding that has no limit of its own.
const MaxShards = 2048

// shardNames returns the shards of a sharding in string order: those that
// exist and, where we make them, enough new ones.
func (l *Layout) shardNames(c *Component) ([]string, error) {
	names := sets.New[string]()
	labelled := func(kind record.Kind) {
		for _, o := range l.View.All(kind) {
			if name := o.Labels[apis.LabelComponent]; name != "" && o.Labels[apis.LabelSharding] == c.Name {
				names.Insert(name)
			}
		}
	}
	if l.View.Epoch.Mode != record.ModeStandalone {
		labelled(record.KindComponent)
		labelled(record.KindPod)
		// Without the Components, a shard that has no pod shows only in its claims.
		if len(names) < int(c.Sharding.Shards) && !l.View.Knows(record.KindComponent) {
			labelled(record.KindClaim)
		}
		return sets.List(names), nil
	}
	left := 0
	for name, remembered := range l.Memory() {
		if remembered.Sharding == c.Name {
			names.Insert(name)
			if remembered.Shard == record.StandingLeft {
				left++
			}
		}
	}
	// Only with nothing remembered do claims count: a removed shard's may have been retained.
	if len(names) == 0 {
		if labelled(record.KindPod); len(names) == 0 {
			labelled(record.KindClaim)
		}
	}
	if c.Sharding.Shards < 0 || c.Sharding.Shards > MaxShards {
		return sets.List(names), fmt.Errorf("shards is %d, but must be from 0 to %d", c.Sharding.Shards, MaxShards)
	}
	for i := 0; len(names)-left < int(c.Sharding.Shards); i++ {
		if name := c.Name + "-" + shardSuffix(l.Cluster.Name, c.Name, i); l.Component(name) == nil {
			names.Insert(name)
		}
	}
	return sets.List(names), nil
}

// shardSuffix looks like the random suffix that KubeBlocks gives a shard, and can be replayed.
func shardSuffix(cluster, sharding string, index int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d", cluster, sharding, index))
	suffix := sum[:3]
	for i, b := range suffix {
		suffix[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(suffix)
}
