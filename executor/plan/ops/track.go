package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// track judges a running op by its targets: it ends, or it says what it waits for.
func (o *op) track() {
	// The op's status can be seen before the edit that it speaks of.
	if o.l.Object.Generation < o.state.Status.ClusterGeneration {
		o.silent(o.l.Object, "the op's edit of it has not been seen yet")
		return
	}
	if o.steersPods() && !o.state.Observed {
		o.wait(o.halts()...)
	}
	steps := len(o.d.Steps)
	holds := o.specHolds()
	targets := o.opType.expect(o)
	if o.finished() {
		return
	}
	done := holds && o.awaitTargets(targets)
	if o.state.Observed {
		o.explainSilence(targets, done)
		return
	}
	o.showProgress(targets)
	served := len(o.d.Steps) > steps || o.d.Edited || slices.ContainsFunc(o.d.Steps, func(s record.Step) bool { return s.Op != "" })
	switch {
	case done && !o.d.Edited:
		o.succeed(targets)
	case !holds && o.object.Terminating():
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
		if !o.settled(c) {
			done, lagging = false, append(lagging, c.InstanceSets...)
		}
	}
	for i, its := range lagging {
		switch {
		case o.p.workload == nil:
			o.wait(diagnose.Managed(o.d, o.l, its, o.state.Started, o.advanced())...)
		case i == 0 || lagging[i-1].Component != its.Component:
			o.wait(o.p.workload.Waits(its.Component)...)
		}
	}
	return done
}

// settled reports whether a group as a whole is done with the op, beyond its targets.
func (o *op) settled(c *layout.Component) bool {
	switch {
	case o.p.workload != nil && (o.opType.needsPods || o.opType.awaitsPhase) && !c.Spec.Stop && slices.ContainsFunc(c.InstanceSets, o.p.workload.LosingRole):
		return false
	case !o.opType.awaitsPhase:
		return true
	case o.p.workload != nil && c.Spec.Stop:
		return c.Phase == appsv1.ComponentStopped
	case o.p.workload != nil:
		return !slices.ContainsFunc(c.InstanceSets, o.p.workload.Leaderless)
	}
	return o.l.Cluster.Status.ObservedGeneration >= o.state.Status.ClusterGeneration && (c.Phase == appsv1.ComponentRunning || c.Phase == appsv1.ComponentStopped)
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
		detail := "pods are not among the evidence, so it does not show the cause"
		if awaited := o.awaited(); len(awaited) > 0 {
			detail += "; the op's status awaits " + strings.Join(awaited, ", ")
		}
		o.silent(o.object, detail)
		return
	}
	if done {
		o.silent(o.object, "its result is seen, and its controller has not ended it")
		return
	}
	if o.p.workload == nil && o.blocked(targets) {
		return
	}
	for _, t := range targets {
		if t.status != opsv1.ProgressSucceed {
			subject := o.l.Object
			if t.of != nil {
				subject = cmp.Or(o.d.View.Get(record.KindInstanceSet, t.of.Workload), subject)
			}
			due := t.object
			if others := len(slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return t.status == opsv1.ProgressSucceed })) - 1; others > 0 {
				due += fmt.Sprintf(" and %d more", others)
			}
			o.silent(subject, fmt.Sprintf("work is due on %s, and none is being done; the evidence does not show why", due))
			return
		}
	}
	o.silent(o.l.Object, "the pods are done, and its status does not say so yet")
}

func (o *op) silent(subject *record.Object, detail string) {
	o.wait(diagnose.About(subject, record.ReasonControllerSilent, o.advanced(), detail, o.silenceNext()))
}

func (o *op) succeed(targets []target) {
	if o.cancelling() {
		o.end(opsv1.OpsCancelled, "Cancelled", "CancelSucceed", "The op was cancelled and rolled back.")
		return
	}
	message := fmt.Sprintf("The result was seen on %d of %d objects.", len(targets), len(targets))
	settled := len(o.surplus(o.deleted)) > 0 || o.opType.movesMembers && len(targets) > 0
	if edit, made := o.state.Notes[noteEdit]; made && edit == "" && !settled {
		message = "The op changed nothing: the Cluster's spec already was as it asks. " + message
	}
	o.end(opsv1.OpsSucceed, "Succeed", "OpsRequestProcessedSuccessfully", message)
}
