package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// track judges a running op by its targets: it ends, or it says what it waits for.
func (o *op) track() {
	if o.opType.runsTasks() {
		o.opType.tasks.run(o)
		return
	}
	// The op's status can be seen before the edit that it speaks of.
	if o.l.Object.Generation < o.state.Status.ClusterGeneration {
		o.silent(o.l.Object, wait.EditNotSeen, nil)
		return
	}
	if o.steered() && !o.observed() {
		o.wait(o.halts()...)
	}
	steps := len(o.d.Steps)
	yields := o.specYieldsResult()
	targets := o.opType.expect(o)
	if o.finished() {
		return
	}
	done := yields && o.awaitTargets(targets)
	if o.observed() {
		o.explainSilence(targets, done)
		return
	}
	o.showProgress(targets)
	done = done && !o.d.Edited && o.confirmAbsent(targets)
	served := len(o.d.Steps) > steps || o.d.Edited || slices.ContainsFunc(o.d.Steps, func(s record.Step) bool { return s.Op != "" })
	switch {
	case done:
		o.succeed(targets)
	case !yields && o.object.Terminating():
		// A running op outlives its deletion, but this one would hold its finalizer and the queue for ever.
		o.abort("The OpsRequest was deleted while the spec could not yield its result.")
	case o.abandoned(), o.timedOut():
	case !served:
		o.explainSilence(targets, false)
	}
}

// awaitTargets collects the waits of what is not done, and reports whether all is.
func (o *op) awaitTargets(targets []target) bool {
	done := true
	var lagging []*layout.InstanceSet
	for _, t := range targets {
		if t.status == opsv1.ProgressSucceed {
			continue
		}
		done = false
		o.wait(t.waits...)
		if t.of != nil && !slices.Contains(lagging, t.of) {
			lagging = append(lagging, t.of)
		}
	}
	for _, c := range o.components() {
		if !o.mode.settled(o, c) {
			done, lagging = false, append(lagging, c.InstanceSets...)
		}
	}
	o.wait(o.mode.podWaits(o, lagging)...)
	return done
}

// confirmAbsent reads live what the targets take to be gone, since its creation may not have been seen yet.
func (o *op) confirmAbsent(targets []target) bool {
	var reads []record.Step
	for _, t := range targets {
		if t.absent != nil {
			reads = append(reads, record.Step{Verb: record.VerbRead, Target: *t.absent, Op: o.state.UID, Why: "confirm that it is gone"})
		}
	}
	confirmed, waits := o.d.Confirm(reads)
	o.wait(waits...)
	return confirmed
}

// advanced returns when the op last made progress.
func (o *op) advanced() time.Time {
	last := cmp.Or(o.state.Started, o.object.Created)
	for _, c := range o.state.Status.Components {
		for _, detail := range c.ProgressDetails {
			for _, t := range []*metav1.Time{detail.StartTime, detail.EndTime} {
				if t != nil && t.After(last) {
					last = t.UTC()
				}
			}
		}
	}
	return last
}

// explainSilence gives an op that has no other wait the one that says that nobody is doing its work.
func (o *op) explainSilence(targets []target, done bool) {
	if len(o.waits) > 0 {
		return
	}
	if !o.d.View.Knows(record.KindPod) {
		o.lacksEvidence(o.object, wait.PodsUnknown)
		return
	}
	if done {
		o.silent(o.object, wait.OpNotEnded, nil)
		return
	}
	if o.wait(o.mode.idleWaits(o, targets)...); len(o.waits) > 0 {
		return
	}
	due := slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return t.status == opsv1.ProgressSucceed })
	if len(due) == 0 {
		o.silent(o.l.Object, wait.StatusLags, nil)
		return
	}
	subject, facts := o.l.Object, wait.Facts{"first": due[0].object}
	if due[0].of != nil {
		subject = cmp.Or(o.d.View.Get(record.KindInstanceSet, due[0].of.Workload), subject)
	}
	if len(due) > 1 {
		facts["more"] = fmt.Sprint(len(due) - 1)
	}
	o.silent(subject, wait.NoWorkDone, facts)
}

// silent waits for a controller's next move, which has been due since the op last advanced.
func (o *op) silent(subject *record.Object, cause wait.Cause, facts wait.Facts) {
	o.wait(o.silence(subject, cause, o.advanced(), facts))
}

func (o *op) silence(subject *record.Object, cause wait.Cause, since time.Time, facts wait.Facts) record.Wait {
	w := cause.On(subject, since, facts)
	// One controller that is down silences every op, and is told once.
	if w.Facts[wait.FactRoot] = "Controller/kubeblocks"; o.mode.traits().steersPods {
		w.Facts["controller"], w.Facts[wait.FactRoot] = view.Engine, "Controller/"+view.Engine
	}
	return w
}

func (o *op) succeed(targets []target) {
	if o.cancelling() {
		o.end(opsv1.OpsCancelled, "Cancelled", "CancelSucceed", "The op was cancelled and rolled back.")
		return
	}
	message := fmt.Sprintf("The result was seen on %d of %d objects.", len(targets), len(targets))
	movedMembers := o.opType.movesMembers && len(targets) > 0
	settled := movedMembers || len(o.surplus(o.deleted)) > 0
	if noteEdit.isSet(o) && noteEdit.get(o) == "" && !settled {
		message = "The op changed nothing: " + cmp.Or(o.opType.changes, "the Cluster's spec") + " already was as it asks. " + message
	}
	if o.opType.caveats != nil {
		message = strings.Join(append([]string{message}, o.opType.caveats(o)...), " ")
	}
	o.end(opsv1.OpsSucceed, "Succeed", "OpsRequestProcessedSuccessfully", message)
}
