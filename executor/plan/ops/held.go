package ops

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
)

// Which rolls are held where KubeBlocks makes the pods. The workload planner makes a held roll, and ends the hold.

// maxHolds is how often an op holds the roll of a component. Whoever keeps writing another strategy then has their way.
const maxHolds = 3

// noteHolds counts the holds that the op has seen on a component, and noteHolding says that the last one goes on.
var noteHolds, noteHolding = jsonNote[int]("holds"), flagNote("holding")

func (o *op) rolls() bool { return o.typed != nil && o.typed.rolls }

func (o *op) countHolds() {
	if !o.rolls() || !o.mode.traits().sharesOps {
		return
	}
	for _, c := range o.components() {
		holds, holding := noteHolds.of(c.Name), noteHolding.of(c.Name)
		if o.l.Held(c) == nil {
			holding.clear(o)
		} else if !holding.get(o) {
			holding.set(o, true)
			holds.set(o, holds.get(o)+1)
		}
	}
}

const mayNotDeletePods = "to hold a roll, the engine needs permission to delete pods"

// whyNotHeld says why the op's roll of a component cannot be held, or is empty.
func (o *op) whyNotHeld(c *layout.Component) string {
	policy := c.Spec.PodUpdatePolicy
	if o.typed.changesDefinition {
		policy = cmp.Or(c.Spec.PodUpgradePolicy, policy)
	}
	made := func(its *layout.InstanceSet) bool { return o.d.View.Get(record.KindInstanceSet, its.Workload) != nil }
	switch {
	case !o.mode.traits().holdsRolls:
		return mayNotDeletePods
	case c.OnDelete():
		return ""
	case o.l.LeavesRolls():
		return "the Cluster has " + apis.AnnotationHoldRolls + ": false"
	case policy == appsv1.StrictInPlace:
		return "a held roll replaces pods, and component " + c.Name + " is StrictInPlace"
	case limitsReplicas(c):
		return "component " + c.Name + " has rollingUpdate.replicas, whose meaning is KubeBlocks' to decide"
	case c.Spec.EnableInstanceAPI:
		return "component " + c.Name + " has enableInstanceAPI, under which a deleted pod may come back as it was"
	case len(c.InstanceSets) > 0 && !slices.ContainsFunc(c.InstanceSets, made):
		return "KubeBlocks has made no InstanceSet for component " + c.Name
	case noteHolds.of(c.Name).get(o) >= maxHolds:
		return "another writer keeps setting the instanceUpdateStrategy of component " + c.Name
	}
	return ""
}

// limitsReplicas reports whether rollingUpdate.replicas leaves out some pods. That is a partition in KubeBlocks 1.1, and none in 1.0.
func limitsReplicas(c *layout.Component) bool {
	strategy := c.Spec.InstanceUpdateStrategy
	if strategy == nil || strategy.RollingUpdate == nil || strategy.RollingUpdate.Replicas == nil {
		return false
	}
	return slices.ContainsFunc(c.InstanceSets, func(its *layout.InstanceSet) bool {
		limit, err := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.Replicas, len(its.Instances), false)
		return err != nil || limit < len(its.Instances)
	})
}

// withWhyNotHeld adds that to the refusal of a control.
func (o *op) withWhyNotHeld(refusal error) error {
	if !o.rolls() || o.l == nil {
		return refusal
	}
	for _, c := range o.components() {
		if why := o.whyNotHeld(c); why != "" {
			return fmt.Errorf("%w (%s)", refusal, why)
		}
	}
	return refusal
}

// mayHold reports whether the op may take a hold on a component. Under a user's own OnDelete, the pods are the user's to delete.
func (o *op) mayHold(c *layout.Component) bool { return !c.OnDelete() && o.whyNotHeld(c) == "" }

// keepsKubeBlocksOff reports whether KubeBlocks can be kept from taking any of the op's members.
func (o *op) keepsKubeBlocksOff() bool {
	if !o.rolls() || o.l == nil {
		return o.rolls() && o.mode.traits().holdsRolls
	}
	return !slices.ContainsFunc(o.components(), func(c *layout.Component) bool { return o.l.Held(c) == nil && o.whyNotHeld(c) != "" })
}

// holdChanges go in one patch with the op's edit or its rollback, so that KubeBlocks never has the one without the other.
func (o *op) holdChanges(annotations map[string]string, changesSpec bool) []draft.Change {
	if !o.rolls() || !o.mode.traits().sharesOps {
		return nil
	}
	holds := layout.NewHolds(annotations)
	for _, c := range o.components() {
		if o.l.Held(c) != nil || changesSpec && o.mayHold(c) {
			holds.Take(c, o.state.Name, o.state.Started)
		}
	}
	return holds.Changes
}

// controlled reports whether a control bears on the op's next member.
func (o *op) controlled() bool {
	return len(o.halts())+len(o.unapproved(apis.ApprovalBeforeLeader)) > 0 || o.pacedBy() != nil
}

// heldDemand returns what the ops under way ask of a component's hold.
func (p *Planner) heldDemand(c *layout.Component) (demand workload.HeldDemand) {
	for _, o := range p.ops {
		if !p.mode.traits().sharesOps || !o.underWayOn(c) {
			continue
		}
		if !o.inForce() {
			demand.Editing = demand.Editing || o.opType.edit != nil
			continue
		}
		// Once another writer has ended the op's hold, only a control is a reason to take it again.
		if o.rolls() && o.mayHold(c) && (noteHolds.of(c.Name).get(o) == 0 || o.controlled()) {
			demand.Catch, demand.Since = o.state.Name, o.state.Started
		}
		if o.opType.changesDefinition {
			demand.Settling = func(its *layout.InstanceSet, pod *record.Object) bool { return !o.mode.hasVersion(o, its, pod) }
		}
	}
	return demand
}

// heldNotice tells of the hold that outlasts an op which is aborted.
func (o *op) heldNotice() string {
	held := func(c *layout.Component) bool { return o.l.Held(c) != nil }
	if o.l == nil || !slices.ContainsFunc(o.components(), held) {
		return ""
	}
	return " opslog keeps instanceUpdateStrategy at OnDelete until no pod is outdated."
}
