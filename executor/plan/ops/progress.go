package ops

import (
	"fmt"
	"slices"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// showProgress puts the targets in the op's status, keeping the times of those already there.
func (o *op) showProgress(targets []target) {
	type key struct{ component, object, group string }
	before := map[key]opsv1.ProgressDetail{}
	for name, c := range o.state.Status.Components {
		for _, detail := range c.ProgressDetails {
			before[key{name, detail.ObjectKey, detail.Group}] = detail
		}
	}
	components := map[string]opsv1.OpsComponentStatus{}
	for _, g := range o.groups() {
		if o.spec.Switchover == nil {
			components[g.Name] = opsv1.OpsComponentStatus{Phase: g.Phase}
		}
	}
	done := 0
	for _, t := range targets {
		detail := before[key{t.component, t.object, t.group}]
		detail.ObjectKey, detail.Group, detail.Status, detail.Message = t.object, t.group, t.status, t.message
		if detail.StartTime == nil && t.status != opsv1.ProgressPending {
			detail.StartTime = o.now()
		}
		if t.status != opsv1.ProgressSucceed {
			detail.EndTime = nil
		} else if done++; detail.EndTime == nil {
			detail.EndTime = o.now()
		}
		c := components[t.component]
		c.ProgressDetails = append(c.ProgressDetails, detail)
		components[t.component] = c
	}
	o.state.Status.Components, o.state.Status.Progress = components, fmt.Sprintf("%d/%d", done, len(targets))
}

func podTarget(c *layout.Component, name, group string) target {
	return target{component: c.Group.Name, of: c, object: "Pod/" + name, group: group}
}

func (t target) is(status opsv1.ProgressStatus, message string) target {
	t.status, t.message = status, message
	return t
}

// rolled is the target of a pod that should serve with a change applied. A
// pod that crashes stays Processing: it may recover, and its wait says why.
func (o *op) rolled(c *layout.Component, name string, applied func(*record.Object) bool) target {
	t, pod := podTarget(c, name, ""), c.Pod(name)
	switch {
	case pod == nil || pod.Terminating():
	case o.undone || !applied(pod):
		return t.is(opsv1.ProgressPending, "Waits for its turn.")
	case c.Available(o.d, pod) && !layout.Resizing(pod):
		return t.is(opsv1.ProgressSucceed, "Updated, and serving.")
	}
	return t.is(opsv1.ProgressProcessing, "Being updated.")
}

// created is the target of a pod that should come to serve.
func (o *op) created(c *layout.Component, name string) target {
	t, pod := podTarget(c, name, c.Name+"/Create"), c.Pod(name)
	switch {
	case pod == nil:
		return t.is(opsv1.ProgressPending, "Waits to be created.")
	case c.Available(o.d, pod) && (o.p.workload == nil || o.p.workload.Standing(c, name) == record.StandingMember):
		return t.is(opsv1.ProgressSucceed, "Created, and serving.")
	}
	return t.is(opsv1.ProgressProcessing, "Starting.")
}

// deleted is the target of a pod that should go.
func (o *op) deleted(c *layout.Component, name string) target {
	t, pod := podTarget(c, name, c.Name+"/Delete"), c.Pod(name)
	switch {
	case pod == nil:
		return t.is(opsv1.ProgressSucceed, "Deleted.")
	case pod.Terminating():
		return t.is(opsv1.ProgressProcessing, "Being deleted.")
	}
	return t.is(opsv1.ProgressPending, "Waits to be deleted.")
}

// everyPod returns a target for each pod that the op's components yield.
func (o *op) everyPod(judge func(c *layout.Component, name string) target) (targets []target) {
	for _, g := range o.groups() {
		if o.state.Notes[sparedNote(g)] != "" {
			continue
		}
		for _, c := range staying(g) {
			for _, instance := range c.Instances {
				targets = append(targets, judge(c, instance.Name))
			}
		}
	}
	return targets
}

func sparedNote(g *layout.Group) string { return "spared/" + g.Name }

// spare leaves out of the op's progress the components that it does not change,
// unless it changes none: then all that it can do is to see the result.
func (o *op) spare(unchanged func(*layout.Group) bool) {
	groups := o.groups()
	changesSome := slices.ContainsFunc(groups, func(g *layout.Group) bool { return !unchanged(g) })
	for _, g := range groups {
		if delete(o.state.Notes, sparedNote(g)); changesSome && unchanged(g) {
			o.note(sparedNote(g), "true")
		}
	}
}

func surplusNote(c *layout.Component) string { return "surplus/" + c.Name }

// noteSurplus notes the instances that the spec no longer yields and that the op will deal with.
func (o *op) noteSurplus(concerns func(c *layout.Component, name string) bool) {
	for _, g := range o.groups() {
		for _, c := range staying(g) {
			all := slices.Concat(names(c.Pods, func(pod *record.Object) string { return pod.Name }), names(c.Claims, layout.PodOfClaim))
			slices.Sort(all)
			all = slices.DeleteFunc(slices.Compact(all), func(name string) bool { return name == "" || c.Wants(name) || !concerns(c, name) })
			if delete(o.state.Notes, surplusNote(c)); len(all) > 0 {
				o.note(surplusNote(c), strings.Join(all, ","))
			}
		}
	}
}

// surplus returns a target for each noted instance, unless the spec has come to yield it.
func (o *op) surplus(judge func(c *layout.Component, name string) target) (targets []target) {
	for _, g := range o.groups() {
		for _, c := range staying(g) {
			for name := range strings.SplitSeq(o.state.Notes[surplusNote(c)], ",") {
				if name != "" && !c.Wants(name) {
					targets = append(targets, judge(c, name))
				}
			}
		}
	}
	return targets
}

// staying returns a group's components, less the shards that are being removed.
func staying(g *layout.Group) (components []*layout.Component) {
	for _, c := range g.Components {
		if !c.Surplus {
			components = append(components, c)
		}
	}
	return components
}
