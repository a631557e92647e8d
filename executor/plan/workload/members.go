package workload

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// recall starts from the last decision's memory and the actions that have succeeded since.
func (its *instanceSet) recall() {
	memory, known := its.p.l.Memory()[its.Name]
	its.memory = memory
	its.memory.Hold = cmp.Or(memory.Hold, its.holdOnCluster())
	its.noteStart(known)
	if !known {
		// Claims that we do not remember may have been retained on purpose.
		its.memory.KeepClaims = true
		finished := its.finishedOnCluster()
		its.memory.Done, its.memory.Accounts, its.memory.Ran = finished.Done, finished.Accounts, finished.Ran
		return
	}
	its.recallActions()
}

func (its *instanceSet) recallActions() {
	remembered := its.memory.Members
	its.memory.Members = map[string]record.Standing{}
	maps.Copy(its.memory.Members, remembered)
	for _, r := range its.d.View.Results {
		action := r.Step.Action
		if action == nil || r.Outcome == nil || refused(r) {
			continue
		}
		if r.Outcome.Failure == nil {
			its.noteCall(r.Step)
		}
		switch _, own := its.memory.Members[action.Subject]; {
		// With no answer it may have run. What counts is that another pod then leads.
		case own && action.Name == layout.ActionSwitchover:
			its.memory.HandingOver = action.Subject
		case r.Outcome.Failure != nil, action.Partial:
		case own && action.Name == layout.ActionMemberJoin:
			its.memory.Members[action.Subject] = record.StandingMember
		case own && action.Name == layout.ActionMemberLeave:
			its.memory.Members[action.Subject] = record.StandingLeft
			its.settleEmptied(action.Subject)
		case action.Subject == its.Workload && action.Name == layout.ActionAccountProvision:
			its.recallAccount(action)
		case action.Subject == its.Workload && action.Name == layout.ActionShardAdd:
			its.memory.Shard = record.StandingMember
		case action.Subject == its.Workload && action.Name == layout.ActionShardRemove:
			its.memory.Shard, its.memory.Drained = record.StandingLeft, true
		}
	}
}

func refused(r view.Result) bool {
	return r.Outcome != nil && r.Outcome.Failure != nil && r.Outcome.Failure.Class == record.FailureRefused
}

func (its *instanceSet) isMember(name string) bool {
	return its.memory.Members[name] == record.StandingMember
}

func (its *instanceSet) leavingOrLeft(name string) bool {
	state := its.memory.Members[name]
	return state == record.StandingLeaving || state == record.StandingLeft
}

// syncMembers gives a state to each pod that the spec yields or that exists.
func (its *instanceSet) syncMembers() error {
	c, m := its.Component, &its.memory
	if m.Members == nil {
		its.adopt()
	}
	_, m.KeepClaims = c.Retention()
	joins := c.Actions().MemberJoin != nil
	// Founders that the spec dropped before any of them was made have founded nothing.
	if c.Phase == appsv1.ComponentCreating && len(its.Pods)+len(its.Claims) == 0 {
		clear(m.Members)
	}
	founding := true
	for _, state := range m.Members {
		founding = founding && state == record.StandingLeft
	}
	if err := its.checkVolumes(); err != nil {
		return err
	}
	if founding {
		if err := its.checkFounders(); err != nil {
			return err
		}
	}
	// Beside members that have data, one that has none joins them.
	anyFounds := c.Phase == appsv1.ComponentCreating || !slices.ContainsFunc(its.Instances, its.hasClaims)
	complete, arrived := true, false
	for _, instance := range its.Instances {
		pod := its.Pod(instance.Name)
		_, back := m.Removals[instance.Name]
		complete = complete && pod != nil
		arrived = arrived || back || m.Members[instance.Name] == ""
		switch state := m.Members[instance.Name]; {
		case founding && anyFounds, founding && its.hasClaims(instance):
			m.Members[instance.Name], m.Booting = record.StandingMember, true
		case state == "" && its.neverLeft(instance.Name):
			m.Members[instance.Name] = record.StandingMember
		case state == "", state == record.StandingLeft:
			m.Members[instance.Name] = record.StandingNew
		case state == record.StandingLeaving:
			m.Members[instance.Name] = record.StandingJoining
		}
	}
	for _, pod := range its.Pods {
		if m.Members[pod.Name] == "" && !pod.Terminating() {
			m.Members[pod.Name] = record.StandingMember
		}
	}
	its.noteRemovals(arrived)
	for _, instance := range its.Instances {
		if pod := its.Pod(instance.Name); !joins && pod != nil && started(pod) {
			m.Members[instance.Name] = record.StandingMember
		}
	}
	stillBooting := m.Booting && !complete
	m.Booting = c.Spec.Stop || stillBooting
	its.noteLeaders()
	its.syncShard()
	return nil
}

