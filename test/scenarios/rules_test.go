package scenarios

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
	"github.com/opslog/opslog/test/model"
)

// rules checks, throughout a run, the nine rules that the manual lists. What the
// engine claims is read from its log, and what is true from the model.
type rules struct {
	engine *model.Engine
	world  *model.World
	// states holds the latest of each op, by UID.
	states map[string]record.OpState
	// observed holds the ops that KubeBlocks has had, which may have made their edits.
	observed map[string]bool
	// mode is that of the last epoch, and since the length of the journal when it began.
	mode   record.Mode
	since  int
	broken []string
}

func newRules(e *model.Engine) *rules {
	r := &rules{engine: e, world: e.World, states: map[string]record.OpState{}, observed: map[string]bool{}}
	e.Recorded = func(recorded *record.Record) {
		if recorded.Epoch != nil {
			r.checkWrites()
			r.mode = recorded.Epoch.Mode
		}
		if d := recorded.Decision; d != nil {
			if r.observing() && len(d.Steps) > 0 {
				r.report(9, "in observe mode the engine decides to %s %s", d.Steps[0].Verb, d.Steps[0].Target)
			}
			r.checkDeletions(d.Steps)
			for _, state := range d.Ops {
				r.checkState(state)
			}
		}
	}
	return r
}

func (r *rules) observing() bool { return r.mode == record.ModeObserve }

// checkWrites holds what the engine has written since the last call against what its mode may write.
func (r *rules) checkWrites() {
	journal := r.world.Journal()
	for i, e := range journal[r.since:] {
		runsOps := e.Ref.Kind == record.KindCluster || e.Ref.Kind == record.KindOpsRequest || e.Kind == model.Action
		deletesPod := e.Ref.Kind == record.KindPod && e.Step != nil && e.Step.Verb == record.VerbDelete
		runsOps = runsOps || deletesPod && isHeld(journal[:r.since+i], e)
		runsOps = runsOps || e.OfWorker()
		runsOps = runsOps || handlesData(r.requestOf(e))
		allowed := r.mode == record.ModeStandalone || r.mode == record.ModeOperate && runsOps
		if e.Writer == view.Engine && !allowed {
			r.report(9, "in %s mode the engine wrote: %s", r.mode, e)
		}
	}
	r.since = len(journal)
}

// isHeld reports whether, at the end of a journal, the Cluster says that opslog holds the roll of a pod's component.
func isHeld(journal model.Journal, pod model.Entry) bool {
	for _, e := range slices.Backward(journal) {
		if e.Ref.Kind == record.KindCluster && e.Name == pod.Cluster {
			return e.Annotations[record.HeldPrefix+cmp.Or(pod.Labels[apis.LabelSharding], pod.Component())] != ""
		}
	}
	return false
}

func (r *rules) report(rule int, format string, args ...any) {
	if text := fmt.Sprintf("rule %d: ", rule) + fmt.Sprintf(format, args...); !slices.Contains(r.broken, text) {
		r.broken = append(r.broken, text)
	}
}

// request returns the OpsRequest with a UID, or nil if it is gone.
func (r *rules) request(state record.OpState) *opsv1.OpsRequest {
	if o := r.world.Get(model.Ref(record.KindOpsRequest, state.Name)); o != nil && o.UID == state.UID {
		return record.As[opsv1.OpsRequest](o)
	}
	return nil
}

func (r *rules) checkState(state record.OpState) {
	before, status := r.states[state.UID].Status, state.Status
	r.states[state.UID] = state
	// How KubeBlocks runs an op is not for us to judge.
	if state.Observed || r.observing() {
		r.observed[state.UID] = true
		return
	}
	if isCustom(state) {
		r.checkTasks(state)
	} else {
		r.checkProgress(state)
	}
	if request := r.request(state); before.Phase.Final() {
		// With the log lost, an ending that nobody was shown is reached again.
		if request != nil && request.Status.Phase.Final() && before.Phase != status.Phase {
			r.report(7, "%s ended %s and is now %s", state.Name, before.Phase, status.Phase)
		}
		return
	}
	if !status.Phase.Final() {
		return
	}
	if n := len(status.Conditions); n == 0 || status.Conditions[n-1].Message == "" || status.CompletionTimestamp == nil || len(state.Waits) > 0 {
		r.report(7, "%s ended %s with no cause or no time, or still waits", state.Name, status.Phase)
		return
	}
	// What a Custom op's actions change is not known, and one may fail after another has run.
	if isCustom(state) {
		return
	}
	switch status.Phase {
	case opsv1.OpsSucceed:
		r.checkSucceed(state)
	case opsv1.OpsFailed:
		for _, e := range r.world.Journal() {
			changes := e.Kind == model.SpecChanged || e.Kind == model.Deleted || e.Kind == model.Resized
			ours := e.Step != nil && e.Step.Op == state.UID && e.Ref.Kind != record.KindOpsRequest
			// A Restore can fail, and a member can come back elsewhere, after the first change.
			if ours && changes && !handlesData(r.request(state)) && r.request(state).Spec.Type != opsv1.TypeSwitchover {
				r.report(3, "%s failed after %s", state.Name, e)
			}
		}
	}
}

func (r *rules) checkProgress(state record.OpState) {
	done, all := 0, 0
	for _, c := range state.Status.Components {
		for _, detail := range c.ProgressDetails {
			if all++; detail.Status == opsv1.ProgressSucceed {
				done++
			}
		}
	}
	progress, succeeded := state.Status.Progress, state.Status.Phase == opsv1.OpsSucceed
	if progress != fmt.Sprintf("%d/%d", done, all) && (progress != "-/-" || all > 0 || succeeded) || succeeded && done != all {
		r.report(4, "%s is %s at %s, with %d of %d details done", state.Name, state.Status.Phase, progress, done, all)
	}
}

