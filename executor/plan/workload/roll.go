package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// handOverGrace is how long a leader whose switchover succeeded is given to
// report its new role. A probe may run only once a minute.
const handOverGrace = 10 * time.Second

// handOverRetry is when a leader that is to be removed, and still leads, is asked again. It never goes for lack of time.
const handOverRetry = 2 * time.Minute

// roll brings outdated pods up to date: broken ones first, then followers
// from the highest ordinal, and the leader last, after a switchover.
func (c *component) roll() {
	if c.checkRevisions() {
		return
	}
	var outdated []*record.Object
	// down counts the members that do not serve, and underWay those of them that a roll has already reached.
	down, underWay := 0, 0
	for _, instance := range c.Instances {
		pod := c.Pod(instance.Name)
		if pod != nil && !pod.Terminating() && layout.Ended(pod) {
			down++ // Its repair brings it up to date.
			continue
		}
		stale := pod != nil && !pod.Terminating() && c.difference(pod) != same
		if stale {
			outdated = append(outdated, pod)
		}
		if !c.Available(c.d, pod) || layout.Resizing(pod) {
			down++
			if !stale && pod != nil {
				underWay++
			}
		} else if c.joining(instance.Name) {
			down++
		}
	}
	if outdated = c.withinStrategy(c.inRollOrder(outdated)); len(outdated) == 0 {
		return
	}
	budget := c.budget()
	for _, pod := range outdated {
		switch {
		case stuck(pod):
			// It serves nobody, and would otherwise block its own repair.
			c.update(pod)
		case !c.Available(c.d, pod) || layout.Resizing(pod):
			if underWay < budget && !c.replacing() {
				c.update(pod)
				underWay++
			}
		case down >= budget || c.Leads(pod) && (down > 0 || len(outdated) > 1):
		case c.shrinking() || len(c.leaderless()) > 0 || c.behind(updateOrder) || c.otherShardRolls():
			return
		default:
			c.update(pod)
			down++
		}
	}
}

// replacing reports whether a member's pod is gone and is being made again.
func (c *component) replacing() bool {
	return !c.memory.Booting && slices.ContainsFunc(c.Instances, func(i apis.Instance) bool {
		return c.Pod(i.Name) == nil && c.memory.Members[i.Name] == record.StandingMember
	})
}

// shrinking reports whether a roll has to wait for surplus pods. It goes past those whose removal is held, while they serve.
func (c *component) shrinking() bool {
	if len(c.Pods) <= len(c.Instances) {
		return false
	}
	if len(c.heldRemovals) > 0 && !slices.ContainsFunc(c.Pods, func(pod *record.Object) bool {
		return !c.Wants(pod.Name) && (!c.Available(c.d, pod) || c.memory.Members[pod.Name] != record.StandingMember || c.demand.Removes(c.Component, pod.Name))
	}) {
		return false
	}
	c.waits, c.heldRemovals = append(c.waits, c.heldRemovals...), nil
	return true
}

// stuck reports whether a pod's main container is down, and will not come up by itself or has yet to.
func stuck(pod *record.Object) bool { return broken(pod) && !sidecarFails(pod) }

func broken(pod *record.Object) bool {
	_, failing := diagnose.Failing(pod)
	return failing || !pod.Pod.Ready && pod.Pod.Phase != corev1.PodRunning
}

// sidecarFails reports whether a pod is broken while its main container runs.
func sidecarFails(pod *record.Object) bool {
	main := layout.MainContainer(pod)
	return pod.Pod.Phase == corev1.PodRunning && main.Waiting == nil && main.Crash == nil && broken(pod)
}

func (c *component) inRollOrder(pods []*record.Object) []*record.Object {
	rank := func(pod *record.Object) int {
		if sidecarFails(pod) && c.Leads(pod) {
			return -1
		}
		if !c.Available(c.d, pod) || layout.Resizing(pod) {
			return -2
		}
		if i := slices.Index(c.Roles, layout.Role(pod)); i >= 0 {
			return len(c.Roles) - i
		}
		return 0
	}
	pods = slices.Clone(pods)
	slices.SortFunc(pods, func(a, b *record.Object) int {
		x, _ := apis.ParseInstance(c.Workload, a.Name)
		y, _ := apis.ParseInstance(c.Workload, b.Name)
		return cmp.Or(cmp.Compare(rank(a), rank(b)), layout.CompareInstances(y, x))
	})
	return pods
}

// withinStrategy returns the outdated pods that instanceUpdateStrategy lets us update.
func (c *component) withinStrategy(outdated []*record.Object) []*record.Object {
	strategy := c.Group.Spec.InstanceUpdateStrategy
	allowed, setting := len(outdated), ""
	switch {
	case strategy == nil || len(outdated) == 0:
	case strategy.Type == appsv1.StrategyOnDelete:
		allowed, setting = 0, "type: OnDelete"
	case strategy.RollingUpdate != nil && strategy.RollingUpdate.Replicas != nil:
		limit, err := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.Replicas, len(c.Instances), true)
		if updated := len(c.Instances) - len(outdated); err == nil {
			allowed, setting = min(allowed, max(0, limit-updated)), "rollingUpdate.replicas: "+strategy.RollingUpdate.Replicas.String()
		}
	}
	if allowed == 0 && len(outdated) > 0 {
		pod := outdated[0]
		c.wait(diagnose.About(pod, record.ReasonSpecMismatch, time.Time{}, "the pod is outdated, and instanceUpdateStrategy has "+setting,
			fmt.Sprintf("continues once the strategy is changed, or with kubectl delete pod -n %s %s", pod.Namespace, pod.Name)))
	}
	return outdated[:allowed]
}