// neverLeft reports whether a pod comes back to a leader's claim, in a database that was not told that it had gone.
// It cannot join, since the others may still be following it.
func (its *instanceSet) neverLeft(name string) bool {
	led := func(claim *record.Object) bool { return claim.Annotations[apis.AnnotationKept] == keptNoHandOver }
	return its.Component.Actions().MemberLeave == nil && slices.ContainsFunc(its.ClaimsOf(name), led)
}

// adopt works out the members of a component that is new, or whose log was lost.
func (its *instanceSet) adopt() {
	m := &its.memory
	m.Members = map[string]record.Standing{}
	m.Booting, m.Unvetted = len(its.Pods) == 0, true
	if its.Component.Phase == appsv1.ComponentCreating {
		return
	}
	// Only a pod can say that it has joined. Without one, asking twice is better than never.
	justAdded := func(claim *record.Object) bool { return claim.Annotations[annotationJoining] == its.p.generation() }
	for _, instance := range its.Instances {
		switch claims := its.ClaimsOf(instance.Name); {
		case !m.Booting && slices.ContainsFunc(claims, justAdded):
			m.Members[instance.Name] = record.StandingJoining
		case len(claims) > 0:
			m.Members[instance.Name] = record.StandingMember
		}
	}
	for _, pod := range its.Pods {
		m.Members[pod.Name] = record.StandingMember
		if pod.Annotations[annotationJoining] != "" {
			m.Members[pod.Name] = record.StandingJoining
		}
	}
}

// started reports whether a pod's containers have run. Ready would be too
// much to ask of a member that must be joined before it can serve.
func started(pod *record.Object) bool { return pod.Pod.Ready || pod.Pod.Phase == corev1.PodRunning }

// joining reports whether a pod has yet to be joined to the database.
func (its *instanceSet) joining(name string) bool {
	state := its.memory.Members[name]
	unjoined := state == record.StandingNew || state == record.StandingJoining
	return unjoined && its.Component.Actions().MemberJoin != nil
}

// firstRoleGrace is how long the next pod waits for the role of one that is Ready. Most have theirs by then.
const firstRoleGrace = 2 * time.Second

// awaitsLaterPods reports whether a pod is Ready, and may be unable to serve before the pods after it exist: a role
// may take a quorum, and a memberJoin may have a precondition. Where pods are marked as founders, the first founds alone.
func (its *instanceSet) awaitsLaterPods(name string) bool {
	pod := its.Pod(name)
	if !its.Up(its.d, pod) {
		return false
	}
	if its.joining(name) {
		condition := its.Component.Actions().MemberJoin.PreCondition
		return condition != "" && condition != appsv1.PreConditionImmediately
	}
	return its.memory.Booting && !its.Serves(pod) && !its.asksForFounders() && layout.ReadyFor(its.d, pod, firstRoleGrace)
}

