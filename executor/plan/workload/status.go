package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// The conditions that we add to KubeBlocks'. Each is there only while it is true.
const (
	conditionRemovalPending = "MemberRemovalOwed"
	conditionClaimsKept     = "ClaimsKept"
	conditionUpdateHeld     = "UpdateHeld"
	conditionDeletionHeld   = "DeletionHeld"
)

// HasPendingRemovals reports whether a Cluster's status says that the next horizontal scaling completes the removal of a member.
func HasPendingRemovals(cluster *appsv1.Cluster) bool {
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, conditionRemovalPending)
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
			Phase: c.Phase, ObservedGeneration: p.l.Object.Generation, UpToDate: c.Problem == nil, Message: p.encodeHolds(c),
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
	setWhile(len(pending) > 0, conditionRemovalPending, "PodAbsent", strings.Join(pending, ", ")+
		": scaled in without having left the database, so the claims are kept. The next horizontal scaling settles it.")
	setWhile(shown[conditionClaimsKept] != nil, conditionClaimsKept, string(record.ReasonClaimKept), "")
	holds := p.describeHolds()
	setWhile(holds != "", conditionUpdateHeld, "HeldByOp", holds)
	setWhile(p.l.Object.Terminating() && !p.l.Deleting(), conditionDeletionHeld, string(appsv1.DoNotTerminate),
		"The Cluster goes once terminationPolicy is Delete or WipeOut.")
	return conditions
}
