package ops

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
)

// notePatched holds when an action's patch was known to be applied. The object itself says so too, which makes the step safe to repeat.
var notePatched = timeNote("patched")

// noteUnpatched marks an action whose patch the executor found it could not apply.
var noteUnpatched = flagNote("unpatched")

func modifiedKind(r opsv1.ResourceRef) record.Kind {
	return record.KindFor(schema.GroupKind{Group: r.APIGroup, Kind: r.Kind})
}

// followPatch applies a resourceModifier's patch, and then probes the object.
func (a *actionRun) followPatch() {
	modifier, note := a.action.ResourceModifier, notePatched.of(a.key())
	ref := a.d.Ref(modifiedKind(modifier.Resource), modifier.Resource.Name)
	if !note.isSet(a.op) {
		changes := names(modifier.JSONPatches, func(p opsv1.JSONPatch) string { return p.Op + " " + p.Path })
		why := fmt.Sprintf("run action %s of component %s: %.300s", a.action.Name, a.component.Name, strings.Join(changes, ", "))
		step := a.step(record.VerbModify, ref, record.CustomStep{Component: a.component.Name, Action: a.action.Name}, why)
		if problem, _, invalid := a.verdict(step, record.FailureInvalid); invalid || a.misfit != "" {
			if invalid {
				noteUnpatched.of(a.key()).set(a.op, true)
			}
			a.finish(opsv1.ProgressFailed, cmp.Or(problem, a.misfit)+".")
			return
		}
		if !a.d.Succeeded(step) {
			if a.mayStart() {
				a.try(step)
			}
			return
		}
		note.set(a.op, a.d.Now)
	}
	a.probe(ref, note.get(a.op))
}

func (a *actionRun) probe(ref record.Ref, patched time.Time) {
	probe := a.action.ResourceModifier.CompletionProbe
	seconds := func(given, usual int32) time.Duration { return time.Duration(cmp.Or(given, usual)) * time.Second }
	first, timeout := patched.Add(seconds(probe.InitialDelaySeconds, 5)), seconds(probe.TimeoutSeconds, 60)
	check := record.CustomStep{Check: record.CheckCompletion, Component: a.component.Name, Action: a.action.Name}
	step := a.step(record.VerbCheck, a.object.Ref, check, fmt.Sprintf("probe %s for action %s", ref, a.action.Name))
	problem, _, failed := a.verdict(step, record.FailureInvalid)
	message, at, unmet := a.verdict(step, record.FailureUnmet)
	switch {
	case a.d.Succeeded(step):
		a.finish(opsv1.ProgressSucceed, "Done.")
		return
	case failed:
		a.finish(opsv1.ProgressFailed, problem+". Its patch stays in force.")
		return
	case unmet && !at.Before(first.Add(timeout)):
		a.finish(opsv1.ProgressFailed, fmt.Sprintf("%s was patched, and after %s %s. Its patch stays in force.", ref, timeout, message))
		return
	case unmet:
		a.poll(step, at.Add(seconds(probe.PeriodSeconds, 5)))
	case a.d.Reached(first):
		a.try(step)
	}
	facts := wait.Facts{"action": a.action.Name, "message": message, "seconds": fmt.Sprint(int64(timeout.Seconds()))}
	a.wait(wait.PatchNotEffective.OnName(ref, patched, facts, a.object.Seq))
}
