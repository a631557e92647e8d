package ops

import (
	"maps"
	"slices"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/executor/plan/layout"
)

// Under flatInstanceOrdinal, the counts alone do not say which pods a component has: each keeps the ordinal that
// it was given. So an op that changes the counts must remember which it started from.

// noteAssignment holds, for a component, the templates of its pods at the op's start.
var noteAssignment = jsonNote[apis.Assignment]("assignment")

// saveAssignments goes with saving the counts.
func (o *op) saveAssignments() {
	for _, c := range o.components() {
		noteAssignment.of(c.Name).clear(o)
		if assignment := c.Assignment(); len(assignment) > 0 {
			noteAssignment.of(c.Name).set(o, assignment)
		}
	}
}

// noteFoundAssignment stands in for it in an op that we did not start, and is taken when we first look.
var noteFoundAssignment = jsonNote[apis.Assignment]("foundAssignment")

// savedAssignment returns the one that the op started from.
func (o *op) savedAssignment(c *layout.Component) apis.Assignment {
	if noted := noteAssignment.of(c.Name); noted.isSet(o) {
		return noted.get(o)
	}
	found := noteFoundAssignment.of(c.Name)
	if found.isSet(o) {
		return found.get(o)
	}
	assignment := o.olderMembers(c)
	if len(assignment) > 0 && !o.pending() {
		found.set(o, assignment)
	}
	return assignment
}

// olderMembers returns the part of the assignment that was there when the op began, with the pods that are on their way out.
func (o *op) olderMembers(c *layout.Component) apis.Assignment {
	assignment := c.Assignment()
	if len(assignment) == 0 {
		return nil
	}
	older := map[string]bool{}
	for _, its := range c.InstanceSets {
		for _, pod := range its.Pods {
			assignment[pod.Name], older[pod.Name] = its.TemplateOf(pod.Name), pod.Created.Before(o.state.Started)
		}
		for _, claim := range its.Claims {
			pod := layout.PodOfClaim(claim)
			older[pod] = older[pod] || claim.Created.Before(o.state.Started)
		}
	}
	maps.DeleteFunc(assignment, func(name, _ string) bool { return !older[name] && !slices.Contains(c.Spec.OfflineInstances, name) })
	return assignment
}

// assignmentAfter returns what the op's new counts are dealt out from. A pod that comes online has no claim to its old ordinal.
func (o *op) assignmentAfter(before membership) apis.Assignment {
	assignment := maps.Clone(before.assigned)
	if !noteAssignment.of(before.of.Name).isSet(o) {
		assignment = before.of.Assignment()
	}
	maps.DeleteFunc(assignment, func(name, _ string) bool { return slices.Contains(before.offline, name) })
	return assignment
}

// pastMembership returns the one that a finished op started from. The component was as was, and is as now.
func pastMembership(p *Past, was, now *layout.Component) membership {
	m, noted := currentMembership(was), noteAssignment.of(was.Name)
	if m.of, m.assigned = now, noted.decode(p.State.Notes[noted.key]); m.assigned == nil {
		m.assigned = now.Assignment()
	}
	return m
}

// templateOf returns the instance template of a pod that m yields, or lists as offline.
func (m membership) templateOf(workload, pod string) string {
	if template, assigned := m.assigned[pod]; assigned {
		return template
	}
	instance, _ := apis.ParseInstance(workload, pod)
	return instance.Template
}
