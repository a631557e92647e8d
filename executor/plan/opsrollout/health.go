package opsrollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/store/view"
)

// waitsOf returns those of a target's Cluster, and of its ops.
func (p *planner) waitsOf(index int) (waits []record.Wait) {
	cluster := p.targets[index].Key
	for _, other := range p.v.Others {
		if other.Cluster == cluster {
			waits = append(waits, other.Waits...)
		}
	}
	for _, op := range p.v.Ops {
		if op.Object.Key() == cluster && op.State != nil {
			waits = append(waits, op.State.Waits...)
		}
	}
	return waits
}

// watchUpdated waits for each updated Cluster that is not well.
func (p *planner) watchUpdated() {
	for _, other := range p.v.Others {
		index := slices.IndexFunc(p.targets, func(t record.FixedTarget) bool { return t.Key == other.Cluster })
		if index >= 0 && p.state.Target(index).Phase == opslogv1.TargetSucceed && p.cluster(index) != nil && !p.passed(index) {
			p.watch(index)
		}
	}
	// That one is well again says nothing for the change: someone may have taken it back.
	p.state.Broke = slices.DeleteFunc(slices.Clone(p.state.Broke), p.passed)
	for _, index := range p.state.Broke {
		if !slices.Contains(p.state.StoppedAt, p.targets[index].String()) {
			p.stopAt(index, p.onTarget(wait.TargetSuspect, index, time.Time{}, p.facts(wait.Facts{}), 0))
		}
	}
}

func (p *planner) noteBroken(index int) {
	if !slices.Contains(p.state.Broke, index) {
		p.state.Broke = append(slices.Clone(p.state.Broke), index)
	}
}

// beingUndone reports whether the view holds an op that reverses that of a target.
func (p *planner) beingUndone(index int) bool {
	ours := p.opRef(index).Name
	return slices.ContainsFunc(p.v.Ops, func(op view.Op) bool {
		return op.Object.Key() == p.targets[index].Key && op.Object.Annotations[apis.AnnotationUndoOf] == ours
	})
}

func (p *planner) watch(index int) {
	if p.beingUndone(index) {
		p.noteBroken(index)
	}
	cluster := p.cluster(index)
	waits := slices.DeleteFunc(p.waitsOf(index), func(w record.Wait) bool { return !w.Unwell() })
	latestBatch := index >= p.state.BatchStart()
	if typed := record.As[appsv1.Cluster](cluster); latestBatch && typed != nil && !diagnose.Settled(typed.Status.Phase) {
		waits = append(waits, p.unsettled(cluster, typed.Status.Phase))
	}
	facts := func(w record.Wait) wait.Facts {
		return wait.Facts{"object": w.Object, "reason": cmp.Or(w.Facts["itsPhase"], string(w.Reason))}
	}
	if i := slices.IndexFunc(waits, p.needsPerson); i >= 0 {
		p.noteBroken(index)
		p.stopAt(index, p.onTarget(wait.TargetBroke, index, time.Time{}, p.facts(facts(waits[i])), cluster.Seq))
		return
	}
	// In a large fleet some pod is always starting, which says nothing of the change.
	holds := func(w record.Wait) bool { return latestBatch || diagnose.RuleOf(w.Reason).Fault() }
	if i := slices.IndexFunc(waits, holds); i >= 0 {
		p.waits = append(p.waits, p.onTarget(wait.TargetUnwell, index, time.Time{}, facts(waits[i]), cluster.Seq))
	}
}

// unsettled stands for a phase that no wait may explain. It needs a person as a pod that is not Ready does.
func (p *planner) unsettled(cluster *record.Object, phase appsv1.ClusterPhase) record.Wait {
	w := record.Wait{Reason: record.ReasonNotReady, Object: cluster.String(), Since: p.d.Now}
	w.Facts = wait.Facts{"itsPhase": "its phase is " + cmp.Or(string(phase), "unknown")}
	for _, before := range p.v.Memory.Waits {
		switch same := before.Object == w.Object && before.Facts["namespace"] == cluster.Namespace; {
		case same && wait.TargetUnwell.Is(before):
			w.Since = before.Since
		case same && wait.TargetBroke.Is(before) && before.Facts["object"] == w.Object:
			return diagnose.WithTimeout(w, 0)
		}
	}
	return w
}

// soak waits until a batch that is done, and whose Clusters are well, has been so for long enough.
func (p *planner) soak() {
	soak := soakOf(&p.rollout.Spec)
	if p.rollout.Spec.Soak == nil && p.canariesWanted(p.state.BatchStart()) > 0 {
		soak = opslogv1.CanarySoak
	}
	updated := func(t record.TargetState) bool { return t.Phase == opslogv1.TargetSucceed }
	if soak == 0 || !slices.ContainsFunc(p.state.Batch, updated) {
		return
	}
	// A clock that was set back must not put the end off.
	if p.state.Steady.IsZero() || p.state.Steady.After(p.d.Now) {
		p.state.Steady = p.d.Now
	}
	if end := p.state.Steady.Add(soak); !p.d.Reached(end) {
		facts := wait.Facts{"soak": soak.String(), "end": end.UTC().Format(time.RFC3339)}
		p.waits = append(p.waits, wait.BatchSoaks.On(p.object, p.state.Steady, facts))
	}
}
