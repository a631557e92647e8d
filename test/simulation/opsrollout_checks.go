package simulation

import (
	"slices"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

const (
	checkOneOp  check = "one op a Cluster"
	checkBatch  check = "batches"
	checkStop   check = "nothing after a stop"
	checkRights check = "the author's rights"
)

// reviewLag is how long after the loss of a right an op may still be made.
const reviewLag = 10 * time.Second

// madeOp is an op that the OpsRollout has made, and what the engine claims of it.
type madeOp struct {
	uid   string
	phase opsv1.OpsPhase
	// ended is when it was first said to have, and inLog says that the present log holds its phase.
	ended time.Time
	inLog bool
}

func (o *madeOp) claim(phase opsv1.OpsPhase, at time.Time) {
	if o.phase, o.inLog = phase, true; phase.Final() && o.ended.IsZero() {
		o.ended = at
	}
}

func (o *madeOp) failed() bool { return o.phase.Final() && o.phase != opsv1.OpsSucceed }

// checkMayMake judges the creation of an op that is about to reach the World by what people have asked.
func (r *rolloutRun) checkMayMake(step record.Step) {
	if since := r.deniedSince[step.Target.Namespace]; !since.IsZero() && r.now().Sub(since) > reviewLag {
		r.fail(checkRights, "an op is made in %s, where its author has had no right for %s", step.Target.Namespace, r.now().Sub(since))
	}
	// The engine cannot answer for news that has not reached it.
	if slices.ContainsFunc(r.late, func(i interval) bool { return !i.to.Before(r.now()) }) {
		return
	}
	switch rollout := r.rollout(); {
	case rollout == nil, record.AbortReason(rollout.Annotations) != "":
		r.fail(checkStop, "%s is made after the OpsRollout was ended", step.Target)
	case record.Paused(rollout.Annotations):
		r.fail(checkStop, "%s is made during a pause", step.Target)
	case !r.released && rollout.Annotations[opslogv1.AnnotationReleased] == "":
		r.fail(checkStop, "%s is made before the site is released", step.Target)
	}
}

// checkMade judges an op that has come to exist.
func (r *rolloutRun) checkMade(e model.Entry) {
	cluster := e.Key()
	switch {
	case r.made[cluster] != nil:
		r.fail(checkOneOp, "%s gets a second op", cluster)
	case cluster.Name == unselected:
		r.fail(checkOneOp, "%s gets an op, and is not selected", cluster)
	case e.Stamps[record.StampSubmitted] != author:
		r.fail(checkRights, "the op of %s is not sealed as its author's", cluster)
	}
	if rollout := r.rollout(); rollout != nil {
		r.checkBatch(rollout, cluster)
		r.checkFailures(rollout, cluster)
	}
	r.made[cluster] = &madeOp{uid: e.UID}
	r.counts["ops made"]++
}

func keyOf(t opslogv1.Target) record.Key {
	return record.Key{Namespace: t.Namespace, Name: t.ClusterName}
}

// tried returns the targets that have had their turn, in order. One that was left in doubt by a lost log has too.
func (r *rolloutRun) tried(rollout *opslogv1.OpsRollout) []opslogv1.Target {
	return slices.DeleteFunc(slices.Clone(rollout.Status.Targets), func(t opslogv1.Target) bool {
		return r.made[keyOf(t)] == nil && t.Phase != opslogv1.TargetFailed
	})
}

func (r *rolloutRun) checkBatch(rollout *opslogv1.OpsRollout, next record.Key) {
	targets, tried := rollout.Status.Targets, r.tried(rollout)
	i := slices.IndexFunc(targets, func(t opslogv1.Target) bool { return keyOf(t) == next })
	if i < 0 || targets[i].Phase != opslogv1.TargetRunning {
		r.fail(checkOneOp, "%s gets an op that the status does not claim, and that a lost log would forget", next)
		return
	}
	limit := r.batch
	if len(tried) < r.canary {
		limit = r.canary
	}
	// A Cluster that takes a skipped canary's place keeps the number of its own batch.
	numbered := !slices.ContainsFunc(targets, func(t opslogv1.Target) bool { return t.Phase == opslogv1.TargetSkipped })
	running := 1
	for n, t := range tried {
		op := r.made[keyOf(t)]
		earlier := numbered && t.Batch < targets[i].Batch || n < r.canary && len(tried) >= r.canary
		switch {
		case op == nil, t.Phase == opslogv1.TargetFailed && !op.inLog:
		case op.ended.IsZero() && earlier:
			r.fail(checkBatch, "%s gets its op before that of %s, of an earlier batch, has ended", next, t.Key())
		case op.ended.IsZero():
			running++
		case earlier && t.Phase == opslogv1.TargetSucceed && r.now().Sub(op.ended) < r.soak:
			r.fail(checkBatch, "%s gets its op when %s has soaked for only %s", next, t.Key(), r.now().Sub(op.ended))
		}
	}
	if running > limit {
		r.fail(checkBatch, "%d ops run at once, and %d may", running, limit)
	}
}

func (r *rolloutRun) checkFailures(rollout *opslogv1.OpsRollout, next record.Key) {
	passed, failures, unseen := opslogv1.ResumedPast(rollout.Annotations), 0, 0
	for n, t := range r.tried(rollout) {
		op := r.made[keyOf(t)]
		if failed := t.Phase == opslogv1.TargetFailed || op != nil && op.inLog && op.failed(); !failed {
			continue
		}
		switch looked := slices.Contains(passed, t.Key()); {
		case n < r.canary && !looked:
			r.fail(checkStop, "%s gets an op after the canary %s failed", next, t.Key())
		case n >= r.canary:
			if failures++; !looked {
				unseen++
			}
		}
	}
	if unseen > r.tolerated {
		r.fail(checkStop, "%s gets an op after %d failures, of which nobody has looked at %d", next, failures, unseen)
	}
}

// checkOutcome applies once the engine is quiet: the OpsRollout has ended, and its status is true.
func (r *rolloutRun) checkOutcome() {
	rollout := r.rollout()
	if rollout == nil {
		r.counts["ended/deleted"]++
		return
	}
	status := rollout.Status
	if r.counts["ended/"+string(status.Phase)]++; !status.Phase.Final() {
		r.fail(checkEnds, "the engine is quiet, and the OpsRollout is %s: %v", status.Phase, status.Conditions)
	}
	for _, t := range status.Targets {
		r.counts["target/"+string(t.Phase)]++
		op, exists := r.made[keyOf(t)], r.world.Get(record.Ref{Kind: record.KindCluster, Namespace: t.Namespace, Name: t.ClusterName}) != nil
		var told bool
		switch t.Phase {
		case opslogv1.TargetSucceed:
			told = op != nil && op.phase == opsv1.OpsSucceed
		case opslogv1.TargetFailed:
			told = op != nil && op.failed() || r.counts["fault/lost-log"] > 0
		case opslogv1.TargetSkipped:
			told = op == nil && (!exists || slices.Contains(opslogv1.ResumedPast(rollout.Annotations), t.Key()))
		case opslogv1.TargetPending:
			told = op == nil && status.Phase == opslogv1.RolloutAborted
		}
		if !told {
			r.fail(checkOneOp, "%s is %s in the status of an OpsRollout that is %s, and its op is %+v", t.Key(), t.Phase, status.Phase, op)
		}
	}
	for i := range r.clusters {
		listed := slices.ContainsFunc(status.Targets, func(t opslogv1.Target) bool { return t.ClusterName == target(i).Name })
		if !listed && status.Phase == opslogv1.RolloutSucceed && r.world.Get(target(i)) != nil {
			r.fail(checkOneOp, "the OpsRollout has succeeded, and has left out %s", target(i))
		}
	}
}
