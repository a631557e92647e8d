package workload

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// How long a pod may be broken, or be Ready with no role, before its component reads Failed.
const brokenGrace, rolelessGrace = 10 * time.Second, time.Minute

func (p *Planner) setPhases() {
	var all []appsv1.ComponentPhase
	for _, c := range p.l.Components {
		p.judgeTrials(c)
		var phases []appsv1.ComponentPhase
		for _, its := range p.of(c) {
			phases = append(phases, its.phase())
		}
		c.Phase = combinedPhase(phases)
		all = append(all, c.Phase)
	}
	p.l.Phase = clusterPhase(all)
	if p.l.Deleting() {
		p.l.Phase = appsv1.ClusterDeleting
	}
}

func (its *instanceSet) phase() appsv1.ComponentPhase {
	before := its.Component.Phase
	switch {
	case its.p.l.Deleting():
		return appsv1.ComponentDeleting
	case its.Component.Problem != nil:
		return cmp.Or(before, appsv1.ComponentCreating)
	case its.Component.Spec.Stop && len(its.Pods) > 0:
		return appsv1.ComponentStopping
	case its.Component.Spec.Stop:
		return appsv1.ComponentStopped
	case its.Surplus && its.Component.Sharding.Shards == 0 && len(its.Pods) == 0:
		// Only its retained claims are left, and no shard is to come.
		return appsv1.ComponentRunning
	case its.upToDate() && its.complete() && its.resourcesSettled() && its.provisioned():
		return appsv1.ComponentRunning
	case its.failed():
		return appsv1.ComponentFailed
	case before == "" || before == appsv1.ComponentCreating:
		return appsv1.ComponentCreating
	case before == appsv1.ComponentStopping || before == appsv1.ComponentStopped || before == appsv1.ComponentStarting:
		return appsv1.ComponentStarting
	}
	return appsv1.ComponentUpdating
}

// upToDate reports whether every pod that the spec yields is current and serves. Only one that was updated has to prove itself first.
func (its *instanceSet) upToDate() bool {
	return !slices.ContainsFunc(its.Instances, func(i apis.Instance) bool {
		pod := its.Pod(i.Name)
		return its.unwell(pod) || its.joining(i.Name) || its.difference(pod) != same || !its.passesTrial(pod)
	})
}

// complete reports whether no work is left beyond the pods that the spec yields.
func (its *instanceSet) complete() bool {
	growing := slices.ContainsFunc(its.Claims, func(o *record.Object) bool {
		return its.Wants(layout.PodOfClaim(o)) && !layout.AtLeast(o.Claim.Capacity, o.Claim.Request)
	})
	shardSettled := !its.Surplus && !its.shardUnjoined()
	return !growing && shardSettled && len(its.Pods) == len(its.Instances) && len(its.leaderless()) == 0
}

func (its *instanceSet) failed() bool {
	for _, pod := range its.Pods {
		// Being Ready between two crashes is no recovery.
		stillFailing := its.Component.Phase == appsv1.ComponentFailed && layout.Flapping(its.d, pod) != nil
		if stillFailing || its.failedTrial(pod) {
			return true
		}
		for _, w := range diagnose.Pod(its.d, its.InstanceSet, pod) {
			broken := diagnose.RuleOf(w.Reason).Health == diagnose.Broken && its.d.Reached(w.Since.Add(brokenGrace))
			roleless := w.Reason == record.ReasonNoRole && its.d.Reached(w.Since.Add(rolelessGrace))
			if broken || roleless {
				return true
			}
		}
	}
	return false
}

func combinedPhase(shards []appsv1.ComponentPhase) appsv1.ComponentPhase {
	if len(shards) > 0 && only(shards, shards[0]) {
		return shards[0]
	}
	if phase := clusterPhase(shards); phase != appsv1.ClusterAbnormal {
		return appsv1.ComponentPhase(phase)
	}
	return appsv1.ComponentFailed
}

func clusterPhase(components []appsv1.ComponentPhase) appsv1.ClusterPhase {
	switch {
	case only(components, appsv1.ComponentStopped) && len(components) > 0:
		return appsv1.ClusterStopped
	case only(components, appsv1.ComponentRunning, appsv1.ComponentStopped):
		return appsv1.ClusterRunning
	case only(components, appsv1.ComponentCreating):
		return appsv1.ClusterCreating
	case slices.Contains(components, appsv1.ComponentStarting):
		return appsv1.ClusterUpdating
	case slices.Contains(components, appsv1.ComponentStopping):
		return appsv1.ClusterStopping
	case only(components, appsv1.ComponentFailed):
		return appsv1.ClusterFailed
	case slices.Contains(components, appsv1.ComponentFailed):
		return appsv1.ClusterAbnormal
	}
	return appsv1.ClusterUpdating
}

func only(phases []appsv1.ComponentPhase, allowed ...appsv1.ComponentPhase) bool {
	return !slices.ContainsFunc(phases, func(p appsv1.ComponentPhase) bool { return !slices.Contains(allowed, p) })
}
