package workload

import (
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
)

// handOverGrace is how long a leader whose switchover succeeded is given to
// report its new role. A probe may run only once a minute.
const handOverGrace = 10 * time.Second

// handOverRetry is when a leader that is to be removed, and still leads, is asked again. It never goes for lack of time.
const handOverRetry = 2 * time.Minute

// handOver moves leadership off a pod, and reports whether the pod can go now.
func (its *instanceSet) handOver(pod *record.Object) bool {
	if other := its.Pod(its.memory.HandingOver); other != nil && other != pod && pod.Pod.Ready {
		its.wait(wait.MayLead.On(other, time.Time{}, wait.Facts{"pod": pod.Name}))
		return false
	}
	def := its.Component.Actions().Switchover
	if def == nil || !its.Leads(pod) || !pod.Pod.Ready || pod.Pod.IP == "" {
		return true
	}
	candidate := its.candidateFor(pod)
	if candidate == nil {
		return true
	}
	action := record.Action{Name: layout.ActionSwitchover, Subject: pod.Name, Role: layout.Role(pod), Candidate: candidate.Name}
	why := "hand leadership to " + candidate.Name + " first"
	if step, err := its.p.l.ActionStep(its.InstanceSet, def, action, why); err == nil {
		if a, tried := its.d.Attempt(step); tried && a.Failure == nil {
			grace, facts := handOverGrace, wait.Facts{"grace": handOverGrace.String()}
			if !its.Wants(pod.Name) {
				grace, facts = handOverRetry, wait.Facts{"retry": handOverRetry.String()}
			}
			if !its.d.Reached(a.Last.Add(grace)) {
				its.wait(wait.HandedOver.OnName(pod.Ref, a.Last, facts, a.Outcome))
				return false
			}
			if its.Wants(pod.Name) {
				return true
			}
		}
	}
	its.call(def, action, why)
	return false
}

// candidateFor returns the first follower that serves, or nil. One that has proved itself is preferred, and then one that is up to date.
func (its *instanceSet) candidateFor(leader *record.Object) (candidate *record.Object) {
	merit := func(pod *record.Object) int {
		switch {
		case !its.Available(its.d, pod) || !its.passesTrial(pod):
			return 0
		case its.difference(pod) != same:
			return 1
		}
		return 2
	}
	for _, instance := range its.Instances {
		pod := its.Pod(instance.Name)
		if instance.Name == leader.Name || !its.Serves(pod) || its.joining(pod.Name) || layout.Role(pod) != its.Roles[1] {
			continue
		}
		if candidate == nil || merit(pod) > merit(candidate) {
			candidate = pod
		}
	}
	return candidate
}

// handOverLapsed reports whether the role probes have had the time to show what the last switchover did.
func (its *instanceSet) handOverLapsed() bool {
	probe := its.Component.Actions().RoleProbe
	for _, runner := range its.Pods {
		step := record.Step{UID: runner.UID, Action: &record.Action{Name: layout.ActionSwitchover, Subject: its.memory.HandingOver}}
		if a, tried := its.d.Attempt(step); tried && probe != nil && !its.d.Reached(a.Last.Add(probe.Period()+handOverGrace)) {
			return false
		}
	}
	return true
}
