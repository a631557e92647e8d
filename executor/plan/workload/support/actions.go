package support

import (
	"cmp"
	"fmt"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

func (f *fields) actionsOfDefinition(def *appsv1.ComponentDefinition) {
	actions := cmp.Or(def.Spec.LifecycleActions, &appsv1.LifecycleActions{})
	f.add(actions.PostProvision != nil, "lifecycleActions.postProvision")
	f.add(actions.PreTerminate != nil, "lifecycleActions.preTerminate")
	f.selector(layout.ActionSwitchover, actions.Switchover)
	f.selector(layout.ActionMemberJoin, actions.MemberJoin)
	f.selector(layout.ActionMemberLeave, actions.MemberLeave)
	f.selector(layout.ActionAccountProvision, actions.AccountProvision)
}

func (f *fields) actionsOfSharding(def *appsv1.ShardingDefinition) {
	actions := cmp.Or(def.Spec.LifecycleActions, &appsv1.ShardingLifecycleActions{})
	f.add(actions.PostProvision != nil, "lifecycleActions.postProvision")
	f.add(actions.PreTerminate != nil, "lifecycleActions.preTerminate")
	f.selector(layout.ActionShardAdd, actions.ShardAdd)
	f.selector(layout.ActionShardRemove, actions.ShardRemove)
}

func (f *fields) selector(name string, action *appsv1.Action) {
	if action == nil {
		return
	}
	f.add(action.TargetShardSelector == "All", fmt.Sprintf("lifecycleActions.%s.targetShardSelector: All", name))
	selector, _ := layout.Selector(action)
	known := selector == "" || selector == appsv1.TargetAny || selector == appsv1.TargetRole
	f.add(!known, fmt.Sprintf("lifecycleActions.%s.targetPodSelector: %s", name, selector))
}
