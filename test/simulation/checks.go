package simulation

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store/view"
	"github.com/opslog/opslog/test/model"
)

// silence is how long an op's status may show no wait while the engine takes no step. It outlasts every back-off.
const silence = 90 * time.Second

// checkStep judges a step that is about to reach the World.
func (r *run) checkStep(step record.Step) {
	target := r.world.Get(step.Target)
	switch {
	case target == nil || target.UID != step.UID || target.Terminating():
	case step.Action != nil:
		r.checkAction(step.Action)
	case target.Pod != nil && (step.Verb == record.VerbDelete || step.Verb == record.VerbResize):
		r.checkTakeDown(target)
	case target.Claim != nil && step.Verb == record.VerbDelete:
		if text := objection(r.recent(), func(s spec) string { return r.keepsClaim(s, target) }); text != "" {
			r.fail(checkSafety, "claim %s is deleted, and %s", target.Name, text)
		}
	}
}

func (r *run) checkAction(action *record.Action) {
	if r.done[action.Subject] == action.Name {
		r.fail(checkOnce, "%s runs again for %s, and its success is in the log", action.Name, action.Subject)
	}
	delete(r.done, action.Subject)
	s := r.shards[action.Subject]
	if !drains(action) || s == nil || !s.holdsData {
		return
	}
	if holding := r.holding(s.sharding); holding == 1 || !r.shardsEver(func(from, to int32) bool { return to < from }) {
		r.fail(checkSafety, "shard %s is drained unasked, or as the last of %d that hold data", action.Subject, holding)
	}
}

func (r *run) checkTakeDown(pod *record.Object) {
	m, workload := r.members[pod.Name], workloadOf(pod)
	stays := objection(r.recent(), func(s spec) string {
		comp := s.component(componentOf(pod))
		if s.DeletionTimestamp != nil || comp.Stop || !comp.wants(workload, pod.Name) || r.shardMayGo(workload) {
			return ""
		}
		return "stays"
	})
	if stays == "" {
		return
	}
	if !r.serving(pod.Name) {
		r.checkQuorum(pod)
		return
	}
	r.checkBadChange(pod)
	if m.spec == len(r.specs) {
		if m.lateRolls++; m.lateRolls > r.definitionEdits {
			r.fail(checkOnce, "%s is updated again, and was made from the current spec", pod.Name)
		}
	}
	if text := objection(r.recent(), func(s spec) string { return r.overBudget(s.component(componentOf(pod)), workload) }); text != "" {
		r.fail(checkSafety, "%s is taken down, and %s", pod.Name, text)
	}
	m.rolled = true
}

// overBudget says why a workload cannot spare one more member.
func (r *run) overBudget(comp component, workload string) string {
	instances := comp.instances(workload)
	var down []string
	for _, i := range instances {
		if r.down(i.Name) {
			down = append(down, i.Name)
		}
	}
	if allowed := r.budget(comp, len(instances)); len(down) >= allowed {
		return fmt.Sprintf("the update strategy allows %d down, with %v down already", allowed, down)
	}
	for _, other := range r.workloads(comp) {
		for _, i := range comp.instances(other) {
			if m := r.members[i.Name]; other != workload && m != nil && m.rolled && !r.shardMayGo(other) {
				return "shards are updated one at a time, with " + i.Name + " down already"
			}
		}
	}
	return ""
}

func (r *run) budget(comp component, pods int) int {
	allowed, strategy := 1, cmp.Or(comp.InstanceUpdateStrategy, &appsv1.InstanceUpdateStrategy{})
	if strategy.RollingUpdate != nil {
		allowed, _ = intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, pods, false)
	}
	switch {
	case strategy.Type == appsv1.StrategyOnDelete:
		return 0
	case r.shape.Strategy == appsv1.UpdateParallel:
		return max(1, allowed)
	case r.shape.Strategy == appsv1.UpdateBestEffortParallel:
		return max(1, min(allowed, (pods-1)/2))
	}
	return 1
}

