package simulation

import (
	"maps"
	"slices"
	"strings"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/test/model"
)

// The ways in which a shape has a postProvision and a preTerminate action.
const (
	hooksInOnePod   = "one"
	hooksInEveryPod = "all"
	// hooksMoveData has them in place of shardAdd and shardRemove.
	hooksMoveData = "data"
)

// hookActions returns the patch of the definition's actions.
func (s shape) hookActions() fields {
	provision := fields{"exec": fields{"command": []string{"provision"}}, "preCondition": appsv1.PreConditionRuntimeReady}
	terminate := fields{"exec": fields{"command": []string{"terminate"}}}
	switch s.Hooks {
	case "":
		return nil
	case hooksInEveryPod:
		provision["targetPodSelector"], provision["preCondition"] = appsv1.TargetAll, appsv1.PreConditionComponentReady
		terminate["targetPodSelector"] = appsv1.TargetAll
	}
	return fields{"postProvision": provision, "preTerminate": terminate}
}

func (s shape) applyHooks(w *model.World) error {
	patch := func(kind record.Kind, name string, actions fields) error {
		return w.Patch(user, model.Ref(kind, name), encode(fields{"spec": fields{"lifecycleActions": actions}}))
	}
	if s.Hooks == "" {
		return nil
	}
	if s.Hooks == hooksMoveData {
		if err := patch(record.KindShardingDefinition, "db-shards", fields{"shardAdd": nil, "shardRemove": nil}); err != nil {
			return err
		}
	}
	return patch(record.KindComponentDefinition, "db", s.hookActions())
}

func isHook(action *record.Action) bool {
	return action.Name == layout.ActionPostProvision || action.Name == layout.ActionPreTerminate
}

// drains reports whether the success of a call leaves a shard without data.
func drains(action *record.Action) bool {
	scalesIn := action.Components != nil && action.Components.ScalingIn
	return !action.Partial && (action.Name == layout.ActionShardRemove || scalesIn)
}

// fills reports whether it gives one data.
func (t *truth) fills(action *record.Action) bool {
	return action.Name == layout.ActionShardAdd || t.hooksMoveData && action.Name == layout.ActionPostProvision
}

// noteHook follows which workloads are set up. One that comes back after its preTerminate, or without a claim, is new.
func (r *run) noteHook(e model.Entry) {
	switch {
	case e.Kind == model.Action && e.Error == "" && isHook(e.Call) && !e.Call.Partial:
		r.provisioned[e.Call.Subject] = e.Call.Name == layout.ActionPostProvision
		r.counts["actions/"+e.Call.Name]++
	case e.Kind == model.Created && e.Pod != nil && r.done[workloadOf(e.Object)] == layout.ActionPreTerminate:
		delete(r.done, workloadOf(e.Object))
	case e.Kind == model.Deleted && e.Claim != nil && e.Step != nil && !slices.ContainsFunc(r.world.List(record.KindPod), sameWorkload(e.Object)):
		delete(r.done, workloadOf(e.Object))
	}
}

func sameWorkload(o *record.Object) func(*record.Object) bool {
	return func(other *record.Object) bool { return workloadOf(other) == workloadOf(o) }
}

// checkProvisioned needs, once the engine is quiet, a postProvision behind every pod of the database.
func (r *run) checkProvisioned() {
	for _, pod := range r.world.List(record.KindPod) {
		if r.shape.Hooks != "" && componentOf(pod) != "proxy" && !r.provisioned[workloadOf(pod)] {
			r.fail(checkEnds, "the engine is quiet, and %s has had no postProvision", workloadOf(pod))
		}
	}
}

// skipPreTerminate does what the wait advises if the action lacks a pod to run in, and reports whether it did.
func (r *run) skipPreTerminate() bool {
	v, err := r.engine.Views.View(clusterKey)
	if r.must(err); err != nil || r.cluster() == nil {
		return false
	}
	i := slices.IndexFunc(v.Memory.Waits, wait.PreTerminateHeld.Is)
	if i < 0 {
		return false
	}
	component := v.Memory.Waits[i].Facts["component"]
	pods := slices.DeleteFunc(r.world.List(record.KindPod), func(pod *record.Object) bool { return workloadOf(pod) != clusterName+"-"+component })
	if len(pods) > 0 && !slices.ContainsFunc(pods, func(pod *record.Object) bool { return !pod.Pod.Ready }) {
		r.fail(checkEnds, "the preTerminate of %s is held up, and its pods are Ready", component)
	}
	r.skipped[component] = true
	annotations := fields{"apps.kubeblocks.io/skip-pre-terminate": strings.Join(slices.Sorted(maps.Keys(r.skipped)), ",")}
	r.must(r.world.Patch(user, clusterRef, encode(fields{"metadata": fields{"annotations": annotations}})))
	r.tell("a person skips the preTerminate of %s", component)
	r.counts["actions/preTerminate skipped"]++
	return true
}
