package workload

import (
	"cmp"
	"maps"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// removeMembers takes out the members that the spec no longer yields, the
// last first and one at a time: hand over, leave, delete the pod, delete its claims.
func (its *instanceSet) removeMembers() {
	var surplus []apis.Instance
	for name := range its.memory.Members {
		if instance, ok := apis.ParseInstance(its.Workload, name); ok && !its.Wants(name) {
			surplus = append(surplus, instance)
		}
	}
	if len(surplus) == 0 {
		return
	}
	for _, instance := range surplus {
		if removal := its.memory.Removals[instance.Name]; its.demand.Removes(its.InstanceSet, instance.Name) {
			removal.Requested = true
			its.memory.Removals[instance.Name] = removal
		}
	}
	if retain, _ := its.Component.Retention(); len(its.Instances) == 0 && len(its.Claims) > 0 && !retain {
		its.wait(its.p.mismatch(wait.ScaledToZero, wait.Facts{"component": its.Name}))
		return
	}
	// One that is under way is finished first, and one that is down costs nothing.
	slices.SortFunc(surplus, func(a, b apis.Instance) int {
		return cmp.Or(cmp.Compare(its.removalRank(a.Name), its.removalRank(b.Name)), layout.CompareInstances(b, a))
	})
	if its.handsOnData(surplus) {
		return
	}
	surplus = slices.DeleteFunc(surplus, func(i apis.Instance) bool { return !its.leavingOrLeft(i.Name) && !its.removalAllowed(i.Name) })
	for _, instance := range surplus {
		if busy := its.removeMember(instance.Name); busy {
			return
		}
	}
}

func (its *instanceSet) removalRank(name string) int {
	switch {
	case its.memory.Members[name] == record.StandingLeft:
		return 0
	case its.memory.Members[name] == record.StandingLeaving:
		return 1
	case !its.Stable(its.d, its.Pod(name)):
		return 2
	}
	return 3
}

func (its *instanceSet) removeMember(name string) (busy bool) {
	if its.awaitsOldLeader(name) {
		return true
	}
	pod, leave := its.Pod(name), its.Component.Actions().MemberLeave
	if state := its.memory.Members[name]; state != record.StandingLeft {
		if !its.readyToLeave(name) {
			return true
		}
		if state != record.StandingNew && leave != nil && len(its.Instances) > 0 {
			return its.leave(name, leave)
		}
		its.memory.Members[name] = record.StandingLeft
	}
	if pod != nil {
		if !pod.Terminating() {
			its.try(draft.Delete(pod, "the spec no longer yields it"))
		}
		return true
	}
	claims := its.ClaimsOf(name)
	if its.deletesAny(claims) && !its.mayProceed() {
		return true
	}
	if its.releaseClaims(claims, "its pod was scaled in") {
		its.forget(name)
	}
	return false
}

// readyToLeave reports whether the database can spare a member now, and hands its role over first.
func (its *instanceSet) readyToLeave(name string) bool {
	pod := its.Pod(name)
	serves := its.Serves(pod) && its.isMember(name)
	switch {
	case serves && its.awaitsNewcomer():
		return false
	case serves && len(its.Roles) > 0 && !its.membersUp():
		return false
	case !serves && !its.canRemoveUnwell(pod):
		return false
	case its.memory.Members[name] != record.StandingLeaving && !its.mayDisturb(pod):
		return false
	}
	return !serves || its.handOver(pod)
}

// handsOnData reports whether the surplus members are all that have the data, and keeps them running until a new one has joined.
func (its *instanceSet) handsOnData(surplus []apis.Instance) (waiting bool) {
	member := func(i apis.Instance) bool { return its.isMember(i.Name) }
	if len(its.Instances) == 0 || slices.ContainsFunc(its.Instances, member) {
		return false
	}
	for _, instance := range surplus {
		if !member(instance) || !its.hasClaims(instance) {
			continue
		}
		if waiting = true; its.Pod(instance.Name) == nil && its.resourcesExist() {
			its.makePod(instance.Name, "it has the data, and no new member has joined yet")
		}
	}
	return waiting
}

func (its *instanceSet) leave(name string, def *appsv1.Action) (busy bool) {
	selector, _ := layout.Selector(def)
	// No roll reaches a pod that the spec does not yield, and this one cannot leave as it is.
	if pod := its.Pod(name); selector == "" && pod != nil && !pod.Terminating() && layout.Ended(pod) {
		its.deleteEnded(pod, "it has ended, and has to run in order to leave the database")
		return true
	}
	// Nor is a claim made for it, and it cannot start if one was refused.
	if pod := its.Pod(name); selector == "" && pod != nil && !pod.Terminating() {
		its.ensureClaims(name)
	}
	if its.Pod(name) == nil {
		needed := its.neededForQuorum(name)
		// The scale-in is over, by a stop or otherwise. Its claims stay until a person or the next one settles it.
		if !its.demand.Scaling && !needed {
			its.pendingRemovals = append(its.pendingRemovals, name)
			return false
		}
		if selector == "" || needed {
			its.makePod(name, "it has to run in order to leave the database")
			return true
		}
	}
	if its.call(def, record.Action{Name: layout.ActionMemberLeave, Subject: name}, "take the member out of the database") {
		its.memory.Members[name] = record.StandingLeaving
	}
	return true
}

// neededForQuorum reports whether the members that stay are no majority, and have no leader without this one.
func (its *instanceSet) neededForQuorum(name string) bool {
	joined, staying := 0, 0
	for member, state := range its.memory.Members {
		if state == record.StandingMember || state == record.StandingLeaving {
			if joined++; its.Wants(member) {
				staying++
			}
		}
	}
	return len(its.Roles) > 1 && 2*staying <= joined && len(its.ClaimsOf(name)) > 0 && !its.led()
}

// led reports whether a pod leads and serves.
func (its *instanceSet) led() bool {
	return slices.ContainsFunc(its.Pods, func(pod *record.Object) bool { return its.Serves(pod) && its.Leads(pod) })
}

// awaitsOldLeader reports whether a leader went down before it could hand over, and no other has taken its place.
// It is brought back, since without it the database may never take a write again.
func (its *instanceSet) awaitsOldLeader(name string) bool {
	ledAtRemoval := its.memory.Removals[name].Led && its.isMember(name)
	canHandOver := its.Component.Actions().Switchover != nil && len(its.Instances) > 0 && len(its.ClaimsOf(name)) > 0
	if !ledAtRemoval || !canHandOver || its.led() {
		return false
	}
	if its.Pod(name) == nil && its.resourcesExist() && !its.hasStepFor(name) {
		its.makePod(name, "it led, and has yet to hand over")
	}
	return true
}

// awaitsNewcomer reports whether a new member has yet to join. The one that it replaces may hold the only copy.
func (its *instanceSet) awaitsNewcomer() bool {
	return slices.ContainsFunc(its.Instances, func(i apis.Instance) bool { return !its.isMember(i.Name) })
}

// membersUp reports whether every member that stays can be counted on, so that one more can go.
func (its *instanceSet) membersUp() bool {
	down := func(i apis.Instance) bool {
		pod := its.Pod(i.Name)
		reliable := its.Available(its.d, pod) && !its.failedTrial(pod)
		return its.isMember(i.Name) && !reliable
	}
	return !slices.ContainsFunc(its.Instances, down)
}

// What the guard in claims.go has to know is noted below and in noteLeaders, at the moment when it can be seen.

// noteRemovals judges each member that the spec has just stopped yielding. Arrived says that it has also just begun to yield another.
func (its *instanceSet) noteRemovals(arrived bool) {
	m := &its.memory
	before := m.Removals
	m.Removals = map[string]record.Removal{}
	for _, name := range slices.Sorted(maps.Keys(m.Members)) {
		if its.Wants(name) {
			continue
		}
		removal, known := before[name]
		if !known {
			removal.Requested = !arrived || slices.Contains(its.Component.Spec.OfflineInstances, name)
			removal.Led = its.Serves(its.Pod(name)) && its.Leads(its.Pod(name))
			removal.Unjoined = m.Members[name] == record.StandingNew
		}
		m.Removals[name] = removal
	}
	if len(m.Removals) == 0 {
		m.Removals, m.Newcomers = nil, nil
		return
	}
	for _, instance := range its.Instances {
		// A founder counts as a member from the start, and has no data until it has served.
		name := instance.Name
		neverServed := its.Component.Phase == appsv1.ComponentCreating && !its.Serves(its.Pod(name))
		empty := !its.isMember(name) || neverServed
		if empty && !slices.Contains(m.Newcomers, name) {
			m.Newcomers = append(slices.Clip(m.Newcomers), name)
		}
	}
}

// forget drops a member of which nothing is left, or only what is to stay.
func (its *instanceSet) forget(name string) {
	m := &its.memory
	delete(m.Members, name)
	m.Led = slices.DeleteFunc(slices.Clone(m.Led), func(other string) bool { return other == name })
	if delete(m.Removals, name); len(m.Removals) == 0 {
		m.Removals, m.Newcomers = nil, nil
	}
}
