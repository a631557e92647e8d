package simulation

import (
	"slices"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/model/manager"
)

var modes = []record.Mode{record.ModeStandalone, record.ModeOperate, record.ModeObserve}

var (
	// standaloneOnly names the moves that the stand-in for KubeBlocks has no answer to.
	standaloneOnly = []string{"orphan-cluster", string(model.ResizeDeferred)}
	// needSteps names the faults that only an engine that takes steps can meet.
	needSteps = []string{
		"crash-" + string(model.BeforeStep), "crash-" + string(model.AfterStep), "lost-reply", "concurrent-write",
		string(model.WriteConflicts), string(model.Unreachable),
	}
)

// managerFaults lists what can go wrong in KubeBlocks' manager.
var managerFaults = []*move{
	{string(model.ManagerDown), 1, func(r *run, d dice) string {
		outage := &interval{from: r.now()}
		r.outages = append(r.outages, outage)
		return r.lasting(d, model.Fault{Kind: model.ManagerDown}, r.endOutages)
	}},
	{string(model.ControllerError), 1, func(r *run, d dice) string {
		of := pick(d, record.KindCluster, record.KindComponent, record.KindInstanceSet, record.KindOpsRequest)
		return r.lasting(d, model.Fault{Kind: model.ControllerError, Of: of}, func() {})
	}},
}

// managerCues draws from dice of its own, for about one script in three.
func managerCues(seed uint64, starts []time.Duration) []cue {
	d := newDice(seed, 6)
	return d.cues(managerFaults, pick(d, 0, 0, 0, 0, 1, 2), starts)
}

// playsIn reports whether a move means anything in a mode. KubeBlocks' ops controller ignores controls.
func (m *move) playsIn(mode record.Mode) bool {
	switch {
	case mode == record.ModeStandalone:
		return !slices.Contains(managerFaults, m)
	case slices.Contains(standaloneOnly, m.name):
		return false
	case mode == record.ModeObserve:
		return !slices.Contains(needSteps, m.name) && !slices.Contains(controls, m)
	}
	return true
}

func inMode(mode record.Mode, cues []cue) (kept []cue) {
	for _, c := range cues {
		if mode == record.ModeObserve {
			c.steps = 0
		}
		if c.move.playsIn(mode) {
			kept = append(kept, c)
		}
	}
	return kept
}

// beside is what a run knows of KubeBlocks' manager.
type beside struct {
	// outages are the times in which it was down. One that goes on has no end.
	outages []*interval
	// managerActed is when it last created or deleted a pod, or changed its image.
	managerActed time.Time
	// changes is the World's count of them, and changed when that last rose.
	changes int
	changed time.Time
}

func (r *run) endOutages() {
	for _, outage := range r.outages {
		if outage.to.IsZero() {
			outage.to = r.now()
		}
	}
}

// allowForManager moves the horizon back, since a role is news only once the manager has put it in a label.
func (r *run) allowForManager(now time.Time) {
	if r.standalone() {
		return
	}
	for _, outage := range r.outages {
		if outage.to.IsZero() || !outage.to.Add(manager.Latency).Before(now) {
			r.horizon = core.Sooner(r.horizon, outage.from.Add(-core.ProbeDelay))
		}
	}
	r.horizon = r.horizon.Add(-manager.Latency)
}

func (r *run) noteBeside(e model.Entry) {
	if e.Writer == model.ManagerWriter && e.Pod != nil && e.Kind != model.Patched {
		r.managerActed = e.Time
	}
	if r.checkHeld(e); r.observing() && e.Writer == view.Engine {
		r.fail(checkWrites, "in observe mode the engine writes: %s", e)
	}
}

// checkWrites judges a step by what the mode may write.
func (r *run) checkWrites(step record.Step) {
	runsOps := step.Target.Kind == record.KindCluster || step.Target.Kind == record.KindOpsRequest
	runsOps = runsOps || step.Verb == record.VerbDelete && r.underHold(step.Target)
	writesNothing := step.Verb == record.VerbRead || step.Verb == record.VerbAction
	operates := r.mode == record.ModeOperate && (runsOps || writesNothing)
	if !r.standalone() && !operates {
		r.fail(checkWrites, "in %s mode the engine takes the step %s %s", r.mode, step.Verb, step.Target)
	}
}

