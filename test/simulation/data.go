package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
	"github.com/opslog/opslog/test/model"
)

// ledger follows which claims hold each workload's data.
//
// The first pod to serve founds the data. Any other has it once it serves
// beside a running pod that does. Replication is asynchronous, so a leader also
// has writes of its own, until it follows another or has handed over.
type ledger struct {
	// copies is keyed by the claim's UID.
	copies map[string]*dataCopy
	// founded holds the workloads that have had data, and is false for a shard whose data was moved off it.
	founded map[string]bool
	// ledAtFirst holds the pods that had the leader's label when the run began.
	ledAtFirst map[string]bool
}

type dataCopy struct {
	workload string
	// leadsSince is when its pod began to lead, if it may hold writes that no other claim has.
	leadsSince time.Time
}

func (r *run) claimOf(pod string) *record.Object {
	if claim := r.world.Get(model.Ref(record.KindClaim, apis.ClaimName("data", pod))); claim != nil && !claim.Terminating() {
		return claim
	}
	return nil
}

func (r *run) copyOf(pod string) *dataCopy {
	if claim := r.claimOf(pod); claim != nil {
		return r.copies[claim.UID]
	}
	return nil
}

// replicate lets the data spread as far as the World now allows.
func (r *run) replicate() {
	pods := r.world.List(record.KindPod)
	for _, pod := range pods {
		if !r.world.Serving(pod.Ref) {
			continue
		}
		claim, name := r.claimOf(pod.Name), workloadOf(pod)
		if shard := r.shards[name]; claim == nil || shard != nil && !shard.holdsData {
			continue
		}
		if r.copies[claim.UID] == nil {
			source := func(other *record.Object) bool {
				return workloadOf(other) == name && other.Pod.Ready && r.copyOf(other.Name) != nil
			}
			if r.founded[name] && !slices.ContainsFunc(pods, source) {
				continue
			}
			r.copies[claim.UID], r.founded[name] = &dataCopy{workload: name}, true
		}
		switch own, leader := r.copies[claim.UID], r.world.Leader(clusterKey, pod.Labels[apis.LabelComponent]); {
		case leader == pod.Name:
			if own.leadsSince.IsZero() {
				own.leadsSince = r.now()
			}
		case r.copyOf(leader) != nil:
			own.leadsSince = time.Time{}
		}
	}
}

// checkData judges what has happened to claims and to the data on them.
func (r *run) checkData(e model.Entry) {
	if e.Kind == model.Action && e.Error == "" && drains(e.Step.Action) {
		r.founded[e.Step.Action.Subject] = false
		maps.DeleteFunc(r.copies, func(_ string, c *dataCopy) bool { return c.workload == e.Step.Action.Subject })
	}
	if e.Kind != model.Deleted || e.Claim == nil {
		return
	}
	lost := r.copies[e.UID]
	delete(r.copies, e.UID)
	if e.Step == nil {
		return
	}
	// A scale-in may have been decided just before the orphaning.
	if r.orphaned && r.recent()[0].DeletionTimestamp != nil {
		r.fail(checkLastCopy, "claim %s is deleted, and its Cluster's deletion orphans it", e.Name)
	}
	if c := r.specs[len(r.specs)-1]; lost == nil || c.DeletionTimestamp != nil && !r.orphaned {
		return
	}
	r.counts["claims/a copy deleted"]++
	switch {
	case !slices.ContainsFunc(slices.Collect(maps.Values(r.copies)), func(c *dataCopy) bool { return c.workload == lost.workload }):
		r.fail(checkLastCopy, "claim %s is deleted, and held the last copy of the data", e.Name)
	case !lost.leadsSince.IsZero() && r.reported(layout.PodOfClaim(e.Object), lost.leadsSince):
		r.fail(checkLastCopy, "claim %s is deleted, and holds the last writes of a leader that never handed over", e.Name)
	}
}

// reported reports whether a pod has been labelled the leader since then. The engine cannot answer for a lead of which it never heard.
func (r *run) reported(pod string, since time.Time) bool {
	if r.ledAtFirst[pod] && !since.After(r.start) {
		return true
	}
	return slices.ContainsFunc(r.world.Journal().Of(record.KindPod, model.Patched), func(e model.Entry) bool {
		return e.Name == pod && !e.Time.Before(since) && layout.Role(e.Object) == "leader"
	})
}

// checkKept needs a wait for each copy that the spec does not yield and no policy retains.
func (r *run) checkKept(s spec) {
	v, err := r.engine.Views.View(clusterKey)
	if r.must(err); err != nil {
		return
	}
	told := slices.ContainsFunc(v.Memory.Waits, func(w record.Wait) bool { return w.Reason == record.ReasonClaimKept })
	for _, claim := range r.world.List(record.KindClaim) {
		reason, comp := claim.Annotations[apis.AnnotationKept], s.component(componentOf(claim))
		pod := layout.PodOfClaim(claim)
		if r.copies[claim.UID] == nil || comp.Stop && !comp.gone || r.shape.Retain && !comp.gone || r.world.Get(model.Ref(record.KindPod, pod)) != nil {
			continue
		}
		if reason != "" {
			r.counts["claims/kept: "+reason]++
		}
		if (reason == "" || !told) && !slices.Contains(pendingRemovals(s.Cluster), pod) {
			r.fail(checkWaits, "claim %s is left, and no wait says so", claim.Name)
		}
	}
}

func pendingRemovals(cluster *appsv1.Cluster) (members []string) {
	for _, c := range layout.ComponentsOf(cluster) {
		members = append(members, workload.PendingRemovals(&layout.Layout{Cluster: cluster}, c)...)
	}
	return members
}
