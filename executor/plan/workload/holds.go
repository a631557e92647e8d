package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// A hold is a pause or a missing approval that outlives its op. It has to outlive the log too,
// so it stands as JSON in the message map of its component's status, under holdKey.

func holdKey(its *instanceSet) string { return conditionUpdateHeld + "/" + its.Name }

func (p *Planner) encodeHolds(c *layout.Component) (entries map[string]string) {
	for _, its := range p.of(c) {
		if its.memory.Hold == nil || its.forgotten {
			continue
		}
		if entries == nil {
			entries = map[string]string{}
		}
		entries[holdKey(its)] = string(draft.JSON(its.memory.Hold))
	}
	return entries
}

// describeHolds returns the message of the condition, which is empty if nothing is held.
func (p *Planner) describeHolds() string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(p.instanceSets)) {
		its := p.instanceSets[name]
		if hold := its.memory.Hold; hold != nil && !its.forgotten {
			what := "members"
			if hold.LeaderOnly {
				what = "leader"
			}
			lines = append(lines, fmt.Sprintf("component %s holds its %s for op %s with reason %s", name, what, hold.Op, hold.Reason))
		}
	}
	return strings.Join(lines, "\n")
}

// holdOnCluster returns the hold as the Cluster's status has it, or nil.
func (its *instanceSet) holdOnCluster() (hold *record.Hold) {
	if its.Component == nil {
		return nil
	}
	statuses := its.p.l.Cluster.Status.Components
	if its.Component.Sharding != nil {
		statuses = its.p.l.Cluster.Status.Shardings
	}
	if encoded, found := statuses[its.Component.Name].Message[holdKey(its)]; !found || json.Unmarshal([]byte(encoded), &hold) != nil {
		return nil
	}
	return hold
}
