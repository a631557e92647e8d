package workload

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// roll brings outdated pods up to date: broken ones first, then followers
// from the highest ordinal, and the leader last, after a switchover. It stops while an updated pod has failed its trial.
func (its *instanceSet) roll() {
	if its.held == nil && its.checkRevisions() {
		return
	}
	var outdated []*record.Object
	// down counts the members that do not serve, and underWay those of them that a roll has already reached.
	down, underWay := 0, 0
	for _, instance := range its.Instances {
		pod := its.Pod(instance.Name)
		if pod != nil && !pod.Terminating() && layout.Ended(pod) {
			down++ // Its repair brings it up to date.
			continue
		}
		stale := pod != nil && its.needsUpdate(pod)
		if stale {
			outdated = append(outdated, pod)
		}
		if !its.proven(pod) {
			down++
			if !stale && pod != nil {
				underWay++
			}
		} else if its.joining(instance.Name) {
			down++
		}
	}
	for _, pod := range outdated {
		if w, doomed := diagnose.DoomedByMemory(its.d.View, its.InstanceSet, pod); doomed {
			its.wait(w)
			return
		}
	}
	if outdated = its.withinStrategy(its.inRollOrder(outdated)); len(outdated) == 0 {
		return
	}
	budget, voters, newSpecInDoubt := its.budget(), its.census(), sync.OnceValue(its.newSpecInDoubt)
	followerOutdated := slices.ContainsFunc(outdated, func(pod *record.Object) bool { return !its.Leads(pod) })
	stopped, repairing := its.failures()
	for _, pod := range outdated {
		switch _, tried := its.trialOf(pod); {
		case stopped && !tried:
			// Even a broken one has a better chance with the spec that it has.
		case !its.runs(pod):
			// It serves nobody, and would otherwise block its own repair.
			if tried || !newSpecInDoubt() {
				its.update(pod)
			}
		case its.unwell(pod):
			if voters.steps != len(its.d.Steps) {
				voters = its.census()
			}
			if its.canUpdateUnwell(pod, budget, voters) && underWay < budget && !its.replacing() && !its.awaitsFirstWithLess(pod) {
				its.update(pod)
				underWay++
			}
		case stopped, repairing, down >= budget:
		case its.Leads(pod) && down > 0, its.Leads(pod) && followerOutdated:
			// The leader goes last, and only while all the others serve. Of several, one goes at a time.
		case its.shrinking() || len(its.leaderless()) > 0 || its.behind(updateOrder) || its.otherShardRolls(),
			its.awaitsFirstWithLess(pod):
			return
		default:
			its.update(pod)
			down++
		}
	}
}

// needsUpdate reports whether a pod that the spec yields has to be replaced or resized.
func (its *instanceSet) needsUpdate(pod *record.Object) bool {
	if pod.Terminating() || !its.Wants(pod.Name) {
		return false
	}
	return its.difference(pod) != same || its.resizeFailed(pod)
}

// unwell reports whether a pod is in some trouble. One that has only just become Ready is not.
func (its *instanceSet) unwell(pod *record.Object) bool {
	return !its.Stable(its.d, pod) || layout.Resizing(pod) || its.failedTrial(pod)
}

// replacing reports whether a member's pod is gone and is being made again.
func (its *instanceSet) replacing() bool {
	return !its.memory.Booting && slices.ContainsFunc(its.Instances, func(i apis.Instance) bool {
		return its.Pod(i.Name) == nil && its.isMember(i.Name)
	})
}

// shrinking reports whether a roll has to wait for surplus pods. It goes past those whose removal is blocked, while they serve.
func (its *instanceSet) shrinking() bool {
	if len(its.Pods) <= len(its.Instances) {
		return false
	}
	inTheWay := func(pod *record.Object) bool {
		undisturbed := its.proven(pod) && its.isMember(pod.Name)
		return !its.Wants(pod.Name) && (!undisturbed || its.demand.Removes(its.InstanceSet, pod.Name))
	}
	if len(its.blockedRemovals) > 0 && !slices.ContainsFunc(its.Pods, inTheWay) {
		return false
	}
	its.waits, its.blockedRemovals = append(its.waits, its.blockedRemovals...), nil
	return true
}

