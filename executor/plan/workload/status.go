package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// The conditions that we add to KubeBlocks'. Each is there only while it is true.
const (
	conditionRemovalPending = "MemberRemovalOwed"
	conditionClaimsKept     = "ClaimsKept"
	conditionUpdateHeld     = "UpdateHeld"
	conditionDeletionHeld   = "DeletionHeld"
)

// conditionAvailable is a Component's in KubeBlocks 1.0, and also the Cluster's in 1.1.
const conditionAvailable = "Available"

// PendingRemovals returns the members of a component whose removal the next horizontal scaling completes, going by the Cluster's status.
func PendingRemovals(l *layout.Layout, c *layout.Component) (members []string) {
	for _, key := range slices.Sorted(maps.Keys(statusData(l, c))) {
		if member, pending := strings.CutPrefix(key, conditionRemovalPending+"/"); pending {
			members = append(members, member)
		}
	}
	return members
}

// writeStatus writes the Cluster's status if it has changed.
func (p *Planner) writeStatus(waits []record.Wait) []record.Wait {
	released := p.l.Deleting() && !slices.Contains(p.l.Object.Finalizers, apis.FinalizerCluster)
	// The status that goes with an edit is written from the Cluster that the edit returns.
	if p.d.Edited || released {
		return nil
	}
	status := appsv1.ClusterStatus{ObservedGeneration: p.l.Object.Generation, Phase: p.l.Phase}
	status.Components, status.Shardings = p.componentStatuses()
	shown := p.shownWaits(waits)
	status.Conditions = p.conditions(shown)
	return p.d.WriteClusterStatus(status, shown, "the Cluster is "+string(status.Phase))
}

func (p *Planner) componentStatuses() (components, shardings map[string]appsv1.ClusterComponentStatus) {
	for _, c := range p.l.Components {
		entries := &components
		if c.Sharding != nil {
			entries = &shardings
		}
		if *entries == nil {
			*entries = map[string]appsv1.ClusterComponentStatus{}
		}
		(*entries)[c.Name] = appsv1.ClusterComponentStatus{
			Phase: c.Phase, ObservedGeneration: p.l.Object.Generation, UpToDate: c.Problem == nil, Message: p.encodeData(c),
		}
	}
	return components, shardings
}

// shownWaits returns the waits that the status tells of, by where they go.
func (p *Planner) shownWaits(waits []record.Wait) map[string][]record.Wait {
	shown := map[string][]record.Wait{}
	if w, _ := diagnose.ForStatus(p.d, waits); w != nil {
		shown[wait.InMessage] = []record.Wait{*w}
	}
	for _, w := range waits {
		if w.Reason == record.ReasonRefused {
			shown[appsv1.ConditionApplyResources] = append(shown[appsv1.ConditionApplyResources], w)
		}
	}
	if kept := p.keptWaits(); len(kept) > 0 {
		shown[conditionClaimsKept] = kept[:min(len(kept), namesAtMost)]
	}
	return shown
}

