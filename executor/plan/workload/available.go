package workload

import (
	"slices"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload/available"
)

// unavailable says why each component or shard that is not available is not. Judged is false if no definition has a rule for that.
// As under KubeBlocks, availability is only told: no phase and no order depends on it.
func (p *Planner) unavailable() (reasons []string, judged bool) {
	if !slices.ContainsFunc(p.l.Components, func(c *layout.Component) bool { return available.Declared(c.Def) }) {
		return nil, false
	}
	for _, c := range p.l.Components {
		for _, its := range p.of(c) {
			if c.Def == nil || its.Surplus {
				continue
			}
			if why := available.WhyNot(c.Def, its.observed()); why != "" {
				reasons = append(reasons, "component "+its.Name+": "+why)
			}
		}
	}
	return reasons[:min(len(reasons), namesAtMost)], true
}

func (its *instanceSet) observed() available.Component {
	c := available.Component{Phase: its.Component.Phase, Replicas: len(its.Instances)}
	for _, pod := range its.Pods {
		if pod.Terminating() || layout.Ended(pod) {
			continue
		}
		if its.Serves(pod) {
			c.Roles = append(c.Roles, layout.Role(pod))
		}
		if report := layout.Report(its.d.View, pod, apis.ActionAvailableProbe); report != nil && its.Wants(pod.Name) && !its.silent(pod) {
			c.Results = append(c.Results, available.Result{Failed: report.Event.Failed, Passed: report.Event.Output})
		}
	}
	return c
}

// silent reports whether a pod's sidecar has been unable to report for longer than the time window.
// One that runs reports only changes, so the age of its last report says nothing.
func (its *instanceSet) silent(pod *record.Object) bool {
	if pod.Pod.Ready {
		return false
	}
	_, crashed := diagnose.Failing(withOnly(pod, apis.AgentContainer))
	cutOff := slices.ContainsFunc(diagnose.Pod(its.d, its.InstanceSet, pod), func(w record.Wait) bool {
		return w.Reason == record.ReasonNodeDown
	})
	return (crashed || cutOff) && its.d.Reached(pod.Pod.ReadyChanged.Add(available.Window(its.Component.Def)))
}
