package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
	"github.com/opslog/opslog/test/model"
)

// recovery is how long the engine has, once faults stop, to end every op and go quiet.
const recovery = 30 * time.Minute

// check names one of the things that must hold.
type check string

const (
	checkSafety   check = "safety"
	checkLastCopy check = "last copy"
	checkOnce     check = "once and true"
	checkWaits    check = "step or wait"
	checkEnds     check = "ends"
	checkReplay   check = "replay"
	checkWrites   check = "writes"
	checkPhase    check = "KubeBlocks' phase"
	checkQuiet    check = "quiet when idle"
	checkHarness  check = "the simulation itself"
)

// breach is the first check that a run broke.
type breach struct {
	check check
	// rule is the same for breaches of one kind, and text says what happened.
	rule, text string
}

type planner func(*view.View, time.Time) plan.Result

// run is one script being played.
type run struct {
	script
	truth
	ledger
	weather
	steering
	beside
	tasks
	engine *model.Engine
	plan   planner
	start  time.Time
	// agenda is in order of time, and deferred are the cues that wait for a step.
	agenda   []appointment
	deferred []cue
	ops      []*op
	// reverted says that another writer has changed the spec, and may have undone an edit.
	reverted bool
	// orphaned says that the Cluster was deleted without its dependents.
	orphaned bool
	// nextNotBefore is the time for which the next op is scheduled, or zero.
	nextNotBefore time.Time
	// busy holds within a turn.
	busy bool

	counts    map[string]int
	decisions int
	story     []line
	breach    *breach
}

type appointment struct {
	at time.Time
	do func()
}

type line struct {
	at time.Time
	// entries is how much of the World's journal came before it.
	entries int
	text    string
}

func play(s script, cache *clusterCache, p planner) *run {
	r := &run{script: s, plan: p, counts: map[string]int{}}
	e, err := cache.engine(s)
	if err != nil {
		r.breach = &breach{checkHarness, "", err.Error()}
		return r
	}
	r.engine, r.truth, r.start = e, newTruth(e.World), e.World.Now()
	if !r.standalone() {
		// The Cluster's creation is no part of the run, and KubeBlocks drains no shard.
		r.read, r.noDrain = len(e.World.Journal()), true
	}
	r.ledger = ledger{copies: map[string]*dataCopy{}, founded: map[string]bool{}, ledAtFirst: map[string]bool{}}
	r.hooksMoveData, r.provisioned, r.skipped = s.shape.Hooks == hooksMoveData, map[string]bool{}, map[string]bool{}
	for _, pod := range e.World.List(record.KindPod) {
		r.provisioned[workloadOf(pod)] = true
		r.ledAtFirst[pod.Name] = layout.Role(pod) == "leader"
	}
	r.tries = map[task][]string{}
	r.replicate()
	r.steering = steering{paused: map[string]time.Time{}, approved: map[string]bool{}}
	e.World.Webhook = slices.ContainsFunc(s.cues, func(c cue) bool { return slices.Contains(controls, c.move) })
	e.SkipDecoding = !s.decode
	if s.debounce {
		e.Debounce = executor.Debounce
	}
	e.Hooks = model.Hooks{Crash: r.crashes, Watch: r.watch, Do: r.step, Plan: p, Recorded: r.recorded}
	for _, c := range s.cues {
		r.after(c.at, func() {
			if c.steps == 0 {
				r.playCue(c)
			} else {
				r.deferred = append(r.deferred, c)
			}
		})
	}
	for len(r.agenda) > 0 && r.breach == nil {
		// A cue that is played during a step may make an appointment that is due sooner.
		first := r.agenda[0]
		if r.runUntil(first.at.Sub(r.now()), func() bool { return r.agenda[0].at.Before(first.at) }) {
			continue
		}
		r.agenda = r.agenda[1:]
		r.world.Advance(first.at)
		r.look()
		first.do()
		r.look()
	}
	r.recover()
	r.checkReplay()
	return r
}

func (r *run) standalone() bool { return r.mode == record.ModeStandalone }

func (r *run) observing() bool { return r.mode == record.ModeObserve }

func (r *run) now() time.Time { return r.world.Now() }

func (r *run) after(delay time.Duration, do func()) {
	a, i := appointment{r.now().Add(delay), do}, len(r.agenda)
	for i > 0 && r.agenda[i-1].at.After(a.at) {
		i--
	}
	r.agenda = slices.Insert(r.agenda, i, a)
}

