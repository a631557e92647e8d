package simulation

import (
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
)

// timing is what people have truly asked of the start and the end of one op.
type timing struct {
	// notBefore is its time, given at scheduled. That is zero if the op came with it.
	notBefore, scheduled time.Time
	aborted              time.Time
	// leftHeld says that it was aborted while it was paused and alone on its component. The rest is how much had happened by then.
	leftHeld           bool
	opsThen, editsThen int
}

// timings are the moves that end an op early, or start one late. KubeBlocks' ops controller heeds none of them.
var timings = []*move{
	onOp("abort", 4, func(r *run, _ dice, o *op) { r.abort(o) }),
	onOp("pause-and-abort", 2, func(r *run, _ dice, o *op) {
		// A pause that comes after the op's end holds nothing.
		if !o.aborted.IsZero() || o.claimed.Status.Phase.Final() {
			return
		}
		others := slices.ContainsFunc(r.ops, func(other *op) bool {
			return other != o && other.component == o.component && !other.shown.Final()
		})
		rolls := slices.Contains([]opsv1.OpsType{opsv1.TypeRestart, opsv1.TypeUpgrade, opsv1.TypeVerticalScaling}, o.kind)
		o.leftHeld, o.opsThen, o.editsThen = rolls && !others && o.edits > 0, len(r.ops), r.specEdits()
		r.annotate(user, o.ref(), apis.AnnotationPaused, "true")
		r.abort(o)
	}),
	intervention("schedule", 4, func(r *run, d dice) string {
		r.nextNotBefore = r.later(d)
		return d.move(requests).play(r, d)
	}),
	onOp("reschedule", 2, func(r *run, d dice, o *op) {
		if o.shown == "" || o.shown == opsv1.OpsPending {
			o.notBefore, o.scheduled = r.later(d), r.now()
			r.annotate(user, o.ref(), apis.AnnotationNotBefore, o.notBefore.Format(time.RFC3339))
		}
	}),
}

// timingCues draws from dice of its own, for one script in four.
func timingCues(mode record.Mode, seed uint64, starts []time.Duration) []cue {
	if mode == record.ModeObserve {
		return nil
	}
	d := newDice(seed, 19)
	return d.cues(timings, pick(d, 0, 0, 0, 0, 0, 0, 1, 2), starts)
}

func (r *run) later(d dice) time.Time {
	return r.now().Add(5*time.Second + d.span(5*time.Minute)).Truncate(time.Second)
}

func (r *run) abort(o *op) {
	if r.annotate(user, o.ref(), apis.AnnotationAbort, "enough"); o.aborted.IsZero() {
		o.aborted = r.now()
	}
}

// schedule gives a new op the time that a move has drawn for it, if one has.
func (r *run) schedule(o *op, metadata fields) {
	if o.notBefore, r.nextNotBefore = r.nextNotBefore, (time.Time{}); o.notBefore.IsZero() {
		return
	}
	if metadata["annotations"] == nil {
		metadata["annotations"] = fields{}
	}
	metadata["annotations"].(fields)[apis.AnnotationNotBefore] = o.notBefore.Format(time.RFC3339)
}

func (r *run) specEdits() int { return len(r.specs) + r.definitionEdits }

// early reports whether the engine knew, when it last decided, that an op's time had not come.
func (r *run) early(o *op) bool {
	return r.decided.Before(o.notBefore) && (o.scheduled.IsZero() || r.known(o.scheduled))
}

// checkStart judges a state before it becomes the op's claim.
func (r *run) checkStart(o *op, state record.OpState) {
	if starts := o.claimed.Started.IsZero() && !state.Started.IsZero(); starts && r.early(o) {
		r.fail(checkSafety, "%s starts %s before its time", o.name, o.notBefore.Sub(r.decided))
	}
}

// checkTimings applies after each decision.
func (r *run) checkTimings() {
	for _, o := range r.ops {
		if r.known(o.aborted) && o.claimed.UID != "" && !o.claimed.Status.Phase.Final() {
			r.fail(checkEnds, "%s was aborted, and goes on", o.name)
		}
		if ahead := r.queuedBehind(o); ahead != nil && ahead.claimed.Started.IsZero() && r.early(ahead) {
			r.fail(checkEnds, "%s is queued behind %s, whose time has not come", o.name, ahead.name)
		}
	}
}

// checkQueueFreed applies whenever the engine rests.
func (r *run) checkQueueFreed() {
	for _, o := range r.ops {
		if ahead := r.queuedBehind(o); ahead != nil && ahead.endedByAbort() && r.resting() {
			r.fail(checkEnds, "%s is still queued behind %s, which was aborted", o.name, ahead.name)
		}
	}
}

func (r *run) queuedBehind(o *op) *op {
	for _, w := range o.claimed.Waits {
		if i := slices.IndexFunc(r.ops, func(ahead *op) bool { return w.Object == ahead.ref().String() }); i >= 0 && wait.OpAhead.Is(w) {
			return r.ops[i]
		}
	}
	return nil
}

func (o *op) endedByAbort() bool {
	return !o.aborted.IsZero() && o.claimed.Status.Phase == opsv1.OpsAborted
}

// checkAfterAbort judges a step that is about to reach the World.
func (r *run) checkAfterAbort(step record.Step) {
	target := r.world.Get(step.Target)
	takesDown := target != nil && target.Pod != nil && target.UID == step.UID && !target.Terminating() &&
		(step.Verb == record.VerbDelete || step.Verb == record.VerbResize)
	for _, o := range r.ops {
		if !o.endedByAbort() {
			continue
		}
		if step.Op == o.uid && step.Target.Kind != record.KindOpsRequest {
			r.fail(checkSafety, "%s was aborted, and takes the step %s %s", o.name, step.Verb, step.Target)
		}
		stillHeld := o.leftHeld && len(r.ops) == o.opsThen && r.specEdits() == o.editsThen
		if stillHeld && takesDown && componentOf(target) == o.component && r.staysAndServes(target) {
			r.fail(checkSafety, "%s was paused and aborted, and its roll goes on with %s", o.name, target.Name)
		}
	}
}
