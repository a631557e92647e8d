package workload

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// removeMembers takes out the members that the spec no longer yields, the
// last first and one at a time: hand over, leave, delete the pod, delete its claims.
func (c *component) removeMembers() {
	var surplus []apis.Instance
	for name := range c.memory.Members {
		if instance, ok := apis.ParseInstance(c.Workload, name); ok && !c.Wants(name) {
			surplus = append(surplus, instance)
		}
	}
	if len(surplus) == 0 {
		return
	}
	for _, instance := range surplus {
		if removal := c.memory.Removals[instance.Name]; c.demand.Removes(c.Component, instance.Name) {
			removal.Requested = true
			c.memory.Removals[instance.Name] = removal
		}
	}
	if retain, _ := c.Group.Retention(); len(c.Instances) == 0 && len(c.Claims) > 0 && !retain {
		c.wait(c.p.mismatch(fmt.Sprintf("component %s has replicas: 0, which would delete all its data; stop it, or set persistentVolumeClaimRetentionPolicy.whenScaled: Retain", c.Name)))
		return
	}
	// One that is under way is finished first, and one that is down costs nothing.
	slices.SortFunc(surplus, func(a, b apis.Instance) int {
		return cmp.Or(cmp.Compare(c.removalRank(a.Name), c.removalRank(b.Name)), layout.CompareInstances(b, a))
	})
	if c.handsOnData(surplus) {
		return
	}
	surplus = slices.DeleteFunc(surplus, func(i apis.Instance) bool {
		standing := c.memory.Members[i.Name]
		return standing != record.StandingLeaving && standing != record.StandingLeft && !c.removalAllowed(i.Name)
	})
	for _, instance := range surplus {
		if busy := c.removeMember(instance.Name); busy {
			return
		}
	}
}

func (c *component) removalRank(name string) int {
	switch {
	case c.memory.Members[name] == record.StandingLeft:
		return 0
	case c.memory.Members[name] == record.StandingLeaving:
		return 1
	case !c.Available(c.d, c.Pod(name)):
		return 2
	}
	return 3
}

func (c *component) removeMember(name string) (busy bool) {
	if c.awaitsOldLeader(name) {
		return true
	}
	pod, leave := c.Pod(name), c.Group.Actions().MemberLeave
	if standing := c.memory.Members[name]; standing != record.StandingLeft {
		serves := c.Available(c.d, pod) && standing == record.StandingMember
		if serves && (c.awaitsNewcomer() || len(c.Roles) > 0 && !c.membersUp()) || standing != record.StandingLeaving && !c.mayDisturb(pod) || serves && !c.handOver(pod) {
			return true
		}
		if standing != record.StandingNew && leave != nil && len(c.Instances) > 0 {
			return c.leave(name, leave)
		}
		c.memory.Members[name] = record.StandingLeft
	}
	if pod != nil {
		if !pod.Terminating() {
			c.try(draft.Delete(pod, "the spec no longer yields it"))
		}
		return true
	}
	claims := c.ClaimsOf(name)
	if c.deletesAny(claims) && !c.mayProceed() {
		return true
	}
	if c.releaseClaims(claims, "its pod was scaled in") {
		c.forget(name)
	}
	return false
}

// handsOnData reports whether the surplus members are all that have the data, and keeps them running until a new one has joined.
func (c *component) handsOnData(surplus []apis.Instance) (waiting bool) {
	member := func(i apis.Instance) bool { return c.memory.Members[i.Name] == record.StandingMember }
	if len(c.Instances) == 0 || slices.ContainsFunc(c.Instances, member) {
		return false
	}
	for _, instance := range surplus {
		if !member(instance) || !c.hasClaims(instance) {
			continue
		}
		if waiting = true; c.Pod(instance.Name) == nil && c.supplied() {
			c.makePod(instance.Name, "it has the data, and no new member has joined yet")
		}
	}
	return waiting
}

func (c *component) leave(name string, def *appsv1.Action) (busy bool) {
	selector, _ := layout.Selector(def)
	// No roll reaches a pod that the spec does not yield, and this one cannot leave as it is.
	if pod := c.Pod(name); selector == "" && pod != nil && !pod.Terminating() && layout.Ended(pod) {
		c.deleteEnded(pod, "it has ended, and has to run in order to leave the database")
		return true
	}
	if c.Pod(name) == nil {
		needed := c.neededForQuorum(name)
		// The scale-in is over, by a stop or otherwise. Its claims stay until a person or the next one settles it.
		if !c.demand.Scaling && !needed {
			c.owed = append(c.owed, name)
			return false
		}
		if selector == "" || needed {
			c.makePod(name, "it has to run in order to leave the database")
			return true
		}
	}
	if c.call(def, record.Action{Name: layout.ActionMemberLeave, Subject: name}, "take the member out of the database") {
		c.memory.Members[name] = record.StandingLeaving
	}
	return true
}

// neededForQuorum reports whether the members that stay are no majority, and have no leader without this one.
func (c *component) neededForQuorum(name string) bool {
	joined, staying := 0, 0
	for member, standing := range c.memory.Members {
		if standing == record.StandingMember || standing == record.StandingLeaving {
			if joined++; c.Wants(member) {
				staying++
			}
		}
	}
	return len(c.Roles) > 1 && 2*staying <= joined && len(c.ClaimsOf(name)) > 0 && !c.led()
}

// led reports whether a pod leads and serves.
func (c *component) led() bool {
	return slices.ContainsFunc(c.Pods, func(pod *record.Object) bool { return c.Available(c.d, pod) && c.Leads(pod) })
}

// awaitsOldLeader reports whether a leader went down before it could hand over, and no other has taken its place.
// It is brought back, since without it the database may never take a write again.
func (c *component) awaitsOldLeader(name string) bool {
	if !c.memory.Removals[name].Led || c.memory.Members[name] != record.StandingMember || c.Group.Actions().Switchover == nil ||
		len(c.Instances) == 0 || len(c.ClaimsOf(name)) == 0 || c.led() {
		return false
	}
	if c.Pod(name) == nil && c.supplied() && !c.hasStepFor(name) {
		c.makePod(name, "it led, and has yet to hand over")
	}
	return true
}

// awaitsNewcomer reports whether a new member has yet to join. The one that it replaces may hold the only copy.
func (c *component) awaitsNewcomer() bool {
	return slices.ContainsFunc(c.Instances, func(i apis.Instance) bool { return c.memory.Members[i.Name] != record.StandingMember })
}

// membersUp reports whether every member that stays is serving, so that one more can go.
func (c *component) membersUp() bool {
	for _, instance := range c.Instances {
		if c.memory.Members[instance.Name] == record.StandingMember && !c.Available(c.d, c.Pod(instance.Name)) {
			return false
		}
	}
	return true
}
