package layout

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// The lifecycle actions that opslog runs, by their names in the sidecar's protocol.
const (
	ActionRoleProbe        = "roleProbe"
	ActionAccountProvision = "accountProvision"
	ActionSwitchover       = "switchover"
	ActionMemberJoin       = "memberJoin"
	ActionMemberLeave      = "memberLeave"
	ActionShardAdd         = "shardAdd"
	ActionShardRemove      = "shardRemove"
	ActionPostProvision    = "postProvision"
	ActionPreTerminate     = "preTerminate"
	// Those of a ShardingDefinition run in the same sidecar as a shard's own.
	ActionShardingPostProvision = "shardingPostProvision"
	ActionShardingPreTerminate  = "shardingPreTerminate"
)

// Provisions reports whether an action is a postProvision.
func Provisions(action string) bool {
	return action == ActionPostProvision || action == ActionShardingPostProvision
}

// Terminates reports whether an action is a preTerminate.
func Terminates(action string) bool {
	return action == ActionPreTerminate || action == ActionShardingPreTerminate
}

// OfSharding reports whether an action is a ShardingDefinition's.
func OfSharding(action string) bool {
	return slices.Contains([]string{ActionShardAdd, ActionShardRemove, ActionShardingPostProvision, ActionShardingPreTerminate}, action)
}

// TimeoutSeconds returns an action's own or else, for one that may move data between shards, no limit.
//
// At its default limit KubeBlocks kills only the action's first process, so a move that this has started goes on to its
// end. Our sidecar kills them all, which could leave a move half done, and in a state that no later try can finish.
func TimeoutSeconds(name string, def *appsv1.Action) int32 {
	if mayMoveData := Provisions(name) || Terminates(name) || OfSharding(name); mayMoveData && def.TimeoutSeconds == 0 {
		return -1
	}
	return def.TimeoutSeconds
}

// OnceAction returns a postProvision or a preTerminate action by its name, or nil.
func OnceAction(c *Component, name string) *appsv1.Action {
	sharding := &appsv1.ShardingLifecycleActions{}
	if c.ShardingDef != nil {
		sharding = cmp.Or(c.ShardingDef.Spec.LifecycleActions, sharding)
	}
	switch name {
	case ActionPostProvision:
		return c.Actions().PostProvision
	case ActionPreTerminate:
		return c.Actions().PreTerminate
	case ActionShardingPostProvision:
		return sharding.PostProvision
	case ActionShardingPreTerminate:
		return sharding.PreTerminate
	}
	return nil
}

// Selector returns where a definition wants an action to run.
func Selector(def *appsv1.Action) (appsv1.TargetPodSelector, string) {
	if def.Exec != nil && def.TargetPodSelector == "" {
		return def.Exec.TargetPodSelector, def.Exec.MatchingKey
	}
	return def.TargetPodSelector, def.MatchingKey
}

// ActionStep returns the step that runs an action in the pod that its
// definition selects, or why no pod can run it now.
func (l *Layout) ActionStep(its *InstanceSet, def *appsv1.Action, action record.Action, why string) (record.Step, error) {
	selector, role := Selector(def)
	if action.Subject == its.Workload || OfSharding(action.Name) {
		selector = cmp.Or(selector, appsv1.TargetAny)
	}
	var host *record.Object
	// A Ready pod other than the subject knows the membership best, and the leader best of all.
	rank := func(pod *record.Object) (n int) {
		for _, good := range []bool{pod.Pod.Ready, pod.Name != action.Subject, its.Leads(pod)} {
			if n *= 2; good {
				n++
			}
		}
		return n
	}
	for _, pod := range its.Pods {
		byRole := selector == appsv1.TargetRole && Role(pod) == role
		asSubject := selector == "" && pod.Name == action.Subject
		selected := selector == appsv1.TargetAny || selector == appsv1.TargetAll || byRole || asSubject
		reachable := !pod.Terminating() && !Ended(pod) && pod.Pod.IP != ""
		if better := host == nil || rank(pod) > rank(host); selected && reachable && better {
			host = pod
		}
	}
	if host == nil {
		if selector == appsv1.TargetRole {
			return record.Step{}, fmt.Errorf("no running pod has the role %s", role)
		}
		return record.Step{}, fmt.Errorf("%s has no running pod with an address", action.Subject)
	}
	return l.ActionStepIn(its, host, def, action, why)
}

// ActionStepIn returns the step that runs an action in one of the instance set's pods.
func (l *Layout) ActionStepIn(
	its *InstanceSet, host *record.Object, def *appsv1.Action, action record.Action, why string,
) (record.Step, error) {
	ip, err := netip.ParseAddr(host.Pod.IP)
	if err != nil {
		return record.Step{}, err
	}
	action.Address = netip.AddrPortFrom(ip, uint16(cmp.Or(host.Pod.AgentPort, apis.AgentPort))).String()
	action.TimeoutSeconds, action.RetryInterval = TimeoutSeconds(action.Name, def), def.RetryPolicy.Interval()
	// The role shows what became of a switchover, so nobody might collect its result.
	action.NonBlocking = (def.NonBlocking || action.TimeoutSeconds < 0) && action.Name != ActionSwitchover
	action.Domain = l.Domain(its)
	if action.Vars = its.Vars; l.View.Epoch.Mode != record.ModeStandalone {
		action.Vars, action.StockVars = l.kubeBlocksVars(its)
	} else if action.Name == ActionSwitchover && its.HandOverVars != nil {
		action.Vars = its.HandOverVars
	}
	if len(action.StockVars) > 0 {
		action.StockConfigMap = its.Workload + "-env"
	}
	switch {
	case host.Pod.AgentKeyed:
		action.TokenSecret, action.Epoch = apis.AgentKeyName(host.Name), l.View.EpochBegan
	case l.View.Epoch.Mode == record.ModeStandalone:
		action.TokenSecret, action.Epoch = apis.AgentName(its.Workload), l.View.EpochBegan
	}
	return record.Step{Verb: record.VerbAction, Target: host.Ref, UID: host.UID, Why: why, Action: &action}, nil
}