// conditions leaves the message out of each that shows waits.
func (p *Planner) conditions(shown map[string][]record.Wait) []metav1.Condition {
	problem := p.l.Problem
	var notReady, pending []string
	for _, c := range p.l.Components {
		if c.Problem != nil {
			problem = cmp.Or(problem, fmt.Errorf("component %s: %w", c.Name, c.Problem))
		}
		if c.Phase != appsv1.ComponentRunning {
			notReady = append(notReady, c.Name)
		}
		for _, its := range p.of(c) {
			pending = append(pending, its.pendingRemovals...)
		}
	}

	conditions := slices.Clone(p.l.Cluster.Status.Conditions)
	set := func(conditionType string, status metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&conditions, metav1.Condition{
			Type: conditionType, Status: status, Reason: reason, Message: message,
			ObservedGeneration: p.l.Object.Generation, LastTransitionTime: metav1.NewTime(p.d.Now),
		})
	}
	setWhile := func(applies bool, conditionType, reason, message string) {
		if applies {
			set(conditionType, metav1.ConditionTrue, reason, message)
		} else {
			meta.RemoveStatusCondition(&conditions, conditionType)
		}
	}
	if problem != nil {
		set(appsv1.ConditionProvisioningStarted, metav1.ConditionFalse, "PreCheckFailed", problem.Error())
	} else {
		set(appsv1.ConditionProvisioningStarted, metav1.ConditionTrue, "PreCheckSucceed", "The spec resolves.")
	}
	if shown[appsv1.ConditionApplyResources] != nil {
		set(appsv1.ConditionApplyResources, metav1.ConditionFalse, "ApplyResourcesFailed", "")
	} else {
		set(appsv1.ConditionApplyResources, metav1.ConditionTrue, "ApplyResourcesSucceed", "No write is being refused.")
	}
	if p.l.Phase == appsv1.ClusterRunning {
		set(appsv1.ConditionReady, metav1.ConditionTrue, "ClusterReady", "The cluster is running.")
	} else {
		set(appsv1.ConditionReady, metav1.ConditionFalse, "ComponentsNotReady", "Not running: "+strings.Join(notReady, ", "))
	}
	switch reasons, judged := p.unavailable(); {
	case !judged:
		meta.RemoveStatusCondition(&conditions, conditionAvailable)
	case len(reasons) > 0:
		set(conditionAvailable, metav1.ConditionFalse, "Unavailable", strings.Join(reasons, "; "))
	default:
		set(conditionAvailable, metav1.ConditionTrue, "Available", "All components are available.")
	}
	setWhile(len(pending) > 0, conditionRemovalPending, "PodAbsent", strings.Join(pending, ", ")+
		": scaled in without having left the database, so the claims are kept. The next horizontal scaling settles it.")
	setWhile(shown[conditionClaimsKept] != nil, conditionClaimsKept, string(record.ReasonClaimKept), "")
	holds := p.describeHolds()
	setWhile(holds != "", conditionUpdateHeld, "HeldByOp", holds)
	setWhile(p.l.Object.Terminating() && !p.l.Deleting(), conditionDeletionHeld, string(appsv1.DoNotTerminate),
		"The Cluster goes once terminationPolicy is Delete or WipeOut.")
	return conditions
}

// What must outlive the log, or reach a client, stands as data in the message map of a component's status. That is each
// pending removal, and each hold: a pause or a missing approval that outlives its op. The conditions only tell people of them.

func holdKey(its *instanceSet) string { return conditionUpdateHeld + "/" + its.Name }

func (p *Planner) encodeData(c *layout.Component) map[string]string {
	data := map[string]string{}
	for _, its := range p.of(c) {
		if its.memory.Hold != nil && !its.forgotten {
			data[holdKey(its)] = string(draft.JSON(its.memory.Hold))
		}
		its.encodeFinished(data)
		for _, member := range its.pendingRemovals {
			data[conditionRemovalPending+"/"+member] = "PodAbsent"
		}
	}
	if len(data) == 0 {
		return nil
	}
	return data
}

func statusData(l *layout.Layout, c *layout.Component) map[string]string {
	if c.Sharding != nil {
		return l.Cluster.Status.Shardings[c.Name].Message
	}
	return l.Cluster.Status.Components[c.Name].Message
}

// describeHolds returns the message of the condition, which is empty if nothing is held.
func (p *Planner) describeHolds() string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(p.instanceSets)) {
		its := p.instanceSets[name]
		if hold := its.memory.Hold; hold != nil && !its.forgotten {
			what := "members"
			if hold.LeaderOnly {
				what = "leader"
			}
			lines = append(lines, fmt.Sprintf("component %s holds its %s for op %s with reason %s", name, what, hold.Op, hold.Reason))
		}
	}
	return strings.Join(lines, "\n")
}

// holdOnCluster returns the hold as the Cluster's status has it, or nil.
func (its *instanceSet) holdOnCluster() (hold *record.Hold) {
	if its.Component == nil {
		return nil
	}
	if encoded, found := statusData(its.p.l, its.Component)[holdKey(its)]; !found || json.Unmarshal([]byte(encoded), &hold) != nil {
		return nil
	}
	return hold
}
