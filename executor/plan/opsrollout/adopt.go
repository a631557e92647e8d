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
	neverRun := p.state.Epoch == 0
	// Nobody is known to have watched the Clusters, or the author's rights, before this epoch.
	p.state.Epoch, p.state.Steady, p.state.Allowed = p.v.Basis.Epoch, time.Time{}, time.Time{}
	if p.rollout != nil && len(p.rollout.Status.Targets) != p.state.Total {
		p.state.Shown = record.StatusPrint{}
	}
	if !p.adopt(neverRun) {
		return true
	}
	// The next view has the Clusters and the ops of the batch.
	p.starting()
	return false
}

// adopt takes over the progress that the status shows and the log lacks, and reports whether there was any.
//
// Whoever may write the status can forge it. That gains no right: the targets must be in the spec's namespaces,
// the selector is asked again at each one's turn, and every op needs its review. Nor does it get past a canary or
// release a site: where something may follow, the status only says which ops to look for.
func (p *planner) adopt(neverRun bool) bool {
	if p.rollout == nil || p.state.Phase.Final() {
		return false
	}
	status, observes := &p.rollout.Status, p.d.Mode() == record.ModeObserve
	ended := status.Phase.Final() && (status.Phase != opslogv1.RolloutSucceed || neverRun && !p.rollout.Spec.SiteFollows())
	if observes && !neverRun && !ended {
		return false
	}
	// All that the log holds so far, an observer has taken from the status.
	hearsay := neverRun && !observes && p.state.Next > 0
	if hearsay {
		p.state.Next, p.state.Batch, p.state.Exceptions = 0, nil, nil
	}
	if !hearsay && !p.statusAhead() {
		return false
	}
	p.state.Shown = record.StatusPrint{}
	if err := p.adoptTargets(ended || observes); err != nil {
		p.end(opslogv1.RolloutFailed, "Its status shows progress that the log lacks, but "+err.Error()+".")
		return true
	}
	if status.StartTimestamp != nil {
		p.state.Started = cmp.Or(p.state.Started, status.StartTimestamp.UTC())
	}
	if ended {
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

func (p *planner) adoptTargets(believed bool) error {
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

	if !p.state.Fixed {
		p.setTargets(targets)
		p.state.Adopted = true
	}
	next := len(shown)
	for next > 0 && shown[next-1].Phase == opslogv1.TargetPending {
		next--
	}
	if believed {
		p.believe(shown[:next])
	} else {
		p.doubt(shown[:next])
	}
	return nil
}

// doubt adds to the batch the targets that the status says have had their turn. How each has ended is left to the log or to its op,
// and whether it is skipped is decided again.
func (p *planner) doubt(shown []opslogv1.Target) {
	s := &p.state
	for ; s.Next < len(shown); s.Next++ {
		s.Batch = append(s.Batch, record.TargetState{Index: s.Next, Phase: opslogv1.TargetPending})
	}
	for i := s.BatchStart(); i < len(shown); i++ {
		ours, t := &s.Batch[i-s.BatchStart()], shown[i]
		if ours.Phase.Final() || ours.OpUID != "" || t.Phase == opslogv1.TargetPending || t.Phase == opslogv1.TargetSkipped {
			continue
		}
		ours.Phase = opslogv1.TargetRunning
		ours.InDoubt = ours.InDoubt || t.Phase.Final() || t.OpUID != "" || p.removesItself(i)
		if t.Phase == opslogv1.TargetSucceed && slices.Contains(p.rollout.Status.StoppedAt, t.Key()) {
			p.noteBroken(i)
		}
	}
}

// believe takes the targets that have had their turn as the status shows them. No op and no release may follow from that.
func (p *planner) believe(shown []opslogv1.Target) {
	// The batch runs up to the last of them. It begins with the first that is unfinished, if that is earlier.
	spec, next := &p.rollout.Spec, len(shown)
	start := next
	for i, t := range slices.Backward(shown) {
		if !t.Phase.Final() || spec.BatchOf(i) == spec.BatchOf(next-1) {
			start = i
		}
	}
	p.state.Next, p.state.Batch, p.state.Exceptions = next, nil, nil
	for i, t := range shown {
		state := record.TargetState{Index: i, Phase: t.Phase, OpUID: t.OpUID, Message: clip(t.Message)}
		state.InDoubt = t.Phase == opslogv1.TargetRunning && (t.OpUID != "" || p.removesItself(i))
		if i >= start {
			p.state.Batch = append(p.state.Batch, state)
		} else {
			p.state.Retire(state)
		}
	}
}

// fitSpec reports whether these could be the targets that the spec gave.
func (p *planner) fitSpec(targets []record.FixedTarget) bool {
	if p.check() != nil || len(targets) > opslogv1.MaxTargets {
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
