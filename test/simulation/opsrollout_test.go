package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/store/view"
)

// rolloutShare is how many runs of one Cluster take as long as one of an OpsRollout.
const rolloutShare = 10

func TestOpsRolloutSimulation(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode record.Mode) {
		switch {
		case !slices.Contains(rolloutModes, mode):
			t.Skip("no OpsRollout runs in this mode")
		case *seed >= 0:
			r := playRollout(generateRollout(mode, uint64(*seed)), plan.Plan).smallest()
			if t.Log("\n" + r.narrate()); r.breach != nil {
				t.Fail()
			}
		default:
			simulateRollouts(t, mode)
		}
	})
}

func simulateRollouts(t *testing.T, mode record.Mode) {
	count, deadline := cmp.Or(*runs, quickRuns)/rolloutShare, time.Now().Add(*span/rolloutShare)
	if testing.Short() {
		count /= 3
	}
	more := func(n uint64) bool {
		if *span > 0 {
			return time.Now().Before(deadline)
		}
		return n < count
	}
	total := newTally()
	var mu sync.Mutex
	var next atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1) - 1; more(n); n = next.Add(1) - 1 {
				r := playRollout(generateRollout(mode, *first+n), plan.Plan)
				mu.Lock()
				total.add(*first+n, r.run)
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(total.counts)) {
		counts = append(counts, fmt.Sprint(name, " ", total.counts[name]))
	}
	t.Logf("%d runs, %d decisions\n%s", total.runs, total.decisions, strings.Join(counts, "\n"))
	for _, rule := range slices.Sorted(maps.Keys(total.failed)) {
		seeds := slices.Sorted(slices.Values(total.failed[rule]))
		t.Errorf("%d seeds fail alike, among them %v. The first shrinks to:\n%s",
			len(seeds), seeds[:min(len(seeds), 30)], playRollout(generateRollout(mode, seeds[0]), plan.Plan).smallest().narrate())
	}
	for _, m := range slices.Concat(rolloutInterventions, rolloutFaults) {
		if total.counts["move/"+m.name] == 0 && total.runs >= plenty/rolloutShare {
			t.Errorf("%s never happened", m.name)
		}
	}
}

// misleadRollout shows the planner a changed copy of the OpsRollout.
func misleadRollout(change func(*record.Object, *opslogv1.OpsRollout)) planner {
	return mislead(record.KindOpsRollout, func(o *record.Object) {
		rollout := record.As[opslogv1.OpsRollout](o).DeepCopy()
		o.Typed, o.Annotations = rollout, maps.Clone(o.Annotations)
		change(o, rollout)
	})
}

func rolloutIgnores(annotation string) planner {
	return misleadRollout(func(o *record.Object, _ *opslogv1.OpsRollout) { delete(o.Annotations, annotation) })
}

// spoilRollout changes what the planner returns for the OpsRollout.
func spoilRollout(change func(*view.View, *plan.Result)) planner {
	return func(v *view.View, now time.Time) plan.Result {
		result := plan.Plan(v, now)
		if result.Memory.OpsRollout != nil {
			change(v, &result)
		}
		return result
	}
}

// takeDenialsForLeave plans as if every review had found the right.
func takeDenialsForLeave(v *view.View, now time.Time) plan.Result {
	misled := *v
	misled.Results = slices.Clone(v.Results)
	for i, result := range misled.Results {
		if result.Step.Review != nil {
			misled.Results[i].Outcome = &record.Outcome{}
		}
	}
	return plan.Plan(&misled, now)
}

