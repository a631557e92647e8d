package opsrollout

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// readStatus looks once in each epoch at what the status says was done, since the log may have been lost or restored.
// It reports whether the decision can go on.
func (p *planner) readStatus() bool {
	if p.state.Epoch == p.v.Basis.Epoch && p.state.Epoch != 0 {
		return true
	}
	if !p.read(record.Step{Verb: record.VerbRead, Target: p.ref, UID: p.state.UID, Why: "see how far its status says that it has come"}) {
		return false
	}
	// Nobody is known to have watched the Clusters, or the author's rights, before this epoch.
	p.state.Epoch, p.state.Steady, p.state.Allowed = p.v.Basis.Epoch, time.Time{}, time.Time{}
	if p.rollout != nil && len(p.rollout.Status.Targets) != p.state.Total {
		p.state.Shown = record.StatusPrint{}
	}
	if !p.adopt() {
		return true
	}
	// The next view has the Clusters and the ops of the batch.
	p.starting()
	return false
}

// adopt takes over the progress that the status shows and the log lacks, and reports whether there was any.
//
// Whoever may write the status can forge it. That gains no right: the targets must be in the spec's namespaces,
// the selector is asked again at each one's turn, and every op needs its review.
func (p *planner) adopt() bool {
	if p.rollout == nil || p.state.Phase.Final() || !p.statusAhead() {
		return false
	}
	status := &p.rollout.Status
	if err := p.adoptTargets(); err != nil {
		p.end(opslogv1.RolloutFailed, "Its status shows progress that the log lacks, but "+err.Error()+".")
		return true
	}
	if status.StartTimestamp != nil {
		p.state.Started = cmp.Or(p.state.Started, status.StartTimestamp.UTC())
	}
	if status.Phase.Final() {
		p.end(status.Phase, endingIn(status))
		if status.CompletionTimestamp != nil {
			p.state.Since = status.CompletionTimestamp.UTC()
		}
	}
	return true
}

// endingIn returns why a status says that it has ended, less what stays in force.
func endingIn(status *opslogv1.OpsRolloutStatus) string {
	if ready := meta.FindStatusCondition(status.Conditions, opslogv1.ConditionReady); ready != nil {
		ending, _, _ := strings.Cut(ready.Message, endingSeparator)
		return ending
	}
	return ""
}

func (p *planner) statusAhead() bool {
	status := &p.rollout.Status
	if status.Phase.Final() || !p.state.Fixed && len(status.Targets) > 0 {
		return true
	}
	for i, shown := range status.Targets[:min(len(status.Targets), p.state.Total)] {
		ours := p.state.Target(i)
		claimed := ours.Phase == opslogv1.TargetPending && shown.Phase != opslogv1.TargetPending
		made := !ours.Phase.Final() && ours.OpUID == "" && (shown.OpUID != "" || shown.Phase.Final())
		if claimed || made {
			return true
		}
	}
	return false
}

func (p *planner) adoptTargets() error {
	shown := p.rollout.Status.Targets
	if len(shown) == 0 {
		return nil
	}
	var targets []record.FixedTarget
	for _, t := range shown {
		targets = append(targets, record.FixedTarget{Key: record.Key{Namespace: t.Namespace, Name: t.ClusterName}, UID: t.ClusterUID})
	}
	if p.state.Fixed && !slices.Equal(targets, p.targets) || !p.fitSpec(targets) {
		return errors.New("its targets are not those of the spec")
	}

	// The batch runs up to the last target that has had its turn. It begins with the first that is unfinished, if that is earlier.
	next := len(shown)
	for next > 0 && shown[next-1].Phase == opslogv1.TargetPending {
		next--
	}
	spec := &p.rollout.Spec
	start, unfinished := next, 0
	for i, t := range slices.Backward(shown[:next]) {
		if !t.Phase.Final() {
			unfinished++
		}
		if !t.Phase.Final() || spec.BatchOf(i) == spec.BatchOf(next-1) {
			start = i
		}
	}
	if unfinished > max(spec.Canaries(), int(spec.Batch), 1) || next-start > 2*opslogv1.MaxBatch {
		return errors.New("it has more unfinished targets than a batch holds")
	}

	if !p.state.Fixed {
		p.setTargets(targets)
		p.state.Adopted = true
	}
	p.state.Next, p.state.Batch, p.state.Exceptions, p.state.Shown = next, nil, nil, record.StatusPrint{}
	for i, t := range shown[:next] {
		state := record.TargetState{Index: i, Phase: t.Phase, OpUID: t.OpUID, Message: clip(t.Message)}
		state.InDoubt = t.Phase == opslogv1.TargetRunning && (t.OpUID != "" || p.removesItself(i))
		if t.Phase == opslogv1.TargetSucceed && slices.Contains(p.rollout.Status.StoppedAt, t.Key()) {
			p.noteBroken(i)
		}
		if i >= start {
			p.state.Batch = append(p.state.Batch, state)
		} else {
			p.state.Retire(state)
		}
	}
	return nil
}

// fitSpec reports whether these could be the targets that the spec gave.
func (p *planner) fitSpec(targets []record.FixedTarget) bool {
	if Check(p.rollout) != nil || len(targets) > opslogv1.MaxTargets {
		return false
	}
	if requests := p.rollout.Spec.Requests; len(requests) > 0 {
		return slices.EqualFunc(targets, requests, func(t record.FixedTarget, r opslogv1.Request) bool {
			return t.Key == view.Requested(p.rollout, r)
		})
	}
	scope := p.rollout.Scope()
	for i, t := range targets {
		if inOrder := i == 0 || byKey(targets[i-1], t) < 0; !inOrder || t.Namespace == "" || !view.InScope(scope, t.Namespace) {
			return false
		}
	}
	return true
}

// removesItself reports whether a target's op has a TTL, so that its absence proves nothing.
func (p *planner) removesItself(index int) bool {
	spec := p.request(index).Spec
	return spec.TTLSecondsAfterSucceed > 0 || spec.TTLSecondsAfterUnsuccessfulCompletion > 0
}
