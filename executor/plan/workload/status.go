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
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
)

// The conditions that we add to KubeBlocks'. Each is there only while it is true.
const (
	conditionRemovalPending = "MemberRemovalOwed"
	conditionClaimsKept     = "ClaimsKept"
	conditionDeletionHeld   = "DeletionHeld"
)

// PendingRemovals reads from a Cluster's status the members whose removal the next horizontal scaling completes.
func PendingRemovals(cluster *appsv1.Cluster) []string {
	condition := meta.FindStatusCondition(cluster.Status.Conditions, conditionRemovalPending)
	if condition == nil {
		return nil
	}
	members, _, _ := strings.Cut(condition.Message, ":")
	return strings.Split(members, ", ")
}

// writeStatus writes the Cluster's status if it has changed.
func (p *Planner) writeStatus(waits []record.Wait) []record.Wait {
	// The status that goes with an edit is written from the Cluster that the edit returns.
	if p.d.Edited || p.l.Deleting() && !slices.Contains(p.l.Object.Finalizers, apis.FinalizerCluster) {
		return nil
	}
	was, generation := p.l.Cluster.Status, p.l.Object.Generation
	status := appsv1.ClusterStatus{ObservedGeneration: generation, Phase: p.l.Phase, Conditions: slices.Clone(was.Conditions)}
	if w, _ := diagnose.ForStatus(p.d, waits); w != nil {
		status.Message = diagnose.Sentence(*w)
	}
	problem := p.l.Problem
	var notReady, owed, refused, kept []string
	for _, c := range p.l.Components {
		entry := appsv1.ClusterComponentStatus{Phase: c.Phase, ObservedGeneration: generation, UpToDate: c.Problem == nil}
		entries := &status.Components
		if c.Sharding != nil {
			entries = &status.Shardings
		}
		if *entries == nil {
			*entries = map[string]appsv1.ClusterComponentStatus{}
		}
		(*entries)[c.Name] = entry
		if c.Problem != nil {
			problem = cmp.Or(problem, fmt.Errorf("component %s: %w", c.Name, c.Problem))
		}
		if c.Phase != appsv1.ComponentRunning {
			notReady = append(notReady, c.Name)
		}
		for _, its := range p.of(c) {
			owed = append(owed, its.pendingRemovals...)
		}
	}
	for _, w := range waits {
		if w.Reason == record.ReasonRefused {
			refused = append(refused, w.Object+": "+w.Detail)
		}
	}

	for _, w := range p.keptWaits() {
		kept = append(kept, w.Detail+". To settle it, "+w.Next)
	}

	set := func(kind string, holds bool, reason, message string) {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(p.d.Now)}
		if holds {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if problem != nil {
		set(appsv1.ConditionProvisioningStarted, false, "PreCheckFailed", problem.Error())
	} else {
		set(appsv1.ConditionProvisioningStarted, true, "PreCheckSucceed", "The spec resolves.")
	}
	if len(refused) > 0 {
		set(appsv1.ConditionApplyResources, false, "ApplyResourcesFailed", strings.Join(refused, "\n"))
	} else {
		set(appsv1.ConditionApplyResources, true, "ApplyResourcesSucceed", "No write is being refused.")
	}
	if p.l.Phase == appsv1.ClusterRunning {
		set(appsv1.ConditionReady, true, "ClusterReady", "The cluster is running.")
	} else {
		set(appsv1.ConditionReady, false, "ComponentsNotReady", "Not running: "+strings.Join(notReady, ", "))
	}
	if len(owed) > 0 {
		set(conditionRemovalPending, true, "PodAbsent", strings.Join(owed, ", ")+": scaled in without having left the database, so the claims are kept. The next horizontal scaling settles it.")
	} else {
		meta.RemoveStatusCondition(&status.Conditions, conditionRemovalPending)
	}
	if len(kept) > 0 {
		set(conditionClaimsKept, true, string(record.ReasonClaimKept), strings.Join(kept[:min(len(kept), namesAtMost)], "\n"))
	} else {
		meta.RemoveStatusCondition(&status.Conditions, conditionClaimsKept)
	}
	if holds := p.describeHolds(); holds != "" {
		set(conditionUpdateHeld, true, "HeldByOp", holds)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, conditionUpdateHeld)
	}
	if p.l.Object.Terminating() && !p.l.Deleting() {
		set(conditionDeletionHeld, true, string(appsv1.DoNotTerminate), "The Cluster goes once terminationPolicy is Delete or WipeOut.")
	} else {
		meta.RemoveStatusCondition(&status.Conditions, conditionDeletionHeld)
	}

	if step := draft.Status(p.l.Object, was, status, "the Cluster is "+string(status.Phase)); step != nil {
		return p.d.Try(step())
	}
	return nil
}
