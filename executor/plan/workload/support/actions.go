package support

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

// actionsOfDefinition lets readonly and readwrite pass, since KubeBlocks never calls them either.
func (f *fields) actionsOfDefinition(def *appsv1.ComponentDefinition) {
	actions := cmp.Or(def.Spec.LifecycleActions, &appsv1.LifecycleActions{})
	// KubeBlocks calls it when a file changes, unless the pods are restarted for that or the file is managed elsewhere.
	reloaded := func(t appsv1.FileTemplate) bool { return !t.RestartOnFileChange && !t.ExternalManaged }
	reloads := slices.ContainsFunc(slices.Concat(def.Spec.Configs, def.Spec.Scripts), reloaded)
	f.add(actions.Reconfigure != nil && reloads, "lifecycleActions.reconfigure")
	if actions.Switchover != nil {
		selector, _ := layout.Selector(actions.Switchover)
		f.add(selector == appsv1.TargetAll, "lifecycleActions.switchover.targetPodSelector: All")
	}
	f.call(layout.ActionSwitchover, actions.Switchover)
	f.call(layout.ActionMemberJoin, actions.MemberJoin)
	f.call(layout.ActionMemberLeave, actions.MemberLeave)
	f.call(layout.ActionAccountProvision, actions.AccountProvision)
	f.call(layout.ActionPostProvision, actions.PostProvision)
	f.call(layout.ActionPreTerminate, actions.PreTerminate)
}

func (f *fields) actionsOfSharding(def *appsv1.ShardingDefinition) {
	actions := cmp.Or(def.Spec.LifecycleActions, &appsv1.ShardingLifecycleActions{})
	f.call(layout.ActionPostProvision, actions.PostProvision)
	f.call(layout.ActionPreTerminate, actions.PreTerminate)
	f.call(layout.ActionShardAdd, actions.ShardAdd)
	f.call(layout.ActionShardRemove, actions.ShardRemove)
}

// call refuses the values that KubeBlocks cannot run either.
func (f *fields) call(name string, action *appsv1.Action) {
	if action == nil {
		return
	}
	selector, _ := layout.Selector(action)
	selectors := []appsv1.TargetPodSelector{"", appsv1.TargetAny, appsv1.TargetAll, appsv1.TargetRole}
	f.add(!slices.Contains(selectors, selector), fmt.Sprintf("lifecycleActions.%s.targetPodSelector: %s", name, selector))
	f.add(!slices.Contains([]string{"", "Any", appsv1.TargetAllShards}, action.TargetShardSelector),
		fmt.Sprintf("lifecycleActions.%s.targetShardSelector: %s", name, action.TargetShardSelector))
	conditions := []appsv1.PreCondition{
		"", appsv1.PreConditionImmediately, appsv1.PreConditionRuntimeReady,
		appsv1.PreConditionComponentReady, appsv1.PreConditionClusterReady,
	}
	f.add(!slices.Contains(conditions, action.PreCondition), fmt.Sprintf("lifecycleActions.%s.preCondition: %s", name, action.PreCondition))
}
