package ops

import (
	"slices"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// target is one object whose state counts toward an op's progress.
type target struct {
	// component is the key in the op's status, and of is nil for what belongs to no one set of pods.
	component string
	of        *layout.InstanceSet
	// pod is set if the object is one.
	pod string
	// object and group are the key and the group of its progress detail.
	object, group string
	status        opsv1.ProgressStatus
	message       string
	// absent is set if the result is only that the view lacks an object. The op ends once a live read agrees.
	absent *record.Ref
	// waits are its own. A target on a pod leaves them to its component.
	waits []record.Wait
}

func podTarget(its *layout.InstanceSet, name, group string) target {
	return target{component: its.Component.Name, of: its, pod: name, object: "Pod/" + name, group: group}
}

func (t target) is(status opsv1.ProgressStatus, message string) target {
	t.status, t.message = status, message
	return t
}

// rolled is the target of a pod that should serve with a change applied. A
// pod that crashes stays Processing: it may recover, and its wait says why.
func (o *op) rolled(its *layout.InstanceSet, name string, applied func(*record.Object) bool) target {
	t, pod := podTarget(its, name, ""), its.Pod(name)
	switch {
	case pod == nil || pod.Terminating():
	case o.editLost || !applied(pod):
		return t.is(opsv1.ProgressPending, "Waits for its turn.")
	case o.mode.proven(its, pod):
		return t.is(opsv1.ProgressSucceed, "Updated, and serving.")
	}
	return t.is(opsv1.ProgressProcessing, "Being updated.")
}

// created is the target of a pod that should come to serve.
func (o *op) created(its *layout.InstanceSet, name string) target {
	t, pod := podTarget(its, name, its.Name+"/Create"), its.Pod(name)
	switch {
	case pod == nil:
		return t.is(opsv1.ProgressPending, "Waits to be created.")
	case its.Available(o.d, pod) && o.mode.memberState(its, name) == record.StandingMember:
		return t.is(opsv1.ProgressSucceed, "Created, and serving.")
	}
	return t.is(opsv1.ProgressProcessing, "Starting.")
}

// deleted is the target of a pod that should go.
func (o *op) deleted(its *layout.InstanceSet, name string) target {
	t, pod := podTarget(its, name, its.Name+"/Delete"), its.Pod(name)
	switch {
	case pod == nil:
		return t.is(opsv1.ProgressSucceed, "Deleted.")
	case pod.Terminating():
		return t.is(opsv1.ProgressProcessing, "Being deleted.")
	}
	return t.is(opsv1.ProgressPending, "Waits to be deleted.")
}

// everyPod returns a target for each pod that the op's components yield.
func (o *op) everyPod(judge func(its *layout.InstanceSet, name string) target) (targets []target) {
	for _, c := range o.components() {
		if noteSpared.of(c.Name).get(o) {
			continue
		}
		for _, its := range c.Staying() {
			for _, instance := range its.Instances {
				targets = append(targets, judge(its, instance.Name))
			}
		}
	}
	return targets
}

// noteSpared marks a component that the op does not change.
var noteSpared = flagNote("spared")

// spare leaves out of the op's progress the components that it does not change,
// unless it changes none: then all that it can do is to see the result.
func (o *op) spare(unchanged func(*layout.Component) bool) {
	components := o.components()
	changesSome := slices.ContainsFunc(components, func(c *layout.Component) bool { return !unchanged(c) })
	for _, c := range components {
		noteSpared.of(c.Name).clear(o)
		if changesSome && unchanged(c) {
			noteSpared.of(c.Name).set(o, true)
		}
	}
}

// noteSurplus lists, for an instance set, what saveSurplus found.
var noteSurplus = listNote("surplus")

// saveSurplus notes the instances that the spec no longer yields and that the op will deal with.
func (o *op) saveSurplus(concerns func(its *layout.InstanceSet, name string) bool) {
	for _, c := range o.components() {
		for _, its := range c.Staying() {
			all := slices.Concat(names(its.Pods, func(pod *record.Object) string { return pod.Name }), names(its.Claims, layout.PodOfClaim))
			slices.Sort(all)
			irrelevant := func(name string) bool { return name == "" || its.Wants(name) || !concerns(its, name) }
			all = slices.DeleteFunc(slices.Compact(all), irrelevant)
			noteSurplus.of(its.Name).clear(o)
			if len(all) > 0 {
				noteSurplus.of(its.Name).set(o, all)
			}
		}
	}
}

// surplus returns a target for each noted instance, unless the spec has come to yield it.
func (o *op) surplus(judge func(its *layout.InstanceSet, name string) target) (targets []target) {
	for _, c := range o.components() {
		for _, its := range c.Staying() {
			for _, name := range noteSurplus.of(its.Name).get(o) {
				if !its.Wants(name) {
					targets = append(targets, judge(its, name))
				}
			}
		}
	}
	return targets
}

// removed is the target of a member that should leave the database and go.
func (o *op) removed(its *layout.InstanceSet, name string) target {
	t := o.deleted(its, name)
	if t.status == opsv1.ProgressSucceed && o.mode.memberState(its, name) != "" {
		return t.is(opsv1.ProgressProcessing, "Being deleted.")
	}
	return o.withKept(t, its.Name, name)
}

// withKept adds to a finished removal the claims that outlast it.
func (o *op) withKept(t target, component, pod string) target {
	if kept := o.mode.keptClaims(component, pod); t.status == opsv1.ProgressSucceed && len(kept) > 0 {
		t.message += " Its claims may hold the last copy of some data, and are kept: " + strings.Join(kept, ", ") + "."
	}
	return t
}
