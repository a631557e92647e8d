package simulation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/store/view"
)

type moves = []string

// bug is planted around the real planner. No script is written for it: generated ones must bring it out.
type bug struct {
	name string
	// during holds the moves that a script needs to be worth playing.
	during moves
	plant  planner
	// caughtBy and saying are the check that must catch it, and part of what that says.
	caughtBy check
	saying   string
}

var bugs = []bug{
	{"incident: a vertical scaling never reaches a pod", moves{"VerticalScaling"},
		dropSteps(record.KindPod, record.VerbDelete, record.VerbResize), checkWaits, "no step"},
	{"incident: an ordinal comes online and replicas stays", moves{"HorizontalScaling"}, spoil(func(v *view.View, result *plan.Result) {
		for i, step := range result.Steps {
			var patch []fields
			if step.Verb == record.VerbEdit && bytes.Contains(v.Ops[0].Object.Manifest, []byte("offlineInstancesToOnline")) && json.Unmarshal(step.Body, &patch) == nil {
				result.Steps[i].Body = encode(slices.DeleteFunc(patch, func(f fields) bool { return strings.HasSuffix(f["path"].(string), "/replicas") }))
			}
		}
	}), checkEnds, `is still "Running"`},
	{"incident: a start creates no pod", moves{"Start"}, dropSteps(record.KindPod, record.VerbCreate), checkWaits, "no step"},

	{"a restart takes all pods at once", moves{"Restart"}, alsoDelete(record.KindPod), checkSafety, "the update strategy allows"},
	{"a stop deletes claims", moves{"Stop"}, alsoDelete(record.KindClaim), checkSafety, "the spec still yields its pod"},
	{"a pod that is down is taken to serve", moves{"Restart", "crash-loop"}, mislead(record.KindPod, func(o *record.Object) {
		pod := *o.Pod
		pod.Ready, o.Pod = pod.Ready || o.Labels["kubeblocks.io/role"] != "", &pod
	}), checkSafety, "down already"},

	{"a renamed component loses its claims", moves{"edit-name"}, deleteKept("ComponentRemoved"), checkLastCopy, "the last copy of the data"},
	{"a shard that nothing drains loses its claims", moves{"edit-definition", "HorizontalScaling"},
		deleteKept("ShardNotDrained"), checkLastCopy, "the last copy of the data"},
	{"a leader that never handed over loses its claim", moves{"edit-offline"}, deleteKept("NoHandOver"), checkLastCopy, "never handed over"},
	{"an orphaning is taken for a deletion", moves{"orphan-cluster"}, func(v *view.View, now time.Time) plan.Result {
		misled := *v
		if cluster := v.Cluster(); cluster != nil && cluster.Terminating() {
			misled.Memory.Propagation = metav1.DeletePropagationBackground
		}
		return mislead(record.KindCluster, func(o *record.Object) {
			o.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == metav1.FinalizerOrphanDependents })
		})(&misled, now)
	}, checkLastCopy, "orphans it"},

	{"a pause is ignored", moves{"pause"}, changeOps(func(o *record.Object) { delete(o.Annotations, apis.AnnotationPaused) }), checkSafety, "is paused"},
	{"an approval is believed without its seal", moves{"require-approval", "false-approval"}, changeOps(func(o *record.Object) {
		o.Stamps = map[string]string{record.StampSubmitted: user, record.StampApproved: o.Annotations[record.StampApproved]}
	}), checkSafety, "without approval"},
	{"a window is ignored", moves{"window"}, ignoring(apis.AnnotationWindow), checkSafety, "outside the window"},
	{"a soak is ignored", moves{"soak"}, ignoring(apis.AnnotationSoak), checkSafety, "within the soak"},

	{"an edit with no answer is sent again", moves{"lost-reply"}, mislead(record.KindCluster, func(o *record.Object) {
		o.Annotations = maps.Clone(o.Annotations)
		maps.DeleteFunc(o.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, ops.MarkerPrefix) })
	}), checkOnce, "edits the Cluster again"},
	{"an action is called twice", moves{"HorizontalScaling"}, func(v *view.View, now time.Time) plan.Result {
		forgetful := *v
		forgetful.Results = slices.DeleteFunc(slices.Clone(v.Results), func(r view.Result) bool { return r.Step.Action != nil })
		return plan.Plan(&forgetful, now)
	}, checkOnce, "runs again"},
	{"a claim is taken to have grown once that is asked", moves{"VolumeExpansion"}, mislead(record.KindClaim, func(o *record.Object) {
		claim := *o.Claim
		claim.Capacity, claim.Resize, o.Claim = claim.Request, nil, &claim
	}), checkOnce, "has no claim of"},
	{"a restart succeeds after one pod", moves{"Restart"}, spoil(func(_ *view.View, result *plan.Result) {
		for i, state := range result.Ops {
			if strings.HasPrefix(state.Status.Progress, "1/") {
				result.Ops[i].Status.Phase = opsv1.OpsSucceed
			}
		}
	}), checkOnce, "is older than the op"},

	{"a wait is not recorded", moves{"Stop"}, spoil(func(v *view.View, result *plan.Result) {
		for i := range result.Ops {
			result.Ops[i].Waits = nil
		}
		settle(v, result)
	}), checkWaits, "no step and no wait"},
	{"the planner polls", moves{"Expose"}, func(v *view.View, now time.Time) plan.Result {
		result := plan.Plan(v, now)
		if result.Wake.IsZero() {
			result.Wake = now.Add(time.Minute)
		}
		return result
	}, checkEnds, "still at work"},
	{"the planner keeps state of its own", moves{"Switchover"}, func() planner {
		calls := 0
		return spoil(func(_ *view.View, result *plan.Result) {
			if calls++; len(result.Steps) > 0 {
				result.Steps[0].Why += fmt.Sprint(calls)
			}
		})
	}(), checkReplay, "replays otherwise"},
}

