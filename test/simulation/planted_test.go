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
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/store/view"
)

type moves = []string

// bug is planted around the real planner. No script is written for it: generated ones must bring it out.
type bug struct {
	name string
	// seed once brought it out. It is tried first, and the others if it no longer does.
	seed uint64
	// during holds the moves that a script needs to be worth playing.
	during moves
	plant  planner
	// caughtBy and saying are the check that must catch it, and part of what that says.
	caughtBy check
	saying   string
}

var bugs = map[record.Mode][]bug{
	record.ModeStandalone: slices.Concat(standaloneBugs, timingBugs, customBugs),
	record.ModeOperate:    slices.Concat(operateBugs, timingBugs, customBugs),
	record.ModeObserve:    observeBugs,
}

var standaloneBugs = []bug{
	{"incident: a vertical scaling never reaches a pod", 40, moves{"VerticalScaling"},
		dropSteps(record.KindPod, record.VerbDelete, record.VerbResize), checkWaits, "no step"},
	{"incident: an ordinal comes online and replicas stays", 90, moves{"HorizontalScaling"}, spoil(func(v *view.View, result *plan.Result) {
		for i, step := range result.Steps {
			var patch []fields
			bringsOnline := bytes.Contains(v.Ops[0].Object.Manifest, []byte("offlineInstancesToOnline"))
			if step.Verb == record.VerbEdit && bringsOnline && json.Unmarshal(step.Body, &patch) == nil {
				result.Steps[i].Body = encode(slices.DeleteFunc(patch, func(f fields) bool {
					return strings.HasSuffix(f["path"].(string), "/replicas")
				}))
			}
		}
	}), checkEnds, `is still "Running"`},
	{"incident: a start creates no pod", 15, moves{"Start"}, dropSteps(record.KindPod, record.VerbCreate), checkWaits, "no step"},

	{"a restart takes all pods at once", 4, moves{"Restart"}, alsoDelete(record.KindPod), checkSafety, "the update strategy allows"},
	{"a stop deletes claims", 35, moves{"Stop"}, alsoDelete(record.KindClaim), checkSafety, "the spec still yields its pod"},
	{"a pod that is down is taken to serve", 4893, moves{"Restart", "crash-loop"}, mislead(record.KindPod, func(o *record.Object) {
		pod := *o.Pod
		pod.Ready, o.Pod = pod.Ready || o.Labels["kubeblocks.io/role"] != "", &pod
	}), checkSafety, "down already"},
	{"a roll forgets how its members fared", 209, moves{"out-of-memory"}, func(v *view.View, now time.Time) plan.Result {
		forgetful := *v
		forgetful.Memory.Components = maps.Clone(v.Memory.Components)
		for name, memory := range v.Memory.Components {
			memory.Trials = nil
			forgetful.Memory.Components[name] = memory
		}
		result := mislead(record.KindPod, func(o *record.Object) {
			o.Annotations = maps.Clone(o.Annotations)
			delete(o.Annotations, "opslog.io/generation")
		})(&forgetful, now)
		settle(v, &result)
		return result
	}, checkSafety, "a bad change"},
	{"a member that is not Ready is taken for dead", 4328, moves{"node-lost"}, mislead(record.KindPod, func(o *record.Object) {
		if pod := *o.Pod; !pod.Ready {
			pod.Containers, o.Pod = slices.Clone(pod.Containers), &pod
			pod.Containers[0].Waiting = &record.Notice{Reason: "CrashLoopBackOff"}
		}
	}), checkSafety, "the quorum is in doubt"},

	{"a renamed component loses its claims", 17, moves{"edit-name"},
		deleteKept("ComponentRemoved"), checkLastCopy, "the last copy of the data"},
	{"a shard that nothing drains loses its claims", 2529, moves{"edit-definition", "HorizontalScaling"},
		deleteKept("ShardNotDrained"), checkLastCopy, "the last copy of the data"},
	{"a leader that never handed over loses its claim", 24, moves{"edit-offline"},
		deleteKept("NoHandOver"), checkLastCopy, "never handed over"},
	{"an orphaning is taken for a deletion", 31, moves{"orphan-cluster"}, func(v *view.View, now time.Time) plan.Result {
		misled := *v
		if cluster := v.Cluster(); cluster != nil && cluster.Terminating() {
			misled.Memory.Propagation = metav1.DeletePropagationBackground
		}
		return mislead(record.KindCluster, func(o *record.Object) {
			o.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == metav1.FinalizerOrphanDependents })
		})(&misled, now)
	}, checkLastCopy, "orphans it"},

	{"a pause is ignored", 51, moves{"pause"}, changeOps(func(o *record.Object) { delete(o.Annotations, apis.AnnotationPaused) }),
		checkSafety, "is paused"},
	{"an approval is believed without its seal", 127, moves{"require-approval", "false-approval"}, changeOps(func(o *record.Object) {
		o.Stamps = map[string]string{record.StampSubmitted: user, record.StampApproved: o.Annotations[record.StampApproved]}
	}), checkSafety, "without approval"},
	{"a window is ignored", 0, moves{"window"}, ignoring(apis.AnnotationWindow), checkSafety, "outside the window"},
	{"a soak is ignored", 51, moves{"soak"}, ignoring(apis.AnnotationSoak), checkSafety, "within the soak"},

	{"an edit with no answer is sent again", 417, moves{"lost-reply"}, hidesMarkers, checkOnce, "edits the Cluster again"},
	{"an action is called twice", 2, moves{"HorizontalScaling"}, func(v *view.View, now time.Time) plan.Result {
		forgetful := *v
		forgetful.Results = slices.DeleteFunc(slices.Clone(v.Results), func(r view.Result) bool { return r.Step.Action != nil })
		return plan.Plan(&forgetful, now)
	}, checkOnce, "runs again"},
	{"a claim is taken to have grown once that is asked", 14, moves{"VolumeExpansion"}, mislead(record.KindClaim, func(o *record.Object) {
		claim := *o.Claim
		claim.Capacity, claim.Resize, o.Claim = claim.Request, nil, &claim
	}), checkOnce, "has no claim of"},
	{"a restart succeeds after one pod", 6, moves{"Restart"}, succeedsAtOnePod, checkOnce, "is older than the op"},

	{"a wait is not recorded", 35, moves{"Stop"}, dropsWaits, checkWaits, "no step and no wait"},
	{"the planner polls", 7, moves{"Expose"}, polls, checkEnds, "still at work"},
	{"the planner keeps state of its own", 1, moves{"Switchover"}, func() planner {
		calls := 0
		return spoil(func(_ *view.View, result *plan.Result) {
			if calls++; len(result.Steps) > 0 {
				result.Steps[0].Why += fmt.Sprint(calls)
			}
		})
	}(), checkReplay, "replays otherwise"},
}