// checkWaits applies whenever the engine has nothing to do until time passes.
func (r *rules) checkWaits() {
	if !r.engine.Up() || !r.engine.Idle() {
		return
	}
	if r.observing() {
		r.checkPhases()
	}
	if r.engine.Quiet() {
		r.checkClusters()
	}
	for _, state := range r.states {
		request := r.request(state)
		if state.Status.Phase.Final() || request == nil || request.Status.Phase.Final() {
			continue
		}
		if len(state.Waits) == 0 {
			r.report(1, "%s is %s with no step and no wait", state.Name, state.Status.Phase)
		}
		for _, w := range wait.AllWorded(state.Waits) {
			if w.Reason == "" || w.Object == "" || w.Since.IsZero() || w.Detail == "" || w.Next == "" || len(w.Evidence) == 0 {
				r.report(1, "%s has an incomplete wait: %+v", state.Name, w)
			}
			if name, queued := strings.CutPrefix(w.Object, "OpsRequest/"); queued && w.Reason == record.ReasonQueued {
				if wait.DependencyAbsent.Is(w) && r.world.Get(model.Ref(record.KindOpsRequest, name)) == nil {
					continue
				}
				if ahead := r.world.Get(model.Ref(record.KindOpsRequest, name)); ahead == nil || r.states[ahead.UID].Status.Phase.Final() {
					r.report(7, "%s is queued behind %s, which has ended", state.Name, name)
				}
			}
		}
		shown := meta.FindStatusCondition(request.Status.Conditions, opsv1.ConditionWaiting)
		if len(state.Waits) > 0 && shown == nil && r.engine.Quiet() && !r.observing() {
			r.report(1, "the status of %s does not show its wait", state.Name)
		}
	}
}

// checkClusters needs a wait for each Cluster that has a pod which is not Ready or, beside KubeBlocks, none if all is well.
func (r *rules) checkClusters() {
	for _, cluster := range r.world.List(record.KindCluster) {
		v, err := r.engine.Views.View(cluster.Key())
		if err != nil || v.Cluster() == nil || v.Cluster().ResourceVersion != cluster.ResourceVersion {
			continue
		}
		status, unwell, current := record.As[appsv1.Cluster](cluster).Status, cluster.Terminating(), true
		for _, pod := range r.world.List(record.KindPod) {
			if seen := v.Get(record.KindPod, pod.Name); pod.Key() == cluster.Key() {
				unwell = unwell || !pod.Pod.Ready || pod.Terminating()
				current = current && seen != nil && seen.ResourceVersion == pod.ResourceVersion
			}
		}
		// KubeBlocks calls a Cluster Running whatever roles its pods have, and while a member has yet to leave.
		unseen := slices.ContainsFunc(v.Memory.Waits, func(w record.Wait) bool {
			return w.Reason == record.ReasonNoRole || wait.MemberLeaveDue.Is(w)
		})
		opWaits := slices.ContainsFunc(v.Ops, func(op view.Op) bool { return op.State != nil && len(op.State.Waits) > 0 })
		done := diagnose.Settled(status.Phase) && status.ObservedGeneration == cluster.Generation
		switch waits := v.Memory.Waits; {
		case !current:
		case (unwell || !done) && len(waits) == 0 && !opWaits:
			r.report(1, "Cluster %s is %s and not as its spec asks, with no step and no wait", cluster.Name, status.Phase)
		case !unwell && done && len(waits) > 0 && !unseen && r.mode != record.ModeStandalone:
			r.report(1, "Cluster %s is well, and waits for %s", cluster.Name, wait.Sentence(waits[0]))
		}
	}
}

// checkPhases needs each unfinished op in the log, and each op there with the phase that KubeBlocks has given it.
func (r *rules) checkPhases() {
	for _, op := range r.world.List(record.KindOpsRequest) {
		state, logged := r.states[op.UID]
		phase := record.As[opsv1.OpsRequest](op).Status.Phase
		if !logged && !phase.Final() || logged && state.Status.Phase != phase {
			r.report(9, "%s is %q, and %q in the log", op.Name, phase, state.Status.Phase)
		}
	}
}

func (r *rules) checkEnd() {
	r.checkJournal()
	r.checkTasksStartOnce()
	r.checkWrites()
	r.checkReplay()
	r.checkEndings()
}

// checkEndings needs each ending shown, and the finalizer gone, once all is quiet.
func (r *rules) checkEndings() {
	for _, state := range r.states {
		request := r.request(state)
		if request == nil || !r.engine.Quiet() || !state.Status.Phase.Final() || state.Observed || r.observing() {
			continue
		}
		if request.Status.Phase != state.Status.Phase || len(request.Finalizers) > 0 {
			r.report(7, "%s ended %s, and its object has %q and %v", state.Name, state.Status.Phase, request.Status.Phase, request.Finalizers)
		}
	}
}

func (r *rules) checkReplay() {
	err := r.engine.Views.Read(func(tx *store.Tx) error {
		for _, recorded := range r.engine.Log {
			if recorded.Decision == nil {
				continue
			}
			if verdict, err := replay.Current().Check(tx, recorded); err != nil || verdict.Diff != "" {
				return fmt.Errorf("decision %d: %v\n%s", recorded.Seq, err, verdict.Diff) //nolint:errorlint // It may be nil.
			}
		}
		return nil
	})
	if err != nil {
		r.report(8, "%v", err)
	}
}