// budget returns how many members may be down at once.
func (c *component) budget() int {
	budget := 1
	if strategy := c.Group.Spec.InstanceUpdateStrategy; strategy != nil && strategy.RollingUpdate != nil {
		budget = c.share(strategy.RollingUpdate.MaxUnavailable, 1)
	}
	switch strategy := c.Group.Def.Spec.UpdateStrategy; {
	case len(c.Roles) == 0 || strategy == appsv1.UpdateParallel:
		return budget
	case strategy == appsv1.UpdateBestEffortParallel:
		return max(1, min(budget, (len(c.Instances)-1)/2))
	}
	return 1
}

func (c *component) update(pod *record.Object) {
	if !c.mayUpdate(pod) || c.resize(pod) {
		return
	}
	if field, policy := c.policy(pod); policy == appsv1.StrictInPlace && !c.restarted(pod) {
		c.wait(diagnose.About(pod, record.ReasonSpecMismatch, time.Time{}, "the change needs a new pod, and "+field+" is StrictInPlace",
			fmt.Sprintf("continues once the policy is PreferInPlace, or with kubectl delete pod -n %s %s", pod.Namespace, pod.Name)))
		return
	}
	if c.handOver(pod) {
		c.try(draft.Delete(pod, "replace it with one that has the new spec"))
	}
}

// policy returns the field that governs a pod's update, and its value.
func (c *component) policy(pod *record.Object) (string, appsv1.PodUpdatePolicy) {
	g := c.Group
	upgraded := pod.Labels[apis.LabelServiceVersion] != g.Version || pod.Labels[apis.LabelDefinition] != g.Def.Name
	if upgraded && g.Spec.PodUpgradePolicy != "" {
		return "podUpgradePolicy", g.Spec.PodUpgradePolicy
	}
	return "podUpdatePolicy", g.Spec.PodUpdatePolicy
}

// restarted reports whether a restart was asked for since the pod was made.
func (c *component) restarted(pod *record.Object) bool {
	return pod.Annotations[apis.AnnotationRestart] != c.blueprintOf(pod.Name).annotations[apis.AnnotationRestart]
}

// handOver moves leadership off a pod, and reports whether the pod can go now.
func (c *component) handOver(pod *record.Object) bool {
	if other := c.Pod(c.memory.HandingOver); other != nil && other != pod && pod.Pod.Ready {
		c.wait(diagnose.About(other, record.ReasonNoRole, time.Time{}, "it was asked for a switchover, so "+pod.Name+" may lead by now",
			"continues once the pods report their roles"))
		return false
	}
	def := c.Group.Actions().Switchover
	if def == nil || !c.Leads(pod) || !pod.Pod.Ready || pod.Pod.IP == "" {
		return true
	}
	var candidate *record.Object
	for _, instance := range c.Instances {
		other := c.Pod(instance.Name)
		if instance.Name != pod.Name && c.serving(instance.Name) && layout.Role(other) == c.Roles[1] &&
			(candidate == nil || c.difference(candidate) != same && c.difference(other) == same) {
			candidate = other
		}
	}
	if candidate == nil {
		return true
	}
	action := record.Action{Name: layout.ActionSwitchover, Subject: pod.Name, Role: layout.Role(pod), Candidate: candidate.Name}
	why := "hand leadership to " + candidate.Name + " first"
	if step, err := c.p.l.ActionStep(c.Component, def, action, why); err == nil {
		if a, tried := c.d.Attempt(step); tried && a.Failure == nil {
			grace, then := handOverGrace, "or after %s"
			if !c.Wants(pod.Name) {
				grace, then = handOverRetry, "and it is asked again after %s"
			}
			if !c.d.Reached(a.Last.Add(grace)) {
				c.wait(record.Wait{Reason: record.ReasonNoRole, Object: pod.String(), Since: a.Last, Evidence: []uint64{a.Outcome},
					Detail: "the switchover succeeded, and the pod has not reported its new role yet",
					Next:   "continues once it does, " + fmt.Sprintf(then, grace)})
				return false
			}
			if c.Wants(pod.Name) {
				return true
			}
		}
	}
	c.call(def, action, why)
	return false
}

// stop deletes the pods and nothing else, the leader last.
func (c *component) stop() {
	c.memory.Repairs = nil
	pods, going := c.inRollOrder(c.Pods), 0
	for _, pod := range pods {
		if pod.Terminating() {
			c.wait(diagnose.Terminating(pod))
			going++
		}
	}
	atOnce := 1
	if c.parallel() {
		atOnce = min(c.concurrency(), stepsAtOnce)
	}
	for _, pod := range pods {
		if !pod.Terminating() && going < atOnce {
			c.try(draft.Delete(pod, "the component is stopped"))
			going++
		}
	}
}
