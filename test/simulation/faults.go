package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// faults lists what can go wrong. Each is counted when it bites, not when it is armed.
var faults = []*move{
	crash(model.BeforeRecord), crash(model.AfterRecord), crash(model.BeforeStep), crash(model.AfterStep),
	{"stale-observations", 3, showThePast},
	watchFault("late-observations", func(w *weather) *dice { return &w.delays }),
	watchFault("dropped-observations", func(w *weather) *dice { return &w.drops }),
	{"lost-reply", 8, func(r *run, d dice) string {
		verb := pick(d, "", record.VerbEdit, record.VerbDelete, record.VerbCreate, record.VerbAction)
		loss := loss{verb: verb, skip: pick(d, 0, 0, 1, 2), blind: d.oneIn(2)}
		r.losses = append(r.losses, loss)
		return fmt.Sprintf("%+v", loss)
	}},
	{"concurrent-write", 2, func(r *run, d dice) string {
		r.races += 1 + d.IntN(5)
		return fmt.Sprint(r.races, " edits")
	}},
	requestFault(model.WriteConflicts), requestFault(model.WriteRefused), requestFault(model.Unreachable),

	podFault(model.CrashLoop, 4), podFault(model.NoRole, 4), podFault(model.Unschedulable, 3), podFault(model.ImagePull, 1),
	podFault(model.NeverReady, 1), podFault(model.StuckTerminating, 1), podFault(model.ResizeDeferred, 1),
	podFault(model.ActionFails, 6), podFault(model.ActionHangs, 3),
	podEvent("eviction", func(r *run, pod record.Ref) { r.world.Evict(pod) }),
	podEvent("pod-succeeded", func(r *run, pod record.Ref) { r.world.End(pod, corev1.PodSucceeded) }),
	podFault(model.EndsFailed, 1), podFault(model.EndsSucceeded, 1),
	podEvent("pod-deleted", func(r *run, pod record.Ref) { r.must(r.world.Delete(user, pod)) }),
	podEvent("fail-over", func(r *run, pod record.Ref) { r.world.FailOver(pod) }),
	providerFault(model.ClaimPending), providerFault(model.ResizePending), providerFault(model.NoAddress),
}

// weather is what is armed between the engine and the World.
type weather struct {
	deaths []death
	losses []loss
	// delays and drops are rolled for each observation while they are set.
	delays, drops dice
	// races counts the edits that another writer will get ahead of.
	races int
	// cutOff counts the faults of requests that are in force.
	cutOff int
}

// death comes when the engine has passed a point skip more times.
type death struct {
	point    model.Point
	skip     int
	downtime time.Duration
}

// loss takes the reply to a step that has run. If it is blind, the read that follows fails too.
type loss struct {
	verb  record.Verb
	skip  int
	blind bool
}

func (r *run) bite(name string) { r.counts["fault/"+name]++ }

func crash(at model.Point) *move {
	return &move{"crash-" + string(at), 4, func(r *run, d dice) string {
		next := death{at, pick(d, d.IntN(4), d.IntN(30)), d.span(20 * time.Second)}
		r.deaths = append(r.deaths, next)
		return fmt.Sprintf("after %d more, for %s", next.skip, next.downtime)
	}}
}

func (r *run) crashes(at model.Point) bool {
	for i := range r.deaths {
		if d := &r.deaths[i]; d.point == at {
			if d.skip--; d.skip < 0 {
				r.bite("crash-" + string(at))
				r.tell("the engine dies %s", at)
				r.engine.Downtime, r.deaths = d.downtime, slices.Delete(r.deaths, i, i+1)
				return true
			}
		}
	}
	return false
}

// showThePast delivers versions that objects once had, as a cache that lags would.
func showThePast(r *run, d dice) string {
	past := r.world.Journal()
	if len(past) == 0 {
		return ""
	}
	count := 1 + d.IntN(8)
	for range count {
		if e := pick(d, past...); e.Kind != model.Refused && e.Kind != model.Warned {
			r.engine.Observe(e.Object)
			r.bite("stale-observations")
		}
	}
	return fmt.Sprint(count, " versions")
}