// joinMembers joins one pod at a time, since a quorum changes one member at a time.
func (its *instanceSet) joinMembers() {
	for _, instance := range its.Instances {
		if pod := its.Pod(instance.Name); its.joining(instance.Name) && pod != nil && !pod.Terminating() && started(pod) {
			action := record.Action{Name: layout.ActionMemberJoin, Subject: pod.Name}
			if its.call(its.Component.Actions().MemberJoin, action, "join the new member") {
				its.memory.Members[pod.Name] = record.StandingJoining
			}
			return
		}
	}
}

// noteEmptied remembers the members that have to leave and join anew, so that they do however their rebuild ends.
// One that is settled is remembered while its op runs, so that it does not leave twice.
func (its *instanceSet) noteEmptied() {
	var all []record.Emptied
	for _, e := range slices.Concat(its.memory.Emptied, its.demand.Emptied) {
		same := func(other record.Emptied) bool {
			return other.Member == e.Member && slices.Equal(other.Claims, e.Claims)
		}
		// A spec that has a problem does not say who its members are.
		needless := its.Component.Problem == nil && (!its.Wants(e.Member) || !its.rejoins())
		if needless || slices.ContainsFunc(all, same) {
			continue
		}
		isNew := func(claim *record.Object) bool { return !slices.Contains(e.Claims, claim.UID) }
		if !e.Settled && slices.ContainsFunc(its.ClaimsOf(e.Member), isNew) {
			e.Settled = true
			// The log was lost. It has left, or it would have no new claim, but only a pod could show that it has joined.
			if its.Pod(e.Member) == nil && its.isMember(e.Member) && !slices.ContainsFunc(its.memory.Emptied, same) {
				its.memory.Members[e.Member] = record.StandingJoining
			}
		}
		all = append(all, e)
	}
	its.memory.Emptied = slices.DeleteFunc(all, func(e record.Emptied) bool {
		return e.Settled && !slices.ContainsFunc(its.demand.Emptied, func(asked record.Emptied) bool { return asked.Member == e.Member })
	})
}

func (its *instanceSet) settleEmptied(name string) {
	its.memory.Emptied = slices.Clone(its.memory.Emptied)
	for i, e := range its.memory.Emptied {
		its.memory.Emptied[i].Settled = e.Settled || e.Member == name
	}
}

// rejoins reports whether a member that has no pod can be taken out of the database, and joined again.
func (its *instanceSet) rejoins() bool {
	actions := its.Component.Actions()
	if actions.MemberLeave == nil || actions.MemberJoin == nil {
		return false
	}
	selector, _ := layout.Selector(actions.MemberLeave)
	return selector != ""
}

// mustLeave reports whether a rebuild has deleted a member's claims, and the database has not been told.
func (its *instanceSet) mustLeave(name string) bool {
	due := slices.ContainsFunc(its.memory.Emptied, func(e record.Emptied) bool { return e.Member == name && !e.Settled })
	return due && !slices.ContainsFunc(its.ClaimsOf(name), func(claim *record.Object) bool { return !claim.Terminating() })
}

// noteLeaders keeps the list of members that may hold writes which no other has.
// A member leaves it by following a leader, or by handing over to one.
func (its *instanceSet) noteLeaders() {
	m := &its.memory
	if handing := its.Pod(m.HandingOver); handing == nil || !handing.Pod.Ready || its.handOverLapsed() {
		m.HandingOver = ""
	}
	if !slices.ContainsFunc(its.Pods, its.Leads) {
		return
	}
	// With no leader seen before this one, any member may have been the last.
	unknown := len(m.Led) == 0 && its.Component.Phase != appsv1.ComponentCreating
	var led []string
	for _, name := range slices.Sorted(maps.Keys(m.Members)) {
		switch pod := its.Pod(name); {
		case pod != nil && its.Leads(pod):
			led = append(led, name)
		case name == m.HandingOver:
			m.HandingOver = ""
		case pod != nil && pod.Pod.Ready && layout.Role(pod) != "":
		case slices.Contains(m.Led, name), unknown && m.Members[name] != record.StandingNew:
			led = append(led, name)
		}
	}
	m.Led = led
}
