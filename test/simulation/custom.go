package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

// task is one action of a Custom op, on one component and for one pod.
type task struct{ op, component, action, pod string }

// tasks is what has truly become of the work of Custom ops.
type tasks struct {
	// tries holds the Jobs or pods that were created for each task, in order.
	tries map[task][]string
	// worked names the pods that have succeeded, and failed those that have failed.
	worked, failed []string
}

// customOp makes an OpsDefinition of its own, and an op of it. Such an op claims no component.
var customOp = &move{string(opsv1.TypeCustom), 1, func(r *run, d dice) string {
	o := &op{name: fmt.Sprint("op", len(r.ops)+1), kind: opsv1.TypeCustom, explained: r.now()}
	definition := drawDefinition(d)
	r.must(r.world.Put(user, standard.OpsDefinition(o.name, definition)))
	var entries []fields
	for _, comp := range components(r.cluster()) {
		entries = append(entries, fields{"componentName": comp.name, "parameters": []fields{{"name": "word", "value": "a secret word"}}})
	}
	spec, metadata := r.options(d)
	spec["clusterName"], spec["type"], metadata["name"] = clusterName, opsv1.TypeCustom, o.name
	spec["custom"] = fields{"opsDefinitionName": o.name, "components": entries, "maxConcurrentComponents": d.IntN(2)}
	r.must(r.world.Put(user, fields{"apiVersion": opsv1.GroupVersion.String(), "kind": record.KindOpsRequest, "metadata": metadata,
		"spec": spec}))
	o.uid, r.ops = r.world.Get(o.ref()).UID, append(r.ops, o)
	return fmt.Sprintf("%s %s %s", encode(metadata), encode(spec), encode(definition))
}}

func drawDefinition(d dice) fields {
	var actions []fields
	for i := range 1 + d.IntN(3) {
		workload := fields{
			"type": pick(d, "Job", "Pod"), "backoffLimit": d.IntN(3), "podInfoExtractorName": pick(d, "", "any", "all"),
			"podSpec": fields{"containers": []fields{{"name": "main", "image": "tool:1"}}},
		}
		actions = append(actions, fields{"name": fmt.Sprint("a", i), "failurePolicy": pick(d, "Fail", "Fail", "Ignore"), "workload": workload})
	}
	definition := fields{"actions": actions, "podInfoExtractors": []fields{
		{"name": "any", "podSelector": fields{}}, {"name": "all", "podSelector": fields{"multiPodSelectionPolicy": "All"}},
	}}
	if d.oneIn(4) {
		rule := fields{"expression": `{{ eq .component.status.phase "Running" }}`, "message": "It is not Running."}
		definition["preConditions"] = []fields{{"rule": rule}}
	}
	return definition
}

// taskFaults lists what can go wrong with the work of a Custom op.
var taskFaults = []*move{
	{string(model.TaskFails), 2, func(r *run, d dice) string { return r.lasting(d, model.Fault{Kind: model.TaskFails}, func() {}) }},
	{string(model.TaskHangs), 1, func(r *run, d dice) string { return r.lasting(d, model.Fault{Kind: model.TaskHangs}, func() {}) }},
	{"tasks-removed", 2, func(r *run, _ dice) string { return r.removeTasks("tasks-removed") }},
	{"tasks-removed-unseen", 3, func(r *run, d dice) string {
		downtime := 15*time.Second + d.span(20*time.Second)
		r.engine.Kill(downtime)
		r.after(downtime-time.Second, func() { r.tell("removed: %s", r.removeTasks("tasks-removed-unseen")) })
		return fmt.Sprint("the engine is down for ", downtime)
	}},
}

// removeTasks deletes every Job and bare pod, as a tool that cleans up might.
func (r *run) removeTasks(fault string) string {
	var names []string
	for _, o := range slices.Concat(r.world.List(record.KindJob), r.world.WorkerPods()) {
		if r.world.Get(o.Ref) != nil && o.Labels[apis.LabelOpsName] != "" {
			r.must(r.world.Delete(user, o.Ref))
			r.bite(fault)
			names = append(names, o.Name)
		}
	}
	return strings.Join(names, " ")
}