// spoil changes what the planner returns while there is an op.
func spoil(change func(*view.View, *plan.Result)) planner {
	return func(v *view.View, now time.Time) plan.Result {
		result := plan.Plan(v, now)
		if len(v.Ops) > 0 {
			change(v, &result)
		}
		return result
	}
}

// settle keeps a spoilt plan from being recorded over and over.
func settle(v *view.View, result *plan.Result) {
	result.Ops = slices.DeleteFunc(result.Ops, func(state record.OpState) bool {
		return slices.ContainsFunc(v.Ops, func(op view.Op) bool { return bytes.Equal(encode(op.State), encode(state)) })
	})
	result.Changed = len(result.Steps)+len(result.Ops)+len(v.Results) > 0 || !bytes.Equal(encode(result.Memory), encode(v.Memory))
}

func dropSteps(kind record.Kind, verbs ...record.Verb) planner {
	return spoil(func(v *view.View, result *plan.Result) {
		result.Steps = slices.DeleteFunc(result.Steps, func(s record.Step) bool { return s.Op != "" && s.Target.Kind == kind && slices.Contains(verbs, s.Verb) })
		settle(v, result)
	})
}

// alsoDelete deletes every object of a kind along with a pod.
func alsoDelete(kind record.Kind) planner {
	return spoil(func(v *view.View, result *plan.Result) {
		if slices.ContainsFunc(result.Steps, func(s record.Step) bool { return s.Verb == record.VerbDelete && s.Op != "" }) {
			for _, o := range v.All(kind) {
				result.Steps = append(result.Steps, draft.Delete(o, "a bug"))
			}
		}
	})
}

// deleteKept deletes each claim that the guard would keep for a reason.
func deleteKept(reason string) planner {
	return func(v *view.View, now time.Time) plan.Result {
		result := plan.Plan(v, now)
		for i, step := range result.Steps {
			if step.Target.Kind == record.KindClaim && bytes.Contains(step.Body, []byte(reason)) {
				result.Steps[i].Verb, result.Steps[i].Body = record.VerbDelete, nil
			}
		}
		return result
	}
}

// mislead shows the planner changed copies of the objects of a kind.
func mislead(kind record.Kind, change func(*record.Object)) planner {
	return func(v *view.View, now time.Time) plan.Result {
		objects := v.All(kind)
		defer copy(objects, slices.Clone(objects))
		for i, o := range objects {
			objects[i] = new(*o)
			change(objects[i])
		}
		return plan.Plan(v, now)
	}
}

func ignoring(annotation string) planner {
	return mislead(record.KindCluster, func(o *record.Object) {
		o.Annotations = maps.Clone(o.Annotations)
		delete(o.Annotations, annotation)
	})
}

// changeOps is mislead for ops.
func changeOps(change func(*record.Object)) planner {
	return func(v *view.View, now time.Time) plan.Result {
		misled := *v
		misled.Ops = slices.Clone(v.Ops)
		for i, op := range misled.Ops {
			o := *op.Object
			o.Annotations, misled.Ops[i].Object = maps.Clone(o.Annotations), &o
			change(&o)
		}
		return plan.Plan(&misled, now)
	}
}

func TestEachCheckCatchesAPlantedBug(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			var k stock
			for seed := range uint64(plenty) {
				s := generate(seed)
				if slices.ContainsFunc(b.during, func(name string) bool {
					return !slices.ContainsFunc(s.cues, func(c cue) bool { return c.move.name == name })
				}) {
					continue
				}
				r := play(s, &k, b.plant)
				if r.breach == nil || r.breach.check != b.caughtBy || !strings.Contains(r.breach.text, b.saying) {
					continue
				}
				if sound := play(s, &k, plan.Plan); sound.breach != nil {
					t.Fatalf("seed %d fails without the bug: %s", seed, sound.breach.text)
				}
				t.Logf("seed %d: %.150q", seed, r.breach.text)
				return
			}
			t.Errorf("no seed of %d brings it out", plenty)
		})
	}
}

func TestAFailureShrinksToWhatItNeeds(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	planted := alsoDelete(record.KindClaim)
	for seed := uint64(0); ; seed++ {
		s := generate(seed)
		if len(s.cues) < 6 || play(s, &stock{}, planted).breach == nil {
			continue
		}
		r := reduce(seed, planted)
		if r.breach == nil || len(r.cues) != 1 || r.shape.Replicas > 2 || !strings.Contains(r.narrate(), r.cues[0].move.name+": ") {
			t.Errorf("seed %d has %d moves, and shrinks to:\n%s", seed, len(s.cues), r.narrate())
		}
		return
	}
}