func rolloutBugs() []bug {
	decisions := 0
	return []bug{
		{"a lost log starts it afresh", 22, moves{"lost-log"}, misleadRollout(func(_ *record.Object, r *opslogv1.OpsRollout) {
			r.Status = opslogv1.OpsRolloutStatus{}
		}), checkOneOp, "a second op"},
		{"an op is made before the status claims its Cluster", 0, nil, spoilRollout(func(_ *view.View, result *plan.Result) {
			if state := result.Memory.OpsRollout; state.Counts().Running > 0 && state.Showing.Head != "" {
				state.Shown = state.Showing
				result.Steps = slices.DeleteFunc(result.Steps, func(s record.Step) bool { return s.Verb == record.VerbStatus })
			}
		}), checkOneOp, "does not claim"},
		{"a batch is too large", 0, nil, misleadRollout(func(_ *record.Object, r *opslogv1.OpsRollout) { r.Spec.Batch++ }),
			checkBatch, "at once"},
		{"there is no canary", 0, nil, misleadRollout(func(_ *record.Object, r *opslogv1.OpsRollout) { r.Spec.Canary = new(int32(0)) }),
			checkBatch, ""},
		{"there is no soak", 0, nil, misleadRollout(func(_ *record.Object, r *opslogv1.OpsRollout) { r.Spec.Soak = nil }), checkBatch, "soaked"},
		{"a Cluster is skipped unasked", 1, nil, misleadRollout(func(o *record.Object, _ *opslogv1.OpsRollout) {
			o.Annotations[opslogv1.AnnotationResumePast] = "default/c0"
		}), checkOneOp, "is Skipped"},
		{"a failed op counts as done", 0, moves{"abort-op"}, spoilRollout(func(_ *view.View, result *plan.Result) {
			for i, t := range result.Memory.OpsRollout.Batch {
				if t.Phase == opslogv1.TargetFailed {
					result.Memory.OpsRollout.Batch[i] = record.TargetState{Index: t.Index, Phase: opslogv1.TargetSucceed}
				}
			}
		}), checkStop, "after the canary"},
		{"every failure is tolerated", 29, moves{"abort-op"}, misleadRollout(func(_ *record.Object, r *opslogv1.OpsRollout) {
			r.Spec.MaxFailures = 9
		}), checkStop, "nobody has looked"},
		{"a pause is ignored", 15, moves{"pause"}, rolloutIgnores(apis.AnnotationPaused), checkStop, "during a pause"},
		{"an abort is ignored", 9, moves{"end"}, rolloutIgnores(apis.AnnotationAbort), checkStop, "was ended"},
		{"a denial is taken for leave", 31, moves{"lose-right"}, takeDenialsForLeave, checkRights, "no right"},
		{"a resume is not heard", 0, moves{"abort-op"}, rolloutIgnores(opslogv1.AnnotationResumePast), checkEnds, "is Stopped"},
		{"a wait is not recorded", 0, nil, spoilRollout(func(v *view.View, result *plan.Result) {
			result.Memory.Waits = nil
			settle(v, result)
		}), checkWaits, "no step and no wait"},
		{"the planner keeps state of its own", 0, nil, spoilRollout(func(_ *view.View, result *plan.Result) {
			if decisions++; len(result.Steps) > 0 {
				result.Steps[0].Why += fmt.Sprint(decisions)
			}
		}), checkReplay, "replays otherwise"},
	}
}

func TestEachCheckOfAnOpsRolloutCatchesAPlantedBug(t *testing.T) {
	for _, b := range rolloutBugs() {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			if b.isCaughtInRollout(t, b.seed) {
				return
			}
			for seed := range uint64(plenty / rolloutShare) {
				if b.isCaughtInRollout(t, seed) {
					t.Logf("seed %d no longer brings it out; to save the search, write down seed %d", b.seed, seed)
					return
				}
			}
			t.Error("no seed brings it out")
		})
	}
}

// isCaughtInRollout reports whether a seed brings the bug out. It must then pass without the bug.
func (b bug) isCaughtInRollout(t *testing.T, seed uint64) bool {
	s := generateRollout(record.ModeStandalone, seed)
	for _, name := range b.during {
		if !slices.ContainsFunc(s.cues, func(c rolloutCue) bool { return c.move.name == name }) {
			return false
		}
	}
	r := playRollout(s, b.plant)
	if r.breach == nil || r.breach.check != b.caughtBy || !strings.Contains(r.breach.text, b.saying) {
		return false
	}
	if sound := playRollout(s, plan.Plan); sound.breach != nil {
		t.Fatalf("the script fails without the bug:\n%s", sound.narrate())
	}
	return true
}