// customCues draws from dice of its own, for one script in five. The stand-in for KubeBlocks runs no Custom op.
func customCues(mode record.Mode, seed uint64, starts []time.Duration) []cue {
	d := newDice(seed, 23)
	if mode == record.ModeObserve || !d.oneIn(5) {
		return nil
	}
	first := cue{move: customOp, at: pick(d, starts...), dice: d.Uint64()}
	return append([]cue{first}, d.cues(taskFaults, d.IntN(3), []time.Duration{first.at + time.Second})...)
}

func (r *run) customOp(uid string) *op {
	if i := slices.IndexFunc(r.ops, func(o *op) bool { return o.uid == uid && o.kind == opsv1.TypeCustom }); i >= 0 {
		return r.ops[i]
	}
	return nil
}

// checkCustomStep judges a step of a Custom op that is about to reach the World.
func (r *run) checkCustomStep(o *op, step record.Step) {
	target := r.world.Get(step.Target)
	switch ownsTarget := target == nil || slices.Contains(target.WorksFor, o.ref()); {
	case step.Verb == record.VerbRead, step.Verb == record.VerbCheck, step.Target == o.ref():
	case !ownsTarget:
		r.fail(checkWrites, "%s takes the step %s %s, which is no task of its own", o.name, step.Verb, step.Target)
	case step.Verb == record.VerbCreate && o.claimed.Status.Phase.Final():
		r.fail(checkSafety, "%s has ended, and creates %s", o.name, step.Target)
	}
}

// noteTask follows the journal. A task runs again only after a pod of it has truly failed.
func (r *run) noteTask(e model.Entry) {
	switch {
	case e.Kind == model.Worked:
		r.worked = append(r.worked, e.Name)
	case e.Kind == model.Gone && e.Pod != nil && e.Pod.Phase == corev1.PodFailed:
		r.failed = append(r.failed, e.Name)
	case e.Kind == model.Created && e.Step != nil:
		custom := e.Step.Custom()
		t := task{e.Step.Op, custom.Component, custom.Action, custom.Pod}
		if earlier := r.tries[t]; len(earlier) > 0 && !r.hasFailed(earlier[len(earlier)-1]) {
			r.fail(checkOnce, "a task starts again as %s, and %s has not failed", e.Name, earlier[len(earlier)-1])
		}
		r.tries[t] = append(r.tries[t], e.Name)
		r.counts["tasks/started"]++
	}
}

func (r *run) hasFailed(pod string) bool {
	o := r.world.Get(model.Ref(record.KindPod, pod))
	return o != nil && o.Pod.Phase == corev1.PodFailed || slices.Contains(r.failed, pod)
}

// checkTasks judges a state of a Custom op before it becomes the op's claim.
func (r *run) checkTasks(o *op, state record.OpState) {
	for name, c := range state.Status.Components {
		before := o.claimed.Status.Components[name].ProgressDetails
		for i, detail := range c.ProgressDetails {
			if starts := detail.StartTime != nil && (i >= len(before) || before[i].StartTime == nil); starts {
				r.checkActionMayStart(o)
			}
			if state.Status.Phase == opsv1.OpsSucceed && detail.EndTime == nil {
				r.fail(checkOnce, "%s succeeds, and an action has not ended", o.name)
			}
			for _, t := range detail.ActionTasks {
				_, worker, _ := strings.Cut(t.ObjectKey, "/")
				its := func(pod string) bool { return pod == worker || strings.HasPrefix(pod, worker+"-try") }
				claimed := t.Status == opsv1.ProgressSucceed || detail.Status == opsv1.ProgressSucceed
				if claimed && !slices.ContainsFunc(r.worked, its) {
					r.fail(checkOnce, "%s says that a task has succeeded, and no pod of it has", o.name)
				}
			}
		}
	}
}

func (r *run) checkActionMayStart(o *op) {
	switch {
	case r.known(r.paused[o.uid]):
		r.fail(checkSafety, "%s is paused, and starts an action", o.name)
	case r.approval != "" && r.known(r.approvalSince) && !r.approved[o.uid]:
		r.fail(checkSafety, "%s starts an action without approval", o.name)
	case r.known(r.windowSince) && r.decided.Minute()%3 != 0 && !r.overridden:
		r.fail(checkSafety, "%s starts an action outside the window", o.name)
	}
}
