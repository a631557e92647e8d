package manager

import (
	"slices"

	"github.com/opslog/opslog/apis"
)

// revisionsOf returns what the InstanceSet's status.updateRevisions holds, as its summary has it.
func (s *instanceSet) revisionsOf(instances []apis.Instance) (all []string) {
	for _, instance := range instances {
		all = append(all, revision(s, instance.Template))
	}
	slices.Sort(all)
	return slices.Compact(all)
}
