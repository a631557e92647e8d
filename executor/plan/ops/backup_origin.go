package ops

import (
	"fmt"
	"slices"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/executor/plan/layout"
)

// checkOrigin refuses a Backup that is known to hold the data of another database than an instance set's.
// KubeBlocks gives a Backup these labels from its first target pod. The Cluster's UID is not compared, since a restored one has a new UID.
func (o *op) checkOrigin(from *source, its *layout.InstanceSet) error {
	cluster, component, sharding := from.Labels[apis.LabelInstance], from.Labels[apis.LabelComponent], from.Labels[apis.LabelSharding]
	otherShard := func(other *layout.InstanceSet) bool { return other != its && other.Name == from.target.Name }
	switch c := its.Component; {
	case cluster != "" && cluster != o.spec.ClusterName:
		return fmt.Errorf("%s is of the Cluster %s, and not of %s", from.Ref, cluster, o.spec.ClusterName)
	case sharding != "" && sharding != c.Name:
		return fmt.Errorf("%s is of the sharding %s, and not of %s", from.Ref, sharding, c.Name)
	case sharding == "" && component != "" && component != its.Name:
		return fmt.Errorf("%s is of the component %s, and not of %s", from.Ref, component, its.Name)
	case slices.ContainsFunc(c.InstanceSets, otherShard):
		return fmt.Errorf("the target %s of %s is another shard than %s", from.target.Name, from.Ref, its.Name)
	}
	return nil
}