func (r *run) playCue(c cue) {
	if r.cluster() == nil {
		return
	}
	if text := c.move.play(r, newDice(c.dice, 3)); text != "" {
		r.tell("%s: %s", c.move.name, text)
	}
}

func (r *run) runUntil(limit time.Duration, done func() bool) bool {
	reached, err := r.engine.RunUntil(limit, func() bool {
		r.busy = false
		r.look()
		r.busy = true
		return r.breach != nil || done()
	})
	if err != nil {
		r.fail(checkEnds, "the engine stops: %v", err)
	}
	return reached
}

// recover lets the last ops meet the faults that are armed, ends all faults, and does what only a person can.
func (r *run) recover() {
	r.runUntil(30*time.Second, r.engine.Quiet)
	r.deferred, r.agenda, r.weather = nil, nil, weather{}
	r.world.ClearFaults("", "")
	r.endOutages()
	r.disturbed = r.now()
	r.tell("faults stop")
	r.liftWindow()
	for again := true; again && r.breach == nil; again = r.skipPreTerminate() || r.unblock() {
		if !r.runUntil(recovery, r.engine.Quiet) {
			var waits []record.Wait
			for _, o := range r.unfinished() {
				waits = append(waits, o.claimed.Waits...)
			}
			r.fail(checkEnds, "the engine is still at work %s after the faults stopped, and the ops wait for %v", recovery, waits)
		}
		r.world.Advance(r.now().Add(2 * silence))
		r.look()
	}
	if r.checkEnd(); r.observing() {
		r.checkQuiet()
	}
}

// step stands between the engine and the World.
func (r *run) step(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	deferred := r.deferred
	r.deferred = nil
	for _, c := range deferred {
		if c.steps--; c.steps == 0 {
			r.playCue(c)
		} else {
			r.deferred = append(r.deferred, c)
		}
	}
	r.look()
	if o := r.customOp(step.Op); o != nil {
		r.checkCustomStep(o, step)
	} else {
		r.checkWrites(step)
		r.checkControls(step)
		r.checkAfterAbort(step)
		r.checkStep(step)
	}
	object, failure := r.send(ctx, step)
	if r.acted = r.now(); step.Action != nil && failure == nil {
		r.answered = append(r.answered, *step.Action)
	}
	r.look()
	return object, failure
}

// recorded reads what the engine claims. What is true comes from the World alone.
func (r *run) recorded(recorded *record.Record) {
	if recorded.Outcome != nil {
		r.acknowledge()
	}
	if recorded.Epoch != nil {
		r.answered, r.disturbed = nil, r.now()
	}
	if d := recorded.Decision; d != nil {
		r.look()
		r.decide(d.Now)
		r.allowForManager(d.Now)
		r.decisions, r.decided = r.decisions+1, d.Now
		for _, state := range d.Ops {
			if i := slices.IndexFunc(r.ops, func(o *op) bool { return o.uid == state.UID }); i >= 0 {
				if phase := state.Status.Phase; phase != r.ops[i].claimed.Status.Phase {
					r.tell("  %s is %s", state.Name, phase)
				}
				r.checkStart(r.ops[i], state)
				if o := r.customOp(state.UID); o != nil {
					r.checkTasks(o, state)
					o.claimed = state
					continue
				}
				r.checkClaimed(r.ops[i], state)
			}
		}
		r.checkTimings()
	}
}

// look brings the truth up to date, and applies the checks that hold at all times.
func (r *run) look() {
	for _, e := range r.news() {
		if e.OfWorker() {
			r.noteTask(e)
			continue
		}
		r.note(e)
		r.checkEntry(e)
		if r.standalone() {
			r.checkData(e)
			r.noteHook(e)
		} else {
			r.noteBeside(e)
		}
	}
	r.sample()
	if r.replicate(); r.observing() {
		r.checkObserved()
	} else {
		r.checkQueueFreed()
		r.checkWaits()
	}
}

func (r *run) cluster() *appsv1.Cluster { return record.As[appsv1.Cluster](r.world.Get(clusterRef)) }

func (r *run) tell(format string, args ...any) {
	if r.breach == nil {
		r.story = append(r.story, line{r.now(), r.read, fmt.Sprintf(format, args...)})
	}
}

func (r *run) fail(c check, format string, args ...any) {
	if r.breach == nil {
		r.tell("a check fails")
		r.breach = &breach{c, format, fmt.Sprintf(format, args...)}
	}
}

func (r *run) must(err error) {
	if err != nil {
		r.fail(checkHarness, "%v", err)
	}
}
