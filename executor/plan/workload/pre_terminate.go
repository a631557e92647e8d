package workload

import (
	"slices"
	"strings"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

const (
	// annotationSkipPreTerminate, on a Cluster, is "true" or lists components, shardings and shards. KubeBlocks has it on a Component.
	annotationSkipPreTerminate = "apps.kubeblocks.io/skip-pre-terminate"
	// annotationPreTerminate, on a pod, says how to call those actions. The definition is not at hand once its component has left the spec.
	annotationPreTerminate = "opslog.io/pre-terminate"
)

var preTerminateActions = []string{layout.ActionShardingPreTerminate, layout.ActionPreTerminate}

// preTerminateAnnotations returns those of a new pod.
func (its *instanceSet) preTerminateAnnotations() map[string]string {
	calls := map[string]appsv1.Action{}
	for _, name := range preTerminateActions {
		if def := layout.OnceAction(its.Component, name); def != nil {
			call := *def
			call.TargetPodSelector, call.MatchingKey = layout.Selector(def)
			call.Exec, call.HTTP, call.GRPC = nil, nil, nil
			calls[name] = call
		}
	}
	if len(calls) == 0 {
		return nil
	}
	return map[string]string{annotationPreTerminate: string(draft.JSON(calls))}
}

// preTerminateAction returns the component's or the sharding's, or nil.
func (its *instanceSet) preTerminateAction(name string) *appsv1.Action {
	if c := its.Component; c != nil && c.Def != nil {
		return layout.OnceAction(c, name)
	}
	for _, pod := range its.Pods {
		var calls map[string]*appsv1.Action
		if json.Unmarshal([]byte(pod.Annotations[annotationPreTerminate]), &calls) == nil && calls[name] != nil {
			return calls[name]
		}
	}
	return nil
}

// noteStart remembers, for as long as it is so, that no container has ever run. There is then nothing for a preTerminate to undo.
func (its *instanceSet) noteStart(known bool) {
	if !known && len(its.Pods)+len(its.Claims) == 0 {
		has := func(name string) bool { return its.preTerminateAction(name) != nil }
		its.memory.Unstarted = slices.ContainsFunc(preTerminateActions, has)
	}
	its.memory.Unstarted = its.memory.Unstarted && !slices.ContainsFunc(its.Pods, started)
}

func (its *instanceSet) skipsPreTerminate() bool {
	for name := range strings.SplitSeq(its.p.l.Cluster.Annotations[annotationSkipPreTerminate], ",") {
		if name = strings.TrimSpace(name); name != "" && (strings.EqualFold(name, "true") || name == its.Name || name == its.sharding()) {
			return true
		}
	}
	return false
}

// preTerminate runs the actions that come before a teardown, and reports whether that can begin.
func (its *instanceSet) preTerminate() bool {
	wholeSharding := its.p.l.Deleting() || its.p.l.Component(its.sharding()) == nil
	if wholeSharding && its.preTerminateAction(layout.ActionShardingPreTerminate) != nil {
		if first := its.firstOwingShard(); first != nil {
			if first == its {
				its.callPreTerminate(layout.ActionShardingPreTerminate)
			}
			return false
		}
	}
	if its.owesPreTerminate(layout.ActionPreTerminate) {
		its.callPreTerminate(layout.ActionPreTerminate)
		return false
	}
	return its.preTerminateRecorded()
}

// firstOwingShard returns the shard that is to call its sharding's preTerminate, or nil if none need. One that can is preferred.
func (its *instanceSet) firstOwingShard() (first *instanceSet) {
	for _, set := range slices.Concat(its.p.l.InstanceSets(), its.p.l.Orphans) {
		switch shard := its.p.instanceSets[set.Name]; {
		case shard.sharding() != its.sharding():
		case shard.done(layout.ActionShardingPreTerminate), shard.skipsPreTerminate():
			return nil
		case !shard.owesPreTerminate(layout.ActionShardingPreTerminate):
		case first == nil, !slices.ContainsFunc(first.Pods, canRunActions) && slices.ContainsFunc(shard.Pods, canRunActions):
			first = shard
		}
	}
	return first
}

func (its *instanceSet) owesPreTerminate(name string) bool {
	done := its.done(name) || name == layout.ActionPreTerminate && its.done(scaleIn)
	if its.preTerminateAction(name) == nil || done || its.memory.Unstarted || its.skipsPreTerminate() {
		return false
	}
	if slices.ContainsFunc(its.Pods, func(pod *record.Object) bool { return !pod.Terminating() }) {
		return true
	}
	// No pod will come back, so a person has to decide. But a foreground deletion, or that of the namespace, has decided already.
	return its.p.l.Deleting() && len(its.Instances) > 0 && its.p.dependent() != nil
}

// preTerminateRecorded reports whether an earlier decision has put each success in the Cluster's status.
// Once the pods are gone, the action could not be repeated.
func (its *instanceSet) preTerminateRecorded() bool {
	before, known := its.p.l.Memory()[its.Name]
	unrecorded := func(name string) bool { return known && !slices.Contains(before.Done, name) }
	return its.Component == nil || !slices.ContainsFunc(its.memory.Done, unrecorded)
}

// callPreTerminate reports whether a pod can run it. Whatever holds it up says how to do without.
func (its *instanceSet) callPreTerminate(name string) bool {
	if its.memory.Members == nil {
		// Without members, nothing would be remembered of the call.
		its.memory.Members = map[string]record.Standing{}
		for _, pod := range its.Pods {
			its.memory.Members[pod.Name] = record.StandingMember
		}
	}
	if its.p.l.Deleting() && its.Component != nil && its.Component.Problem == nil && its.labelRoles() {
		return false
	}
	action, component := record.Action{Name: name, Subject: its.subjectOf(name)}, its.sharding()
	if name == layout.ActionPreTerminate {
		action.Components, component = its.p.componentList(), its.Name
		action.Components.ScalingIn = its.Surplus && drains(its.Component) && !its.p.l.Deleting()
	}
	before := len(its.waits)
	called := its.call(its.preTerminateAction(name), action, "prepare for the deletion of "+action.Subject)
	for i := before; i < len(its.waits); i++ {
		if w := its.waits[i]; !wait.ActionUnderWay.Is(w) {
			facts := wait.Facts{"action": name, "error": w.Facts["error"], "cluster": its.p.l.Cluster.Name, "component": component}
			about := its.d.Ref(record.KindComponent, action.Subject)
			its.waits[i] = wait.PreTerminateHeld.OnName(about, time.Time{}, facts, w.Evidence...)
		}
	}
	return called
}

// outlivesOthers reports whether the topology deletes other components first, and they still have pods.
func (its *instanceSet) outlivesOthers() bool {
	return its.p.l.Deleting() && its.Component != nil && slices.ContainsFunc(its.p.l.Before(its.Component, terminateOrder), hasPods)
}
