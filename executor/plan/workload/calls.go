package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// call runs an action in the next pod that has yet to, and reports whether any pod can.
func (its *instanceSet) call(def *appsv1.Action, action record.Action, why string) bool {
	subject := its.d.Ref(record.KindComponent, action.Subject)
	if _, isPod := apis.ParseInstance(its.Workload, action.Subject); isPod {
		subject.Kind = record.KindPod
	}
	if err := its.checkPrecondition(def, action); err != nil {
		facts := wait.Facts{"action": action.Name, "condition": string(def.PreCondition), "error": err.Error()}
		unmet := wait.ActionNotYet.OnName(subject, time.Time{}, facts, its.p.l.Object.Seq)
		its.wait(diagnose.WithTimeout(unmet, diagnose.RuleOf(record.ReasonNotReady).Timeout))
		return false
	}
	step, err := its.nextCall(def, action, why)
	if err != nil {
		facts := wait.Facts{"action": action.Name, "error": err.Error()}
		its.wait(wait.NoPodForAction.OnName(subject, time.Time{}, facts, its.p.l.Object.Seq))
		return false
	}
	its.try(step)
	return true
}

func (its *instanceSet) checkPrecondition(def *appsv1.Action, action record.Action) error {
	condition, sets := def.PreCondition, []*layout.InstanceSet{its.InstanceSet}
	// The rest of the Cluster may be gone by now.
	if condition == appsv1.PreConditionClusterReady && its.p.l.Deleting() {
		condition = appsv1.PreConditionComponentReady
	}
	if layout.OfSharding(action.Name) && its.Component != nil {
		sets = append(sets, its.Component.Staying()...)
	}
	return its.p.l.CheckPrecondition(its.d, condition, sets, func(set *layout.InstanceSet, pod string) layout.Need {
		owner := its.p.instanceSets[set.Name]
		unjoined := owner.joining(pod) || owner.mustLeave(pod)
		switch {
		case action.Name == layout.ActionMemberLeave && (pod == action.Subject || unjoined):
			return layout.NeedsNothing
		case action.Name == layout.ActionMemberJoin && unjoined:
			return layout.NeedsReady
		}
		return layout.NeedsRole
	})
}

// runner is a place where an action has yet to run: a named pod or else the one that its selector picks.
type runner struct {
	its *instanceSet
	pod string
}

func (its *instanceSet) nextCall(def *appsv1.Action, action record.Action, why string) (record.Step, error) {
	shards := []*instanceSet{its}
	if layout.OfSharding(action.Name) && def.TargetShardSelector == appsv1.TargetAllShards {
		shards = its.shards()
	}
	var due []runner
	for _, shard := range shards {
		due = append(due, shard.runners(def, action)...)
	}
	// If all that were left have gone, a repeat is what completes the action.
	next := runner{its: its}
	if len(due) > 0 {
		next = due[0]
	}
	action.Partial = len(due) > 1
	if next.pod == "" {
		return its.p.l.ActionStep(next.its.InstanceSet, def, action, why)
	}
	host := next.its.Pod(next.pod)
	if !canRunActions(host) {
		return record.Step{}, fmt.Errorf("it is to run in %s, which is not running", next.pod)
	}
	return its.p.l.ActionStepIn(next.its.InstanceSet, host, def, action, why)
}

// runners returns those of one component or shard.
func (its *instanceSet) runners(def *appsv1.Action, action record.Action) (due []runner) {
	ran := its.memory.Ran[callKey(action)]
	// An action that is under way is asked for its result, even if the selector would now pick another pod.
	for _, pod := range its.Pods {
		if a, _ := its.d.Attempt(record.Step{UID: pod.UID, Action: &action}); a.Running && canRunActions(pod) {
			due = append(due, runner{its, pod.Name})
		}
	}
	several := its.selectedPods(def, action)
	if len(several) == 0 && len(ran)+len(due) == 0 {
		return []runner{{its: its}}
	}
	for _, name := range several {
		if r := (runner{its, name}); !slices.Contains(ran, name) && !slices.Contains(due, r) {
			due = append(due, r)
		}
	}
	return due
}

// selectedPods names the pods of an action that runs in each of several, and none if it runs in just one.
func (its *instanceSet) selectedPods(def *appsv1.Action, action record.Action) (names []string) {
	selector, role := layout.Selector(def)
	if selector == appsv1.TargetAll && layout.Provisions(action.Name) {
		for _, instance := range its.Instances {
			names = append(names, instance.Name)
		}
		return names
	}
	for _, pod := range its.Pods {
		state := its.memory.Members[pod.Name]
		outsider := state == record.StandingLeft || state == record.StandingNew && !started(pod)
		follows := selector == appsv1.TargetRole && layout.Role(pod) == role && !its.Leads(pod)
		selected := selector == appsv1.TargetAll || follows
		if selected && !outsider && !pod.Terminating() && action.Name != layout.ActionSwitchover {
			names = append(names, pod.Name)
		}
	}
	return names
}

func canRunActions(pod *record.Object) bool {
	return pod != nil && !pod.Terminating() && !layout.Ended(pod) && started(pod) && pod.Pod.IP != ""
}

// sharding names the one that this is a shard of, even if it has left the spec. It is empty for a component.
func (its *instanceSet) sharding() string {
	switch {
	case its.Component != nil && its.Component.Sharding != nil:
		return its.Component.Name
	case its.Component == nil && len(its.Pods) > 0:
		return its.Pods[0].Labels[apis.LabelSharding]
	}
	return its.memory.Sharding
}

// shards returns those of its sharding that have pods, or are to have some.
func (its *instanceSet) shards() (all []*instanceSet) {
	for _, set := range slices.Concat(its.p.l.InstanceSets(), its.p.l.Orphans) {
		if other := its.p.instanceSets[set.Name]; other.sharding() == its.sharding() && other.exists() {
			all = append(all, other)
		}
	}
	return all
}

// exists reports whether KubeBlocks would have a Component for it.
func (its *instanceSet) exists() bool { return len(its.Pods) > 0 || !its.departs() }

// departs reports whether it is to be deleted.
func (its *instanceSet) departs() bool {
	return its.Component == nil || its.Surplus || its.p.l.Deleting()
}

// componentList tells a postProvision or a preTerminate action of the Cluster's components and shards.
func (p *Planner) componentList() *record.ComponentList {
	list := &record.ComponentList{Cluster: p.l.Cluster.Name}
	for _, set := range slices.Concat(p.l.InstanceSets(), p.l.Orphans) {
		its := p.instanceSets[set.Name]
		if !its.exists() {
			continue
		}
		list.All = append(list.All, its.Name)
		if its.departs() && !its.outlivesOthers() {
			list.Deleting = append(list.Deleting, its.Name)
		}
	}
	return list
}