// checkFollowed holds a phase that the log gives an op against those that KubeBlocks has given it.
func (r *run) checkFollowed(o *op) {
	phase := o.claimed.Status.Phase
	deleted := phase == opsv1.OpsAborted && r.request(o) == nil
	if phase != "" && !deleted && !slices.Contains(o.phases, phase) {
		r.fail(checkPhase, "%s is %s in the log, and never was for KubeBlocks", o.name, phase)
	}
}

// caughtUp reports whether the engine has seen all that has happened, and has decided on it.
func (r *run) caughtUp() bool {
	if r.changes != r.world.Changes || !r.engine.Up() {
		r.changes, r.changed = r.world.Changes, r.now()
	}
	settled := r.now().Add(-r.engine.Debounce)
	onItsWay := func(i interval) bool { return !i.to.Before(settled) }
	quietSince := slices.MaxFunc([]time.Time{r.changed, r.disturbed}, time.Time.Compare)
	return r.engine.Up() && !r.busy && r.engine.Idle() && !quietSince.After(settled) && !slices.ContainsFunc(r.late, onItsWay)
}

// checkObserved needs each op in the log with KubeBlocks' phase and, until it ends, with a wait.
func (r *run) checkObserved() {
	if !r.caughtUp() {
		return
	}
	for _, o := range r.ops {
		switch logged := o.claimed.UID != ""; {
		case r.request(o) == nil, o.shown.Final() && !logged:
		case o.claimed.Status.Phase != o.shown:
			r.fail(checkPhase, "%s is %q for KubeBlocks, and %q in the log", o.name, o.shown, o.claimed.Status.Phase)
		case !o.shown.Final() && len(o.claimed.Waits) == 0:
			r.fail(checkWaits, "%s is %q with no wait", o.name, o.shown)
		}
	}
}

// checkQuiet starts the engine again on a World at rest, which must cost the log no more than the epoch.
func (r *run) checkQuiet() {
	r.engine.Kill(0)
	epoch := len(r.engine.Log)
	if r.runUntil(recovery, r.engine.Quiet); r.breach != nil {
		return
	}
	for _, recorded := range r.engine.Log[epoch+1:] {
		r.fail(checkQuiet, "nothing has changed, and the log gets a %s: %.600s", recorded.Type, recorded.Raw)
	}
}

// deleteEndedPod deletes a pod that will never run again, which KubeBlocks does not do. It reports whether there was one.
func (r *run) deleteEndedPod() bool {
	pods := r.world.List(record.KindPod)
	i := slices.IndexFunc(pods, layout.Ended)
	if i >= 0 {
		r.tell("a person deletes %s, which has ended", pods[i].Name)
		r.must(r.world.Delete(user, pods[i].Ref))
	}
	return i >= 0
}

// startForExpansion starts a component whose claims KubeBlocks grows only then, if a wait blames the spec. It reports whether it did.
func (r *run) startForExpansion() bool {
	c := r.cluster().DeepCopy()
	for _, o := range r.unfinished(opsv1.TypeVolumeExpansion) {
		if comp := (spec{Cluster: c}).component(o.component); comp.Stop && !comp.gone && o.waitsFor(record.ReasonSpecMismatch) {
			r.tell("a person starts %s", comp.name)
			comp.Stop = false
			r.rewrite(c.Spec)
			return true
		}
	}
	return false
}

// giveUpOnKubeBlocks gives up a running op if KubeBlocks itself cannot bring the Cluster to its spec. It reports whether it did.
func (r *run) giveUpOnKubeBlocks() bool {
	c := r.cluster()
	stuck := c.Status.ObservedGeneration != c.Generation
	for _, statuses := range []map[string]appsv1.ClusterComponentStatus{c.Status.Components, c.Status.Shardings} {
		for _, s := range statuses {
			rests := s.Phase == appsv1.ComponentRunning || s.Phase == appsv1.ComponentStopped
			stuck = stuck || !s.UpToDate || !rests
		}
	}
	for _, o := range r.unfinished() {
		if stuck && o.shown != opsv1.OpsPending && len(o.claimed.Waits) > 0 {
			r.counts["stuck under KubeBlocks/"+string(o.claimed.Waits[0].Reason)]++
			r.giveUp(o)
			return true
		}
	}
	return false
}
