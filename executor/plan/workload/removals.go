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
func (c *component) noteRemovals(arrived bool) {
	m := &c.memory
	before := m.Removals
	m.Removals = nil
	for _, name := range slices.Sorted(maps.Keys(m.Members)) {
		if c.Wants(name) {
			continue
		}
		removal, known := before[name]
		if !known {
			removal.Requested = !arrived || slices.Contains(c.Group.Spec.OfflineInstances, name)
			removal.Led = c.Available(c.d, c.Pod(name)) && c.Leads(c.Pod(name))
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
	for _, instance := range c.Instances {
		// A founder counts as a member from the start, and has no data until it has served.
		name := instance.Name
		empty := m.Members[name] != record.StandingMember || c.Group.Phase == appsv1.ComponentCreating && !c.serving(name)
		if empty && !slices.Contains(m.Newcomers, name) {
			m.Newcomers = append(slices.Clip(m.Newcomers), name)
		}
	}
}

// forget drops a member of which nothing is left, or only what is to stay.
func (c *component) forget(name string) {
	m := &c.memory
	delete(m.Members, name)
	m.Led = slices.DeleteFunc(slices.Clone(m.Led), func(other string) bool { return other == name })
	if delete(m.Removals, name); len(m.Removals) == 0 {
		m.Removals, m.Newcomers = nil, nil
	}
}

// noteLeaders keeps the list of members that may hold writes which no other has.
// A member leaves it by following a leader, or by handing over to one.
func (c *component) noteLeaders() {
	m := &c.memory
	if handing := c.Pod(m.HandingOver); handing == nil || !handing.Pod.Ready || c.handOverLapsed() {
		m.HandingOver = ""
	}
	if !slices.ContainsFunc(c.Pods, c.Leads) {
		return
	}
	// With no leader seen before this one, any member may have been the last.
	unknown := len(m.Led) == 0 && c.Group.Phase != appsv1.ComponentCreating
	var led []string
	for _, name := range slices.Sorted(maps.Keys(m.Members)) {
		switch pod := c.Pod(name); {
		case pod != nil && c.Leads(pod):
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
func (c *component) handOverLapsed() bool {
	probe := c.Group.Actions().RoleProbe
	for _, runner := range c.Pods {
		step := record.Step{UID: runner.UID, Action: &record.Action{Name: layout.ActionSwitchover, Subject: c.memory.HandingOver}}
		if a, tried := c.d.Attempt(step); tried && probe != nil && !c.d.Reached(a.Last.Add(probe.Period()+handOverGrace)) {
			return false
		}
	}
	return true
}

// checkFounders refuses to start a second database beside the claims of the first.
func (c *component) checkFounders() error {
	if c.Group.Actions().MemberJoin == nil && len(c.Roles) < 2 || len(c.Instances) == 0 || slices.ContainsFunc(c.Instances, c.hasClaims) {
		return nil
	}
	i := slices.IndexFunc(c.Claims, func(claim *record.Object) bool { return !claim.Terminating() })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("none of its pods has data, so they would start an empty database beside the claim %s; put that member back in the spec, or delete the component's claims on purpose",
		c.Claims[i].Name)
}

func (c *component) hasClaims(instance apis.Instance) bool { return len(c.ClaimsOf(instance.Name)) > 0 }

// checkVolumes refuses to make pods with an empty folder where their data was.
func (c *component) checkVolumes() error {
	for _, claim := range c.Claims {
		volume, pod := claim.Labels[apis.LabelClaimTemplate], layout.PodOfClaim(claim)
		mounts := func(container corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
		}
		if slices.ContainsFunc(c.Group.Def.Spec.Runtime.Containers, mounts) && c.Wants(pod) && !claim.Terminating() && !slices.Contains(c.volumesOf(pod), volume) {
			return fmt.Errorf("it has no claim template %s any more, so %s would start without the data on %s; put the template back, or delete its claims on purpose", volume, pod, claim.Name)
		}
	}
	return nil
}
