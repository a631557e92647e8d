package workload

// What the trials of a component's pods, in all its shards, mean for its other members.

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// startTime is how long an updated pod may take to serve before the new spec is in doubt.
const startTime = 3 * time.Minute

// failures reports whether a member of the component has failed with the present spec, and whether one has with an earlier.
// A failure outlasts its pod, until the next has proved itself.
func (its *instanceSet) failures() (present, earlier bool) {
	for _, shard := range its.p.of(its.Component) {
		for _, instance := range shard.Instances {
			failed := shard.memory.Trials[instance.Name].Setback != ""
			if shard.memory.Outdated[instance.Name] != "" {
				earlier = earlier || failed
			} else if failed || shard.retrying(instance.Name) {
				present = true
			}
		}
	}
	return present, earlier
}

// retrying reports whether a member has yet to pass its second trial, and could with the others as they are.
func (its *instanceSet) retrying(name string) bool {
	if trial := its.memory.Trials[name]; !trial.Retry || trial.Cleared {
		return false
	}
	pod := its.Pod(name)
	_, present := its.trialOf(pod)
	return !present || !its.passesTrial(pod) && !its.lacksMajority(pod)
}

// newSpecInDoubt reports whether an updated pod does not come up. It may have had no setback, as with an image that does not exist.
func (its *instanceSet) newSpecInDoubt() bool {
	return slices.ContainsFunc(its.p.of(its.Component), func(shard *instanceSet) bool {
		return slices.ContainsFunc(shard.Pods, shard.doesNotComeUp)
	})
}

func (its *instanceSet) doesNotComeUp(pod *record.Object) bool {
	trial, tried := its.trialOf(pod)
	if !tried || !trial.Well.IsZero() || its.needsUpdate(pod) {
		return false
	}
	if _, failing := diagnose.Failing(pod); failing {
		return true
	}
	// Without a majority it may be waiting for the very members that have yet to be updated.
	return !its.lacksMajority(pod) && its.d.Reached(cmp.Or(trial.Resized, pod.Created).Add(startTime))
}

// hasMoreMemory reports whether a pod may use more than the limit that the spec gives a member.
func (its *instanceSet) hasMoreMemory(pod *record.Object, member string) bool {
	wanted, bounded := its.podTemplateOf(member).resources.Limits[corev1.ResourceMemory]
	limit, limited := layout.MainContainer(pod).Resources.Limits[corev1.ResourceMemory]
	return bounded && (!limited || !layout.AtLeast(wanted, limit))
}

// awaitsFirstWithLess reports whether the first pod that has lost memory has yet to show that it can do without.
// For a pod that is to lose memory too, that is the first with as little.
func (its *instanceSet) awaitsFirstWithLess(pod *record.Object) bool {
	hasLess := func(shard *instanceSet, other *record.Object) bool {
		if its.hasMoreMemory(pod, pod.Name) {
			return !its.hasMoreMemory(other, pod.Name)
		}
		return slices.Contains(shard.memory.Lowered, other.Name) && !shard.needsUpdate(other)
	}
	var waits []record.Wait
	waiting := false
	for _, shard := range its.p.of(its.Component) {
		for _, other := range shard.Pods {
			trial, tried := shard.trialOf(other)
			if !tried || !hasLess(shard, other) {
				continue
			}
			if trial.Setback == "" && its.wellFor(trial, lessMemoryTime) {
				return false
			}
			if waiting = true; !trial.Well.IsZero() {
				facts := wait.Facts{"time": lessMemoryTime.String(), "after": "lessMemory"}
				waits = append(waits, wait.MinReadySeconds.On(other, trial.Well, facts))
			}
		}
	}
	its.wait(waits...)
	return waiting
}

// rollBlocksDrains reports whether no member of a component may be evicted, since it would come back with a spec that is not proven.
//
// That holds from the first member that a roll takes to its end, so that a drain cannot slip in between
// two members. A roll that is merely held can last for days, so it blocks nothing once its members have proved themselves.
func (p *Planner) rollBlocksDrains(c *layout.Component) bool {
	begun, held := false, false
	for _, its := range p.of(c) {
		for _, instance := range its.Instances {
			updated, proving := its.progress(instance.Name)
			if proving {
				return true
			}
			begun = begun || updated
		}
		held = held || slices.ContainsFunc(its.waits, holdsRoll)
	}
	return begun && !held
}

// progress reports whether a member has been updated in this roll, and whether it is being replaced or has yet to prove itself.
func (its *instanceSet) progress(name string) (updated, proving bool) {
	pod := its.Pod(name)
	trial, tried := its.memory.Trials[name]
	if its.memory.Outdated[name] != "" {
		return false, pod == nil || pod.Terminating() || trial.Setback != ""
	}
	_, present := its.trialOf(pod)
	passed := trial.Cleared || present && its.proven(pod)
	return tried, tried && !passed
}

// holdsRoll is true of the waits of a control, of the update strategy or policy, and of the topology's order.
func holdsRoll(w record.Wait) bool {
	return control.Blocking(w) || w.Reason == record.ReasonSpecMismatch || wait.TopologyOrder.Is(w)
}