var operateBugs = []bug{
	{"an edit with no answer is sent again", 417, moves{"lost-reply"}, hidesMarkers, checkOnce, "edits the Cluster again"},
	{"a restart succeeds after one pod", 16, moves{"Restart"}, succeedsAtOnePod, checkOnce, "is older than the op"},
	{"a wait is not recorded", 16, moves{"Restart", "manager-down"}, dropsWaits, checkWaits, "no step"},
	{"KubeBlocks' word that it is done is not heard", 6, moves{"Restart"}, mislead(record.KindCluster, func(o *record.Object) {
		cluster := *record.As[appsv1.Cluster](o)
		cluster.Status.ObservedGeneration, o.Typed = 1, &cluster
	}), checkEnds, `is still "Running"`},
	{"a hold ends too soon", 4, moves{"Restart"}, spoil(func(v *view.View, result *plan.Result) {
		if l := layout.Resolve(v); l != nil && len(result.Steps) == 0 {
			if changes := layout.ReleaseAll(l.Object.Annotations, l.Components); len(changes) > 0 {
				result.Steps, result.Changed = []record.Step{draft.Edit(l.Object, changes, "a bug")}, true
			}
		}
	}), checkSafety, "KubeBlocks takes"},
	{"the user's strategy is not put back", 6, moves{"Restart"}, spoil(func(v *view.View, result *plan.Result) {
		for i, step := range result.Steps {
			if _, component, releases := strings.Cut(step.Why, "put back the update strategy of component "); releases {
				unmark := draft.RemoveEntry("/metadata/annotations", record.HeldPrefix+component)
				result.Steps[i] = draft.Edit(v.Cluster(), []draft.Change{unmark}, "a bug")
			}
		}
	}), checkEnds, "lacks its user's update strategy"},
	{"the engine makes pods beside KubeBlocks", 4, moves{"Restart"}, asIn(record.ModeStandalone), checkWrites, "in operate mode"},
}

