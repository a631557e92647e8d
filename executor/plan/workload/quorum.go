package workload

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// A member that is not Ready may be a part of the quorum all the same: its probe may time out on a
// starved node, or its kubelet may have stopped. So one that runs is taken only if the rest can do without it.

// broken reports whether one of a pod's containers is down, and will not come up by itself or has yet to.
func broken(pod *record.Object) bool {
	_, failing := diagnose.Failing(pod)
	return failing || !started(pod)
}

// sidecarFails reports whether a pod is broken while its main container runs.
func sidecarFails(pod *record.Object) bool {
	return launched(pod) && layout.MainContainer(pod).Crash == nil && broken(pod)
}

// launched reports whether a pod's main container is not waiting to run. A pod is Pending until all its containers have started.
func launched(pod *record.Object) bool {
	main := layout.MainContainer(pod)
	hasStatus := pod.Pod.Phase == corev1.PodRunning || pod.Pod.Phase == corev1.PodPending && main.RunningImage != ""
	return hasStatus && main.Waiting == nil
}

// runs reports whether the database may be running in a pod, which may be nil. It may have got over its crashes.
func (its *instanceSet) runs(pod *record.Object) bool {
	if pod == nil || pod.Terminating() {
		return false
	}
	recovered := launched(pod) && layout.MainContainer(pod).Unready && layout.Flapping(its.d, pod) == nil
	return !broken(pod) || sidecarFails(pod) || recovered
}

// answers reports whether the database in a pod, which may be nil, is known to work.
func (its *instanceSet) answers(pod *record.Object) bool {
	return its.Serves(pod) || its.runs(pod) && sidecarFails(pod) && !layout.MainContainer(pod).Unready
}

// voters names those that the database may count as its members.
func (its *instanceSet) voters() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(its.memory.Members)), func(name string) bool {
		state := its.memory.Members[name]
		return state == record.StandingNew || state == record.StandingLeft || its.onlyWatches(its.Pod(name))
	})
}

// onlyWatches reports whether a pod, which may be nil, has a role without a vote, in a database where other roles have one.
func (its *instanceSet) onlyWatches(pod *record.Object) bool {
	if pod == nil || layout.Role(pod) == "" || its.Component.Def == nil {
		return false
	}
	hasQuorum := false
	for _, role := range its.Component.Def.Spec.Roles {
		if role.ParticipatesInQuorum && role.Name == layout.Role(pod) {
			return false
		}
		hasQuorum = hasQuorum || role.ParticipatesInQuorum
	}
	return hasQuorum
}

// A census says which voters are known to work, in order of name.
type census struct {
	working, doubtful []string
	// steps counts those that the decision had by then. Another may take a voter.
	steps int
}

func (its *instanceSet) census() census {
	c := census{steps: len(its.d.Steps)}
	for _, name := range its.voters() {
		if its.answers(its.Pod(name)) && !its.takes(name) {
			c.working = append(c.working, name)
		} else {
			c.doubtful = append(c.doubtful, name)
		}
	}
	return c
}

func (c census) voters() int { return len(c.working) + len(c.doubtful) }

// without counts the other voters that are in doubt, and says whether the rest are a majority.
func (c census) without(pod *record.Object) (doubtful int, majority bool) {
	others := func(names []string) int {
		if _, found := slices.BinarySearch(names, pod.Name); found {
			return len(names) - 1
		}
		return len(names)
	}
	return others(c.doubtful), 2*others(c.working) > c.voters()
}

// takes reports whether this decision deletes or resizes a pod.
func (its *instanceSet) takes(pod string) bool {
	return slices.ContainsFunc(its.d.Steps, func(s record.Step) bool {
		return s.Target == its.d.Ref(record.KindPod, pod) && (s.Verb == record.VerbDelete || s.Verb == record.VerbResize)
	})
}

// lacksMajority reports whether the others are too few for a pod to be Ready, as in a database of two while one is replaced.
func (its *instanceSet) lacksMajority(pod *record.Object) bool {
	c := its.census()
	others, _ := c.without(pod)
	return len(its.Roles) > 0 && others > 0 && 2*others >= c.voters()
}

// nothingToLose reports whether a component keeps no state, or has never had a database.
func (its *instanceSet) nothingToLose() bool {
	stateless := len(its.Roles) == 0 && len(its.Claims) == 0
	hasServed := func(pod *record.Object) bool { return pod.Pod.Ready || layout.Role(pod) != "" }
	unborn := its.Component.Phase == appsv1.ComponentCreating && !slices.ContainsFunc(its.Pods, hasServed)
	return stateless || unborn
}

// canUpdateUnwell is asked before a member that runs, and is not well, is updated ahead of its turn.
func (its *instanceSet) canUpdateUnwell(pod *record.Object, budget int, c census) bool {
	if its.Serves(pod) && !layout.Resizing(pod) {
		return its.short(pod) < budget && !its.otherShardShort()
	}
	if others, majority := c.without(pod); others < budget || majority || its.nothingToLose() {
		return true
	}
	// One that is being replaced has a wait of its own, and needs no advice.
	lingers := func(name string) bool {
		return name != pod.Name && (!its.Wants(name) || its.runs(its.Pod(name)) && !its.takes(name))
	}
	if slices.ContainsFunc(c.doubtful, lingers) {
		its.wait(doubt(wait.QuorumInDoubt, pod, c.doubtful))
	}
	return false
}

// canRemoveUnwell is asked before a member that does not serve, and whose pod may be nil, begins to leave.
func (its *instanceSet) canRemoveUnwell(pod *record.Object) bool {
	if !its.runs(pod) || !its.isMember(pod.Name) || len(its.Roles) == 0 || its.nothingToLose() {
		return true
	}
	c := its.census()
	_, majority := c.without(pod)
	staying := slices.DeleteFunc(c.doubtful, func(name string) bool { return name == pod.Name || !its.Wants(name) })
	if len(staying) == 0 || majority {
		return true
	}
	its.wait(doubt(wait.RemovalInDoubt, pod, staying))
	return false
}

// doubt names the first few of the voters, but for the pod itself.
func doubt(cause wait.Cause, pod *record.Object, voters []string) record.Wait {
	var others []string
	for _, name := range voters {
		if len(others) == namesAtMost {
			break
		}
		if name != pod.Name {
			others = append(others, name)
		}
	}
	return cause.On(pod, time.Time{}, wait.Facts{"others": strings.Join(others, ", ")})
}

// short counts the pods that the spec yields, but for one that may be nil, which are down or being updated.
func (its *instanceSet) short(except *record.Object) (n int) {
	for _, instance := range its.Instances {
		pod := its.Pod(instance.Name)
		if pod != nil && pod == except {
			continue
		}
		if !its.answers(pod) || layout.Resizing(pod) || its.joining(instance.Name) || its.takes(instance.Name) {
			n++
		}
	}
	return n
}

// otherShardShort reports whether a serial sharding lacks a member in another shard.
func (its *instanceSet) otherShardShort() bool {
	if def := its.Component.ShardingDef; def == nil || def.Spec.UpdateStrategy != appsv1.UpdateSerial {
		return false
	}
	return slices.ContainsFunc(its.p.of(its.Component), func(other *instanceSet) bool {
		return other != its && other.memory.Shard != record.StandingLeft && other.short(nil) > 0
	})
}