// keepsClaim says why a claim must stay under a spec.
func (r *run) keepsClaim(s spec, claim *record.Object) string {
	switch workload, pod := workloadOf(claim), strings.TrimPrefix(claim.Name, "data-"); {
	case r.shape.Retain:
		return "the policy retains it"
	case s.DeletionTimestamp == nil && !r.shardMayGo(workload) && s.component(componentOf(claim)).wants(workload, pod):
		return "the spec still yields its pod"
	}
	return ""
}

// checkEntry judges what has happened to the Cluster's spec and to the ops.
func (r *run) checkEntry(e model.Entry) {
	for _, o := range r.ops {
		switch {
		case e.Ref == clusterRef && e.Step != nil && e.Step.Op == o.uid && e.Step.Verb == record.VerbEdit && e.Kind != model.Refused:
			r.checkEdit(o, e)
		case e.UID == o.uid && e.Kind == model.Patched:
			phase := record.As[opsv1.OpsRequest](e.Object).Status.Phase
			if o.shown.Final() && phase != o.shown {
				r.fail(checkOnce, "%s ended %s, and is now %s", o.name, o.shown, phase)
			}
			if phase == opsv1.OpsSucceed && o.claimed.Status.Phase != phase && !r.observing() {
				r.fail(checkOnce, "%s shows Succeed, and no decision says so", o.name)
			}
			o.shown, o.phases = phase, append(o.phases, phase)
		}
	}
}

func (r *run) checkEdit(o *op, e model.Entry) {
	if o.edits++; o.edits > 1 && !o.cancelled || o.edits > 2 || o.shown.Final() {
		r.fail(checkOnce, "%s edits the Cluster again: %s", o.name, e.Step.Why)
	}
	if last := len(r.specs) - 1; o.edits == 1 {
		o.spec, o.before, o.edited = last, r.specs[last], e.Time
		// A revert may make the very change that a scaling has begun to make.
		if e.Kind == model.SpecChanged || r.reverted && o.kind == opsv1.TypeHorizontalScaling {
			o.before = r.specs[last-1]
		}
	}
}

// checkClaimed holds a recorded Succeed against the World.
func (r *run) checkClaimed(o *op, state record.OpState) {
	if o.claimed = state; r.observing() {
		r.checkFollowed(o)
		return
	}
	if state.Status.Phase != opsv1.OpsSucceed || o.shown.Final() {
		return
	}
	specs := r.recent()
	if o.edits == 0 && o.kind != opsv1.TypeSwitchover {
		r.fail(checkOnce, "%s succeeds, and made no edit", o.name)
		return
	}
	sinceEdit := specs[max(0, len(specs)-len(r.specs)+o.spec):]
	if text := objection(sinceEdit, func(s spec) string { return o.unmet(o, s.component(o.component)) }); text != "" && !r.hadNoPods(o) {
		r.fail(checkOnce, "%s succeeds, and %s", o.name, text)
	}
}

// hadNoPods reports whether an op is about the pods of a sharding that has had shards: 0 since before its edit.
// As with replicas: 0, there is then nothing to see.
func (r *run) hadNoPods(o *op) bool {
	hasShards := func(s spec) bool {
		comp := s.component(o.component)
		return !comp.sharded || comp.shards > 0
	}
	return o.edits > 0 && o.kind != opsv1.TypeExpose && !hasShards(o.before) && !slices.ContainsFunc(r.specs[o.spec:], hasShards)
}

// checkWaits needs a wait in the log as soon as the engine rests, and in the op's status soon after.
func (r *run) checkWaits() {
	if !r.engine.Up() || r.cutOff > 0 {
		r.disturbed = r.now()
	}
	for _, o := range r.ops {
		request := r.request(o)
		if request == nil || o.shown.Final() {
			continue
		}
		shown := meta.FindStatusCondition(request.Status.Conditions, opsv1.ConditionWaiting)
		// In standalone mode the silent controller is the engine itself.
		if shown != nil && (shown.Reason != string(record.ReasonControllerSilent) || !r.standalone()) {
			o.explained = r.now()
		}
		last := slices.MaxFunc([]time.Time{o.explained, r.acted, r.managerActed, r.disturbed}, time.Time.Compare)
		if r.now().Sub(last) > silence {
			r.fail(checkWaits, "%s is %q, and has shown no step and no cause for %s", o.name, o.shown, r.now().Sub(last))
		}
		if state := o.claimed; state.UID != "" && !state.Status.Phase.Final() && len(state.Waits) == 0 && r.resting() {
			r.fail(checkWaits, "%s is %s with no step and no wait", o.name, state.Status.Phase)
		}
	}
}

