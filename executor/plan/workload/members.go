package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// recall starts from the last decision's memory and the actions that have succeeded since.
func (c *component) recall() {
	memory, known := c.p.l.Memory()[c.Name]
	c.memory = memory
	c.memory.Hold = cmp.Or(memory.Hold, c.holdOnCluster())
	if !known {
		// Claims that we do not remember may have been retained on purpose.
		c.memory.KeepClaims = true
		return
	}
	c.memory.Members = map[string]record.Standing{}
	maps.Copy(c.memory.Members, memory.Members)
	for _, r := range c.d.View.Results {
		action := r.Step.Action
		if action == nil || r.Outcome == nil || r.Outcome.Failure != nil && r.Outcome.Failure.Class == record.FailureRefused {
			continue
		}
		switch _, own := c.memory.Members[action.Subject]; {
		// With no answer it may have run. What counts is that another pod then leads.
		case own && action.Name == layout.ActionSwitchover:
			c.memory.HandingOver = action.Subject
		case r.Outcome.Failure != nil:
		case own && action.Name == layout.ActionMemberJoin:
			c.memory.Members[action.Subject] = record.StandingMember
		case own && action.Name == layout.ActionMemberLeave:
			c.memory.Members[action.Subject] = record.StandingLeft
		case action.Subject == c.Workload && action.Name == layout.ActionAccountProvision:
			c.memory.Accounts = append(slices.Clone(c.memory.Accounts), action.Account)
		case action.Subject == c.Workload && action.Name == layout.ActionShardAdd:
			c.memory.Shard = record.StandingMember
		case action.Subject == c.Workload && action.Name == layout.ActionShardRemove:
			c.memory.Shard, c.memory.Drained = record.StandingLeft, true
		}
	}
}

// takeAttendance gives a standing to each pod that the spec yields or that exists.
func (c *component) takeAttendance() error {
	g, m := c.Group, &c.memory
	if m.Members == nil {
		c.adopt()
	}
	_, m.KeepClaims = g.Retention()
	joins := g.Actions().MemberJoin != nil
	founding := true
	for _, standing := range m.Members {
		founding = founding && standing == record.StandingLeft
	}
	if err := c.checkVolumes(); err != nil {
		return err
	}
	if founding {
		if err := c.checkFounders(); err != nil {
			return err
		}
	}
	// Beside members that have data, one that has none joins them.
	anyFounds := g.Phase == appsv1.ComponentCreating || !slices.ContainsFunc(c.Instances, c.hasClaims)
	complete, arrived := true, false
	for _, instance := range c.Instances {
		pod := c.Pod(instance.Name)
		_, back := m.Removals[instance.Name]
		complete, arrived = complete && pod != nil, arrived || back || m.Members[instance.Name] == ""
		switch standing := m.Members[instance.Name]; {
		case founding && (anyFounds || c.hasClaims(instance)):
			m.Members[instance.Name], m.Booting = record.StandingMember, true
		case standing == "", standing == record.StandingLeft:
			m.Members[instance.Name] = record.StandingNew
		case standing == record.StandingLeaving:
			m.Members[instance.Name] = record.StandingJoining
		}
	}
	for _, pod := range c.Pods {
		if m.Members[pod.Name] == "" && !pod.Terminating() {
			m.Members[pod.Name] = record.StandingMember
		}
	}
	c.noteRemovals(arrived)
	for _, instance := range c.Instances {
		if pod := c.Pod(instance.Name); !joins && pod != nil && started(pod) {
			m.Members[instance.Name] = record.StandingMember
		}
	}
	m.Booting = g.Spec.Stop || m.Booting && !complete
	c.noteLeaders()
	c.shardAttendance()
	return nil
}

// adopt works out the members of a component that is new, or whose log was lost.
func (c *component) adopt() {
	m := &c.memory
	m.Members = map[string]record.Standing{}
	m.Booting, m.Unvetted = len(c.Pods) == 0, true
	if c.Group.Phase == appsv1.ComponentCreating {
		return
	}
	for _, instance := range c.Instances {
		if len(c.ClaimsOf(instance.Name)) > 0 {
			m.Members[instance.Name] = record.StandingMember
		}
	}
	for _, pod := range c.Pods {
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
func (c *component) joining(name string) bool {
	standing := c.memory.Members[name]
	return c.Group.Actions().MemberJoin != nil && (standing == record.StandingNew || standing == record.StandingJoining)
}

// joinMembers joins one pod at a time, since a quorum changes one member at a time.
func (c *component) joinMembers() {
	for _, instance := range c.Instances {
		if pod := c.Pod(instance.Name); c.joining(instance.Name) && pod != nil && !pod.Terminating() && started(pod) {
			if c.call(c.Group.Actions().MemberJoin, record.Action{Name: layout.ActionMemberJoin, Subject: pod.Name}, "join the new member") {
				c.memory.Members[pod.Name] = record.StandingJoining
			}
			return
		}
	}
}

// call runs an action, and reports whether any pod can.
func (c *component) call(def *appsv1.Action, action record.Action, why string) bool {
	step, err := c.p.l.ActionStep(c.Component, def, action, why)
	if err != nil {
		object := "Pod/" + action.Subject
		if action.Subject == c.Workload {
			object = "Component/" + action.Subject
		}
		c.wait(record.Wait{Reason: record.ReasonNotReady, Object: object, Evidence: []uint64{c.p.l.Object.Seq},
			Detail: fmt.Sprintf("the %s action cannot run: %v", action.Name, err), Next: "continues once a pod can run it"})
		return false
	}
	c.try(step)
	return true
}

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
		if waiting = true; c.Pod(instance.Name) == nil && c.supplied() && c.ensureClaims(instance.Name) {
			c.try(c.createPod(instance.Name, "it has the data, and no new member has joined yet"))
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
		// The scale-in is over, by a stop or otherwise. Its claims stay until a person or the next one settles it.
		if !c.demand.Scaling {
			c.owed = append(c.owed, name)
			return false
		}
		if selector == "" {
			if c.ensureClaims(name) {
				c.try(c.createPod(name, "it has to run in order to leave the database"))
			}
			return true
		}
	}
	if c.call(def, record.Action{Name: layout.ActionMemberLeave, Subject: name}, "take the member out of the database") {
		c.memory.Members[name] = record.StandingLeaving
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

// deleteAll deletes objects, and reports whether any is still there.
func (c *component) deleteAll(objects []*record.Object, why string) (remain bool) {
	for _, o := range objects[:min(len(objects), stepsAtOnce)] {
		if o.Terminating() {
			c.wait(diagnose.Terminating(o))
		} else {
			c.try(draft.Delete(o, why))
		}
	}
	return len(objects) > 0
}
