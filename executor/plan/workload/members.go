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
	// Founders that the spec dropped before any of them was made have founded nothing.
	if g.Phase == appsv1.ComponentCreating && len(c.Pods)+len(c.Claims) == 0 {
		clear(m.Members)
	}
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
		case standing == "" && c.neverLeft(instance.Name):
			m.Members[instance.Name] = record.StandingMember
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

// neverLeft reports whether a pod comes back to a leader's claim, in a database that was not told that it had gone.
// It cannot join, since the others may still be following it.
func (c *component) neverLeft(name string) bool {
	led := func(claim *record.Object) bool { return claim.Annotations[apis.AnnotationKept] == keptNoHandOver }
	return c.Group.Actions().MemberLeave == nil && slices.ContainsFunc(c.ClaimsOf(name), led)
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