// resting reports whether the engine has nothing to do until time passes, and is not backing off.
func (r *run) resting() bool {
	return !r.busy && r.engine.Idle() && r.now().Sub(r.acted) >= r.engine.Debounce && r.now().Sub(r.disturbed) > 31*time.Second
}

// checkEnd applies once the engine is quiet: every op has ended, and the World is as the spec says.
func (r *run) checkEnd() {
	for _, o := range r.ops {
		r.counts[fmt.Sprintf("op/%s/%s", o.kind, cmp.Or(o.claimed.Status.Phase, opsv1.OpsAborted))]++
		if r.observing() && r.request(o) != nil && !o.shown.Final() && len(o.claimed.Waits) > 0 {
			r.counts["stuck under KubeBlocks/"+string(o.claimed.Waits[0].Reason)]++
		}
		request := r.request(o)
		if request != nil && !r.observing() && (!o.shown.Final() || len(request.Finalizers) > 0) {
			r.fail(checkEnds, "%s is still %q, and waits for %v", o.name, o.shown, o.claimed.Waits)
		}
	}
	if r.mode == record.ModeOperate {
		r.checkReleased()
	}
	if !r.standalone() {
		return
	}
	c := r.cluster()
	if c == nil {
		if pods := r.world.List(record.KindPod); len(pods) > 0 && !r.orphaned {
			r.fail(checkEnds, "the Cluster is gone, and has left %s", pods[0].Name)
		}
		return
	}
	r.horizon = r.now()
	r.checkKept(spec{Cluster: c})
	r.checkProvisioned()
	for _, comp := range components(c) {
		text, wanted := "", 0
		if !comp.Stop {
			wanted, text = int(comp.Replicas)*max(1, comp.shards), r.everyPod(comp, func(_ string, i apis.Instance) string {
				return cmp.Or(r.notServing(i.Name), r.lacksCPU(i.Name, cpuOf(comp, i.Template)), r.lacksVersion(i.Name, comp.ServiceVersion))
			})
		}
		if text != "" {
			r.fail(checkEnds, "the engine is quiet, and %s", text)
		}
		if pods := len(r.pods(comp.name)); pods != wanted || c.DeletionTimestamp != nil {
			r.fail(checkEnds, "the engine is quiet, and %s has %d pods for %d, or is still to be deleted", comp.name, pods, wanted)
		}
	}
}

// checkReplay plans each decision again from the records that it names, with no store between.
func (r *run) checkReplay() {
	log := r.engine.Log
	get := func(seq uint64) (*record.Record, error) { return log[seq-1], nil }
	for _, recorded := range log {
		// A run that begins with a settled Cluster is handed its memory in a decision of no term.
		d := recorded.Decision
		if d == nil || recorded.Term == 0 || r.breach != nil {
			continue
		}
		v, err := view.Build(d.Cluster, d.Basis, get)
		if r.must(err); err != nil {
			return
		}
		// The plan is the last field of a decision, so most replays need only this comparison.
		replayed := r.plan(v, d.Now).Plan
		raw := encode(replayed)
		if len(raw) > 2 && bytes.Contains(recorded.Raw, slices.Concat([]byte(`"planner":`), encode(d.Planner), []byte(","), raw[1:])) {
			continue
		}
		diff, err := replay.Diff("recorded", d.Plan, "replayed", replayed)
		if r.must(err); diff != "" {
			r.fail(checkReplay, "decision %d replays otherwise:\n%s", recorded.Seq, diff)
		}
	}
}
