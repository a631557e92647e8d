package support

import (
	"cmp"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/layout"
)

func (f *fields) sidecarOfDefinition(def *appsv1.ComponentDefinition) {
	actions := cmp.Or(def.Spec.LifecycleActions, &appsv1.LifecycleActions{})
	if actions.RoleProbe != nil {
		f.transport(layout.ActionRoleProbe, &actions.RoleProbe.Action)
	}
	if actions.AvailableProbe != nil {
		f.transport(apis.ActionAvailableProbe, &actions.AvailableProbe.Action)
	}
	f.transport(layout.ActionSwitchover, actions.Switchover)
	f.transport(layout.ActionMemberJoin, actions.MemberJoin)
	f.transport(layout.ActionMemberLeave, actions.MemberLeave)
	f.transport(layout.ActionAccountProvision, actions.AccountProvision)
	f.transport(layout.ActionPostProvision, actions.PostProvision)
	f.transport(layout.ActionPreTerminate, actions.PreTerminate)
	f.stream(apis.ActionDataDump, actions.DataDump)
	f.stream(apis.ActionDataLoad, actions.DataLoad)
}

func (f *fields) sidecarOfSharding(def *appsv1.ShardingDefinition) {
	actions := cmp.Or(def.Spec.LifecycleActions, &appsv1.ShardingLifecycleActions{})
	f.transport(layout.ActionShardAdd, actions.ShardAdd)
	f.transport(layout.ActionShardRemove, actions.ShardRemove)
	f.transport(layout.ActionPostProvision, actions.PostProvision)
	f.transport(layout.ActionPreTerminate, actions.PreTerminate)
}

func (f *fields) transport(name string, action *appsv1.Action) {
	f.add(action != nil && action.GRPC != nil, "lifecycleActions."+name+".grpc")
}

// stream refuses all but a command, since nothing else has an input and an output of any size.
func (f *fields) stream(name string, action *appsv1.Action) {
	f.transport(name, action)
	f.add(action != nil && action.HTTP != nil, "lifecycleActions."+name+".http")
}
