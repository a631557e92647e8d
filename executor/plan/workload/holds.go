package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/opslog/opslog/events/record"
)

// What an op holds back outlives the op, and has to outlive the log too. So it
// stands in a condition of the Cluster, one line for each component.
const (
	conditionUpdateHeld = "UpdateHeld"
	holdLine            = "component %s holds its %s for op %s with reason %s"
	heldMembers         = "members"
	heldLeader          = "leader"
)

// describeHolds returns the message of the condition, which is empty if nothing is held.
func (p *Planner) describeHolds() string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(p.instanceSets)) {
		its := p.instanceSets[name]
		if hold := its.memory.Hold; hold != nil && !its.forgotten {
			what := heldMembers
			if hold.LeaderOnly {
				what = heldLeader
			}
			lines = append(lines, fmt.Sprintf(holdLine, name, what, hold.Op, hold.Reason))
		}
	}
	return strings.Join(lines, "\n")
}

// holdOnCluster returns the component's hold as the Cluster's status has it, or nil.
func (its *instanceSet) holdOnCluster() *record.Hold {
	condition := meta.FindStatusCondition(its.p.l.Cluster.Status.Conditions, conditionUpdateHeld)
	if condition == nil {
		return nil
	}
	for line := range strings.SplitSeq(condition.Message, "\n") {
		var name, what string
		var hold record.Hold
		if _, err := fmt.Sscanf(line, holdLine, &name, &what, &hold.Op, &hold.Reason); err == nil && name == its.Name {
			hold.LeaderOnly = what == heldLeader
			return &hold
		}
	}
	return nil
}