func watchFault(name string, slot func(*weather) *dice) *move {
	return &move{name, 5, func(r *run, d dice) string {
		span := time.Second + d.span(time.Minute)
		*slot(&r.weather) = d
		r.after(span, func() { *slot(&r.weather) = dice{} })
		return fmt.Sprint("for ", span)
	}}
}

func (r *run) watch(o *record.Object) (delay time.Duration, lost bool) {
	switch {
	case r.drops.Rand != nil && r.drops.oneIn(3):
		delay, lost = 30*time.Second, true // Until the next list.
		r.bite("dropped-observations")
	case r.delays.Rand != nil && r.delays.oneIn(2):
		delay = time.Millisecond + r.delays.span(20*time.Second)
		r.bite("late-observations")
	default:
		if n := len(r.late); n > 0 && r.late[n-1].to.After(r.now()) {
			r.bite("reordered-observations")
		}
		return 0, false
	}
	r.tell("  %s version %s is %s late", o.Ref, o.ResourceVersion, delay)
	r.late, r.disturbed = append(r.late, interval{r.now(), r.now().Add(delay)}), r.now()
	return delay, lost
}

// send takes a step through the weather.
func (r *run) send(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	if step.Verb == record.VerbEdit && r.races > 0 && r.cluster() != nil {
		r.races--
		r.bite("concurrent-write")
		r.must(r.world.Patch("another", clusterRef, encode(fields{"metadata": fields{"labels": fields{"touched": fmt.Sprint(r.read)}}})))
	}
	object, failure := r.world.Do(ctx, step)
	if i := slices.IndexFunc(r.losses, func(l loss) bool { return l.verb == "" || l.verb == step.Verb }); i >= 0 && failure == nil {
		if r.losses[i].skip--; r.losses[i].skip < 0 {
			if r.losses[i].blind || step.Verb == record.VerbRead {
				object = nil
			}
			failure = &record.Failure{Class: record.FailureUnreachable, Message: "the reply was lost"}
			r.losses, r.disturbed = slices.Delete(r.losses, i, i+1), r.now()
			r.bite("lost-reply")
			r.tell("the reply to %s %s is lost", step.Verb, step.Target)
		}
	}
	return object, failure
}

// lasting puts a fault in force for a while.
func (r *run) lasting(d dice, f model.Fault, ended func()) string {
	span := time.Second + d.span(pick(d, 20*time.Second, time.Minute, 3*time.Minute))
	bitten := false
	f.Bites = func() {
		if !bitten {
			bitten = true
			r.bite(string(f.Kind))
		}
	}
	r.world.SetFault(f)
	r.after(span, func() {
		r.world.ClearFaults(f.Kind, f.Name)
		r.tell("%s ends", f.Kind)
		ended()
	})
	return fmt.Sprintf("%s%s%s for %s", f.Name, f.Of, f.Verb, span)
}

func requestFault(kind model.FaultKind) *move {
	return &move{string(kind), 2, func(r *run, d dice) string {
		r.cutOff++
		of := pick(d, "", record.KindPod, record.KindPod, record.KindCluster, record.KindOpsRequest, record.KindClaim)
		return r.lasting(d, model.Fault{Kind: kind, Of: of}, func() { r.cutOff-- })
	}}
}

func podFault(kind model.FaultKind, weight int) *move {
	return &move{string(kind), weight, func(r *run, d dice) string {
		f := model.Fault{Kind: kind}
		if pod := pick(d, r.world.List(record.KindPod)...); pod != nil && !d.oneIn(4) {
			if f.Name = pod.Name; d.oneIn(4) {
				f.ExceptUID = pod.UID
			}
		}
		return r.lasting(d, f, func() {})
	}}
}

func podEvent(name string, happen func(*run, record.Ref)) *move {
	return &move{name, 2, func(r *run, d dice) string {
		pod := pick(d, r.world.List(record.KindPod)...)
		if pod == nil {
			return ""
		}
		before := len(r.world.Journal())
		if happen(r, pod.Ref); len(r.world.Journal()) > before {
			r.bite(name)
		}
		return pod.Name
	}}
}

func providerFault(kind model.FaultKind) *move {
	return &move{string(kind), 2, func(r *run, d dice) string { return r.lasting(d, model.Fault{Kind: kind}, func() {}) }}
}