func (its *instanceSet) inRollOrder(pods []*record.Object) []*record.Object {
	rank := func(pod *record.Object) int {
		if sidecarFails(pod) && its.Leads(pod) {
			return -1
		}
		if its.unwell(pod) {
			return -2
		}
		if i := slices.Index(its.Roles, layout.Role(pod)); i >= 0 {
			return len(its.Roles) - i
		}
		return 0
	}
	pods = slices.Clone(pods)
	slices.SortFunc(pods, func(a, b *record.Object) int {
		x, _ := apis.ParseInstance(its.Workload, a.Name)
		y, _ := apis.ParseInstance(its.Workload, b.Name)
		return cmp.Or(cmp.Compare(rank(a), rank(b)), layout.CompareInstances(y, x))
	})
	return pods
}

// strategy returns the user's instanceUpdateStrategy, or nil.
func (its *instanceSet) strategy() *appsv1.InstanceUpdateStrategy {
	if its.held != nil {
		return its.p.l.OwnStrategy(its.Component)
	}
	return its.Component.Spec.InstanceUpdateStrategy
}

// withinStrategy returns the outdated pods that instanceUpdateStrategy lets us update.
func (its *instanceSet) withinStrategy(outdated []*record.Object) []*record.Object {
	strategy := its.strategy()
	allowed, setting := len(outdated), ""
	switch {
	case strategy == nil || len(outdated) == 0:
	case strategy.Type == appsv1.StrategyOnDelete:
		allowed, setting = 0, "type: OnDelete"
	case strategy.RollingUpdate != nil && strategy.RollingUpdate.Replicas != nil:
		limit, err := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.Replicas, len(its.Instances), true)
		if updated := len(its.Instances) - len(outdated); err == nil {
			allowed, setting = min(allowed, max(0, limit-updated)), "rollingUpdate.replicas: "+strategy.RollingUpdate.Replicas.String()
		}
	}
	if allowed == 0 && len(outdated) > 0 {
		its.wait(wait.UpdateStrategy.On(outdated[0], time.Time{}, wait.Facts{"setting": setting}))
	}
	return outdated[:allowed]
}

// budget returns how many members may be down at once.
func (its *instanceSet) budget() int {
	budget := 1
	if strategy := its.strategy(); strategy != nil && strategy.RollingUpdate != nil {
		budget = its.share(strategy.RollingUpdate.MaxUnavailable, 1)
	}
	switch strategy := its.Component.Def.Spec.UpdateStrategy; {
	case len(its.Roles) == 0 || strategy == appsv1.UpdateParallel:
		return budget
	case strategy == appsv1.UpdateBestEffortParallel:
		voting := len(its.Instances)
		for _, pod := range its.Pods {
			if its.Wants(pod.Name) && its.onlyWatches(pod) {
				voting--
			}
		}
		return max(1, min(budget, (voting-1)/2))
	}
	return 1
}

func (its *instanceSet) update(pod *record.Object) {
	if its.held == nil && its.moving(pod) {
		return // The action has a wait of its own.
	}
	if !its.mayUpdate(pod) || its.held == nil && its.resize(pod) {
		return
	}
	if field, policy := its.policy(pod); policy == appsv1.StrictInPlace && !its.restarted(pod) {
		its.wait(wait.StrictInPlace.On(pod, time.Time{}, wait.Facts{"field": field}))
		return
	}
	if its.handOver(pod) {
		its.try(draft.Delete(pod, "replace it with one that has the new spec"))
	}
}

// policy returns the field that governs a pod's update, and its value.
func (its *instanceSet) policy(pod *record.Object) (string, appsv1.PodUpdatePolicy) {
	c := its.Component
	upgraded := pod.Labels[apis.LabelServiceVersion] != c.Version || pod.Labels[apis.LabelDefinition] != c.Def.Name
	if upgraded && c.Spec.PodUpgradePolicy != "" {
		return "podUpgradePolicy", c.Spec.PodUpgradePolicy
	}
	return "podUpdatePolicy", c.Spec.PodUpdatePolicy
}

// restarted reports whether a restart was asked for since the pod was made.
func (its *instanceSet) restarted(pod *record.Object) bool {
	return pod.Annotations[apis.AnnotationRestart] != its.podTemplateOf(pod.Name).annotations[apis.AnnotationRestart]
}

// stop deletes the pods and nothing else, the leader last.
func (its *instanceSet) stop() {
	its.memory.Repairs = nil
	pods, going := its.inRollOrder(its.Pods), 0
	for _, pod := range pods {
		if pod.Terminating() {
			its.wait(diagnose.Going(its.d.View, pod)...)
			going++
		}
	}
	atOnce := 1
	if its.parallel() {
		atOnce = min(its.concurrency(), stepsAtOnce)
	}
	for _, pod := range pods {
		if !pod.Terminating() && going < atOnce {
			its.try(draft.Delete(pod, "the component is stopped"))
			going++
		}
	}
}
