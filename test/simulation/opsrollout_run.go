package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/model/manager"
	"github.com/opslog/opslog/test/scenarios/standard"
)

// rolloutRun is one rolloutScript being played. Of a run it has the agenda, the weather and the story, and none of the checks of pods.
type rolloutRun struct {
	*run
	rolloutScript

	// made holds the op of each Cluster that has had one.
	made map[record.Key]*madeOp
	// deniedSince holds the namespaces in which the author has no right.
	deniedSince map[string]time.Time
	// diesWithLog says that the engine's next death takes its log.
	diesWithLog bool
}

func playRollout(s rolloutScript, p planner) *rolloutRun {
	e := model.NewEngine(model.New(model.Options{Webhook: true}))
	r := &rolloutRun{
		run: &run{plan: p, counts: map[string]int{}, engine: e, start: e.World.Now()}, rolloutScript: s,
		made: map[record.Key]*madeOp{}, deniedSince: map[string]time.Time{},
	}
	r.world = e.World
	if r.must(r.setUp()); r.breach != nil {
		return r
	}
	e.Hooks = model.Hooks{Crash: r.crashes, Watch: r.watch, Do: r.take, Plan: p, Recorded: r.hear}
	r.world.Denies = func(review record.Review) bool { return !r.deniedSince[review.Namespace].IsZero() }
	r.start = r.now()
	r.after(0, func() { r.must(r.world.Put(author, s.manifest())) })
	for _, c := range s.cues {
		r.after(c.at, func() {
			if text := c.move.play(r, newDice(c.dice, 3)); text != "" {
				r.counts["move/"+c.move.name]++
				r.tell("%s: %s", c.move.name, text)
			}
		})
	}
	for len(r.agenda) > 0 && r.breach == nil {
		first := r.agenda[0]
		r.goOn(first.at.Sub(r.now()), func() bool { return false })
		r.agenda = r.agenda[1:]
		r.world.Advance(first.at)
		first.do()
	}
	r.seeThrough()
	r.checkReplay()
	return r
}

func (r *rolloutRun) setUp() error {
	e, s := r.engine, r.rolloutScript
	e.SetMode(s.mode)
	if e.SkipDecoding = !s.decoded; s.debounce {
		e.Debounce = executor.Debounce
	}
	err := r.world.Apply(user, standard.Definitions)
	add := func(ref record.Ref, tier string) {
		cluster, failure := standard.Cluster(ref.Name, standard.Changes{Component: fields{"replicas": 1}})
		cluster["metadata"] = fields{"namespace": ref.Namespace, "name": ref.Name, "labels": fields{"tier": tier}}
		err = errors.Join(err, failure, r.world.Put(user, cluster))
	}
	for i := range s.clusters {
		add(target(i), "gold")
	}
	add(model.Ref(record.KindCluster, unselected), "tin")
	if s.mode == record.ModeOperate {
		manager.Start(r.world, false)
		r.world.Advance(r.now().Add(3 * time.Minute))
	}
	_, failure := e.Settle(time.Hour)
	return errors.Join(err, failure)
}

func (r *rolloutRun) rollout() *opslogv1.OpsRollout {
	return record.As[opslogv1.OpsRollout](r.world.Get(rolloutRef))
}

func (r *rolloutRun) goOn(limit time.Duration, done func() bool) bool {
	reached, err := r.engine.RunUntil(limit, func() bool {
		if r.diesWithLog && !r.engine.Up() {
			r.loseLog(r.engine.Downtime)
		}
		r.read = len(r.world.Journal())
		return r.breach != nil || done()
	})
	if err != nil {
		r.fail(checkEnds, "the engine stops: %v", err)
	}
	return reached
}

func (r *rolloutRun) loseLog(downtime time.Duration) {
	r.checkReplay()
	r.engine.LoseLog(downtime)
	r.diesWithLog = false
	r.bite("lost-log")
	r.tell("the log is lost")
	for _, op := range r.made {
		op.inLog = false
	}
}

// take stands between the engine and the World.
func (r *rolloutRun) take(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	before := len(r.world.Journal())
	if step.MadeFor != nil {
		r.checkMayMake(step)
	}
	object, failure := r.send(ctx, step)
	for _, e := range r.world.Journal()[before:].Of(record.KindOpsRequest, model.Created) {
		r.checkMade(e)
	}
	return object, failure
}

// hear reads what the engine claims of ops, and of the OpsRollout.
func (r *rolloutRun) hear(recorded *record.Record) {
	d := recorded.Decision
	if d == nil {
		return
	}
	r.decisions++
	for _, state := range d.Ops {
		op := r.made[d.Cluster]
		if op == nil || op.uid != state.UID {
			continue
		}
		// An old version of an op that is gone can reach a log that never saw it end.
		exists := r.world.Get(record.Ref{Kind: record.KindOpsRequest, Namespace: d.Cluster.Namespace, Name: state.Name}) != nil
		if exists || op.ended.IsZero() {
			op.claim(state.Status.Phase, d.Now)
		}
	}
	if state := d.Memory.OpsRollout; state != nil && !state.Phase.Final() && len(d.Steps)+len(d.Memory.Waits) == 0 {
		r.fail(checkWaits, "the OpsRollout is %s with no step and no wait", state.Phase)
	}
}

// seeThrough ends all faults, and does what only a person can, until the OpsRollout has ended.
func (r *rolloutRun) seeThrough() {
	r.goOn(time.Minute, r.engine.Quiet)
	r.agenda, r.weather, r.diesWithLog = nil, weather{}, false
	r.world.ClearFaults("", "")
	clear(r.deniedSince)
	r.tell("faults stop")
	r.steer(apis.AnnotationPaused, "false")
	r.steer(opslogv1.AnnotationReleased, "true")
	for range r.clusters + 1 {
		if !r.goOn(recovery, r.engine.Quiet) {
			r.fail(checkEnds, "the engine is still at work %s after the faults stopped", recovery)
		}
		if rollout := r.rollout(); rollout == nil || rollout.Status.Phase.Final() || r.breach != nil {
			break
		}
		r.counts["stopped until resumed"]++
		r.tell("a person looks: %s", r.resumePast())
	}
	r.checkOutcome()
}

// smallest returns the run of the script, less every cue that its breach can do without.
func (r *rolloutRun) smallest() *rolloutRun {
	for i := len(r.cues) - 1; i >= 0 && r.breach != nil; i-- {
		s := r.rolloutScript
		s.cues = slices.Delete(slices.Clone(s.cues), i, i+1)
		if smaller := playRollout(s, r.plan); smaller.breach != nil && smaller.breach.rule == r.breach.rule {
			r = smaller
		}
	}
	return r
}

func (r *rolloutRun) narrate() string {
	_, story, _ := strings.Cut(r.run.narrate(), "\n")
	return fmt.Sprintf("In %s mode, %s\n%s", r.mode, r.rolloutScript, story)
}