var observeBugs = []bug{
	{"an op that has ended is deleted", 35, moves{"Stop"}, spoil(func(v *view.View, result *plan.Result) {
		if len(result.Ops) > 0 && result.Ops[0].Status.Phase.Final() {
			result.Steps = append(result.Steps, draft.Delete(v.Ops[0].Object, "a bug"))
		}
	}), checkWrites, "in observe mode"},
	{"a wait is not recorded", 4, moves{"manager-down"}, dropsWaits, checkWaits, "with no wait"},
	{"an op is said to succeed before KubeBlocks says so", 4, moves{"Restart"}, succeedsAtOnePod, checkPhase, "never was for KubeBlocks"},
	{"an ending is not heard", 35, moves{"Stop"}, changeOps(func(o *record.Object) {
		if request := record.As[opsv1.OpsRequest](o).DeepCopy(); request.Status.Phase == opsv1.OpsSucceed {
			request.Status.Phase, o.Typed = opsv1.OpsRunning, request
		}
	}), checkPhase, `"Running" in the log`},
	{"the planner polls", 7, moves{"Expose"}, polls, checkEnds, "still at work"},
	{"every start records a decision", 35, moves{"Stop"}, func(v *view.View, now time.Time) plan.Result {
		result := plan.Plan(v, now)
		result.Changed = result.Changed || v.Basis.Previous < v.Basis.Epoch
		return result
	}, checkQuiet, "nothing has changed"},
	{"the planner keeps state of its own", 35, moves{"Stop"}, func() planner {
		calls := int64(0)
		return spoil(func(_ *view.View, result *plan.Result) {
			if calls++; len(result.Ops) > 0 && result.Ops[0].Status.Phase.Final() {
				result.Ops[0].Status.ClusterGeneration = calls
			}
		})
	}(), checkReplay, "replays otherwise"},
}

// These are planted in several modes.
var (
	hidesMarkers = mislead(record.KindCluster, func(o *record.Object) {
		o.Annotations = maps.Clone(o.Annotations)
		maps.DeleteFunc(o.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, ops.MarkerPrefix) })
	})
	succeedsAtOnePod = spoil(func(_ *view.View, result *plan.Result) {
		for i, state := range result.Ops {
			if strings.HasPrefix(state.Status.Progress, "1/") {
				result.Ops[i].Status.Phase = opsv1.OpsSucceed
			}
		}
	})
	dropsWaits = spoil(func(v *view.View, result *plan.Result) {
		for i := range result.Ops {
			result.Ops[i].Waits = nil
		}
		settle(v, result)
	})
	polls = func(v *view.View, now time.Time) plan.Result {
		result := plan.Plan(v, now)
		if result.Wake.IsZero() {
			result.Wake = now.Add(time.Minute)
		}
		return result
	}
)

// asIn plans as if the engine were in another mode.
func asIn(mode record.Mode) planner {
	return func(v *view.View, now time.Time) plan.Result {
		misled := *v
		misled.Epoch.Mode = mode
		return plan.Plan(&misled, now)
	}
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
		result.Steps = slices.DeleteFunc(result.Steps, func(s record.Step) bool {
			return s.Op != "" && s.Target.Kind == kind && slices.Contains(verbs, s.Verb)
		})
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
	inEachMode(t, func(t *testing.T, mode record.Mode) {
		for _, b := range bugs[mode] {
			t.Run(b.name, func(t *testing.T) {
				var cache clusterCache
				if b.isCaught(t, generate(mode, b.seed), &cache) {
					return
				}
				for seed := range uint64(plenty) {
					if b.isCaught(t, generate(mode, seed), &cache) {
						t.Logf("seed %d no longer brings it out; to save the search, write down seed %d", b.seed, seed)
						return
					}
				}
				t.Errorf("no seed of %d brings it out", plenty)
			})
		}
	})
}

// isCaught reports whether a script brings the bug out. It must then pass without the bug.
func (b bug) isCaught(t *testing.T, s script, cache *clusterCache) bool {
	for _, name := range b.during {
		if !slices.ContainsFunc(s.cues, func(c cue) bool { return c.move.name == name }) {
			return false
		}
	}
	r := play(s, cache, b.plant)
	if r.breach == nil || r.breach.check != b.caughtBy || !strings.Contains(r.breach.text, b.saying) {
		return false
	}
	if sound := play(s, cache, plan.Plan); sound.breach != nil {
		t.Fatalf("the script fails without the bug:\n%s", sound.narrate())
	}
	return true
}

func TestAFailureShrinksToWhatItNeeds(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	planted := alsoDelete(record.KindClaim)
	for seed := uint64(0); ; seed++ {
		s := generate(record.ModeStandalone, seed)
		if len(s.cues) < 6 || play(s, &clusterCache{}, planted).breach == nil {
			continue
		}
		r := reduce(record.ModeStandalone, seed, planted)
		if r.breach == nil || len(r.cues) != 1 || r.shape.Replicas > 2 || !strings.Contains(r.narrate(), r.cues[0].move.name+": ") {
			t.Errorf("seed %d has %d moves, and shrinks to:\n%s", seed, len(s.cues), r.narrate())
		}
		return
	}
}
