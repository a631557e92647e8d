package workload

// What the guard in claims.go has to know is noted here, at the moment when it can be seen.

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// noteRemovals judges each member that the spec has just stopped yielding. Arrived says that it has also just begun to yield another.
func (its *instanceSet) noteRemovals(arrived bool) {
	m := &its.memory
	before := m.Removals
	m.Removals = nil
	for _, name := range slices.Sorted(maps.Keys(m.Members)) {
		if its.Wants(name) {
			continue
		}
		removal, known := before[name]
		if !known {
			removal.Requested = !arrived || slices.Contains(its.Component.Spec.OfflineInstances, name)
			removal.Led = its.Available(its.d, its.Pod(name)) && its.Leads(its.Pod(name))
			removal.Unjoined = m.Members[name] == record.StandingNew
		}
		if m.Removals == nil {
			m.Removals = map[string]record.Removal{}
		}
		m.Removals[name] = removal
	}
	if m.Removals == nil {
		m.Newcomers = nil
		return
	}
	for _, instance := range its.Instances {
		// A founder counts as a member from the start, and has no data until it has served.
		name := instance.Name
		neverServed := its.Component.Phase == appsv1.ComponentCreating && !its.serving(name)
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

// checkFounders refuses to start a second database beside the claims of the first.
func (its *instanceSet) checkFounders() error {
	replicated := its.Component.Actions().MemberJoin != nil || len(its.Roles) > 1
	if !replicated || len(its.Instances) == 0 || slices.ContainsFunc(its.Instances, its.hasClaims) {
		return nil
	}
	i := slices.IndexFunc(its.Claims, func(claim *record.Object) bool { return !claim.Terminating() })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("none of its pods has data, so they would start an empty database beside the claim %s; "+
		"put that member back in the spec, or delete the component's claims on purpose", its.Claims[i].Name)
}

func (its *instanceSet) hasClaims(instance apis.Instance) bool {
	return len(its.ClaimsOf(instance.Name)) > 0
}

// checkVolumes refuses to make pods with an empty folder where their data was.
func (its *instanceSet) checkVolumes() error {
	for _, claim := range its.Claims {
		volume, pod := claim.Labels[apis.LabelClaimTemplate], layout.PodOfClaim(claim)
		mounts := func(container corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
		}
		inUse := slices.ContainsFunc(its.Component.Def.Spec.Runtime.Containers, mounts) && its.Wants(pod) && !claim.Terminating()
		if inUse && !slices.Contains(its.volumesOf(pod), volume) {
			return fmt.Errorf("it has no claim template %s any more, so %s would start without the data on %s; "+
				"put the template back, or delete its claims on purpose", volume, pod, claim.Name)
		}
	}
	return nil
}
