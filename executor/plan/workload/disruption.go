package workload

import (
	"fmt"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
)

// planBudgets keeps a PodDisruptionBudget for each component and shard, so that a drain takes one member at a time.
func (p *Planner) planBudgets() {
	// A lone member has none: a budget could only block its drain for ever.
	var guarded []*instanceSet
	for _, c := range p.l.Components {
		for _, its := range p.of(c) {
			if c.Problem == nil && its.headcount() > 1 {
				guarded = append(guarded, its)
			}
		}
	}
	if !p.d.View.Knows(record.KindBudget) {
		if len(guarded) > 0 {
			p.guardWaits = append(p.guardWaits, wait.BudgetsForbidden.On(p.l.Object, time.Time{}, nil))
		}
		return
	}
	guarded = slices.DeleteFunc(guarded, (*instanceSet).yieldsToUsersBudget)
	for _, c := range p.l.Components {
		rolling := c.Problem == nil && p.rollBlocksDrains(c)
		for _, its := range p.of(c) {
			if slices.Contains(guarded, its) {
				its.applyBudget(rolling)
			}
		}
	}
	for _, o := range p.made(record.KindBudget) {
		its := p.instanceSets[o.Labels[apis.LabelComponent]]
		// Pods that the spec cannot account for keep the budget that they had.
		unjudged := its != nil && len(its.Pods) > 0 && (its.Component == nil || its.Component.Problem != nil)
		if !slices.Contains(guarded, its) && !unjudged && !o.Terminating() {
			p.tryGuard(draft.Delete(o, "its component has fewer than two members running, or a budget of the user's"))
		}
	}
}

// headcount counts the members that the spec yields, and those that have yet to leave. A pod
// that is on its way out counts too, since the disruption controller takes it for a healthy one.
func (its *instanceSet) headcount() int {
	shutDown := its.Component.Spec.Stop || its.memory.Shard == record.StandingLeft
	if shutDown && len(its.Pods) == 0 {
		return 0
	}
	count := len(its.Instances)
	for name, state := range its.memory.Members {
		pod := its.Pod(name)
		runs, inDatabase := pod != nil && !pod.Terminating(), state != record.StandingNew && state != record.StandingLeft
		if !its.Wants(name) && (runs || inDatabase) {
			count++
		}
	}
	return count
}

// yieldsToUsersBudget reports whether another budget selects one of the pods. The eviction API refuses a pod that has two.
func (its *instanceSet) yieldsToUsersBudget() (found bool) {
	for _, o := range its.d.View.All(record.KindBudget) {
		if o.Annotations[annotationApplied] != "" || o.Budget.Selector == nil {
			continue
		}
		selector, err := labels.Parse(*o.Budget.Selector)
		if err != nil || !its.selectedBy(selector) {
			continue
		}
		found = true
		facts := wait.Facts{"component": its.Name}
		switch least, needed := o.Budget.MinAvailable, its.p.countSelected(selector)-1; {
		case least == nil:
			its.p.guardWaits = append(its.p.guardWaits, wait.BudgetBlocks.On(o, time.Time{}, facts))
		case !its.coveredBy(selector):
			its.p.guardWaits = append(its.p.guardWaits, wait.BudgetPartial.On(o, time.Time{}, facts))
		case int(*least) < needed:
			facts["least"], facts["needed"] = fmt.Sprint(*least), fmt.Sprint(needed)
			its.p.guardWaits = append(its.p.guardWaits, wait.BudgetTooLow.On(o, time.Time{}, facts))
		}
	}
	return found
}

// countSelected counts the members of each component that a selector bears on. Those of other Clusters are in no view.
func (p *Planner) countSelected(selector labels.Selector) (n int) {
	for _, c := range p.l.Components {
		for _, its := range p.of(c) {
			if c.Problem == nil && its.selectedBy(selector) {
				n += its.headcount()
			}
		}
	}
	return n
}

// coveredBy reports whether a selector takes in every member, whatever its role.
func (its *instanceSet) coveredBy(selector labels.Selector) bool {
	for _, instance := range its.Instances {
		set := merged(its.podTemplateOf(instance.Name).labels, map[string]string{apis.LabelPodName: instance.Name})
		if pod := its.Pod(instance.Name); pod != nil {
			set = merged(set, pod.Labels)
		}
		misses := func(role string) bool { return !selector.Matches(labels.Merge(set, labels.Set{apis.LabelRole: role})) }
		missed := len(its.Roles) == 0 && !selector.Matches(labels.Set(set))
		if missed || slices.ContainsFunc(its.Roles, misses) {
			return false
		}
	}
	return true
}

// selectedBy tries each pod in each role, so that the answer does not change with a restart or a failover.
func (its *instanceSet) selectedBy(selector labels.Selector) bool {
	for _, instance := range its.Instances {
		set := merged(its.podTemplateOf(instance.Name).labels, map[string]string{apis.LabelPodName: instance.Name})
		if selector.Matches(labels.Set(set)) {
			return true
		}
		for _, role := range its.Roles {
			if set[apis.LabelRole] = role; selector.Matches(labels.Set(set)) {
				return true
			}
		}
	}
	return slices.ContainsFunc(its.Pods, func(pod *record.Object) bool {
		return selector.Matches(labels.Set(merged(its.podTemplateOf(pod.Name).labels, pod.Labels)))
	})
}

func (its *instanceSet) budgetName() string { return its.Workload + "-opslog" }

func (its *instanceSet) applyBudget(rolling bool) {
	// A Cluster has no scale, so only a number works.
	least, why := int32(its.headcount()-1), "let a drain take one member at a time"
	if rolling {
		least, why = least+1, "let no drain take a member during a roll"
	}
	spec := policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(least)),
		Selector:     &metav1.LabelSelector{MatchLabels: its.workloadLabels()},
		// A member that is not Ready may still hold the quorum, so it goes only while all the others are Ready.
		UnhealthyPodEvictionPolicy: new(policyv1.IfHealthyBudget),
	}
	name := its.budgetName()
	switch o := its.d.View.Get(record.KindBudget, name); {
	case o == nil || o.Annotations[annotationApplied] == "":
		meta := metav1.ObjectMeta{Name: name, Labels: its.p.clusterLabels(), OwnerReferences: its.p.owners()}
		meta.Labels[apis.LabelComponent], meta.Annotations = its.Name, map[string]string{annotationApplied: "once"}
		its.p.tryGuard(its.p.create(record.KindBudget, meta, &spec, why))
	case ptr.Deref(o.Budget.MinAvailable, 0) != least && !o.Terminating():
		fields := draft.AsFields(draft.JSON(&spec))
		fields["maxUnavailable"] = nil
		its.p.tryGuard(draft.Patch(record.VerbPatch, o, draft.Fields{"spec": fields}, why))
	}
}
