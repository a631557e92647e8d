package workload

// What is remembered of the actions that run once, or in several pods. The Cluster's status
// has a copy of it, so that a lost log repeats at most the last call.

import (
	"maps"
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// finishedActions is the part of a component's memory that stands in the Cluster's status.
type finishedActions struct {
	Done     []string            `json:"done,omitempty"`
	Accounts []string            `json:"accounts,omitempty"`
	Ran      map[string][]string `json:"ran,omitempty"`
}

func (its *instanceSet) finishedKey() string { return "Actions/" + its.Name }

// encodeFinished adds it to the data of the component's status.
func (its *instanceSet) encodeFinished(data map[string]string) {
	m := its.memory
	// While the Cluster is being deleted, one that has been torn down is still in the spec.
	if needed := !its.forgotten || its.p.l.Deleting(); needed && len(m.Done)+len(m.Accounts)+len(m.Ran) > 0 {
		data[its.finishedKey()] = string(draft.JSON(finishedActions{m.Done, m.Accounts, m.Ran}))
	}
}

func (its *instanceSet) finishedOnCluster() (f finishedActions) {
	if its.Component == nil || json.Unmarshal([]byte(statusData(its.p.l, its.Component)[its.finishedKey()]), &f) != nil {
		return finishedActions{}
	}
	return f
}

func (its *instanceSet) done(action string) bool { return slices.Contains(its.memory.Done, action) }

func (its *instanceSet) markDone(action string) {
	if !its.done(action) {
		its.memory.Done = append(slices.Clip(its.memory.Done), action)
	}
}

func (its *instanceSet) undo(actions ...string) {
	its.memory.Done = slices.DeleteFunc(slices.Clone(its.memory.Done), func(name string) bool { return slices.Contains(actions, name) })
}

// scaleIn is the name under which a preTerminate is remembered that was told of a scale-in. Only that one moves data.
const scaleIn = layout.ActionPreTerminate + "/scaleIn"

func rememberedAs(action record.Action) string {
	if action.Components != nil && action.Components.ScalingIn {
		return scaleIn
	}
	return action.Name
}

// callKey tells one run of an action, in however many pods, from another.
func callKey(action record.Action) string {
	return strings.TrimSpace(rememberedAs(action) + " " + action.Subject + " " + action.Account + " " + string(action.Change))
}

// reverses pairs the actions that undo each other. One that was given up halfway begins anew the next time.
var reverses = map[string]string{
	layout.ActionMemberJoin: layout.ActionMemberLeave, layout.ActionMemberLeave: layout.ActionMemberJoin,
	layout.ActionShardAdd: layout.ActionShardRemove, layout.ActionShardRemove: layout.ActionShardAdd,
}

// noteCall takes in a call that has succeeded, in a pod of any component.
func (its *instanceSet) noteCall(step record.Step) {
	action, m := *step.Action, &its.memory
	key, ran := callKey(action), map[string][]string{}
	maps.Copy(ran, m.Ran)
	delete(ran, callKey(record.Action{Name: reverses[action.Name], Subject: action.Subject}))
	if _, own := apis.ParseInstance(its.Workload, step.Target.Name); own && action.Partial {
		ran[key] = append(slices.Clip(ran[key]), step.Target.Name)
	}
	if !action.Partial {
		delete(ran, key)
	}
	if m.Ran = ran; len(ran) == 0 {
		m.Ran = nil
	}
	once := layout.Provisions(action.Name) || layout.Terminates(action.Name)
	if once && !action.Partial && action.Subject == its.subjectOf(action.Name) {
		its.markDone(rememberedAs(action))
	}
}

// subjectOf returns what an action that runs once is about: the workload, or its whole sharding.
func (its *instanceSet) subjectOf(action string) string {
	if layout.OfSharding(action) {
		return apis.WorkloadName(its.p.l.Cluster.Name, its.sharding())
	}
	return its.Workload
}

// syncFinished starts anew with one that is wanted again after its preTerminate, and tells a new shard what its sharding has done.
func (its *instanceSet) syncFinished() {
	reverse := func(terminate, provision string) {
		key, m := callKey(record.Action{Name: terminate, Subject: its.subjectOf(terminate)}), &its.memory
		if _, begun := m.Ran[key]; begun {
			m.Ran = maps.Clone(m.Ran)
			delete(m.Ran, key)
		}
		if its.done(terminate) {
			its.undo(terminate, provision)
		}
	}
	if its.p.l.Deleting() {
		return
	}
	if !its.Surplus {
		reverse(scaleIn, layout.ActionPostProvision)
	}
	if its.memory.Shard == record.StandingLeft || its.Surplus && !drains(its.Component) {
		return
	}
	reverse(layout.ActionPreTerminate, layout.ActionPostProvision)
	reverse(layout.ActionShardingPreTerminate, layout.ActionShardingPostProvision)

	if shardActions(its.Component).PostProvision == nil || its.done(layout.ActionShardingPostProvision) {
		return
	}
	provisioned := func(shard *instanceSet) bool {
		return shard.done(layout.ActionShardingPostProvision) && !shard.done(layout.ActionShardingPreTerminate)
	}
	if slices.ContainsFunc(its.p.of(its.Component), provisioned) {
		its.markDone(layout.ActionShardingPostProvision)
	}
}
