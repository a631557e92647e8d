package opsrollout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/store/view"
)

// advance takes an OpsRollout that has its targets one step further.
func (p *planner) advance() {
	spec := &p.rollout.Spec
	if spec.After != "" && p.annotation(opslogv1.AnnotationReleased) == "" && p.state.Next == 0 {
		p.waits = append(p.waits, wait.SiteBefore.On(p.object, time.Time{}, wait.Facts{"site": spec.After}))
		p.waitIfPaused()
		return
	}
	p.state.Started = cmp.Or(p.state.Started, p.d.Now)
	p.regroup()
	p.stopAtFailures()
	p.stopAtStuckOps()
	done, last := !slices.ContainsFunc(p.state.Batch, unfinished), p.state.Next == p.state.Total
	// After the last batch, only a later site has anything to gain from more waiting.
	finishing := done && last && !spec.SiteFollows()
	if !finishing || len(p.state.Broke) > 0 {
		p.watchUpdated()
	}
	if !done || len(p.waits) > 0 {
		p.state.Steady = time.Time{}
	} else if !finishing {
		p.soak()
	}
	p.waitIfPaused()

	switch held := len(p.waits) > 0; {
	case held:
		p.state.Allowed = time.Time{}
	case !done:
		p.makeOps()
	case last:
		p.end(opslogv1.RolloutSucceed, "It is done.")
	// A write of the status holds only the latest batch.
	case p.targetsShown():
		p.nextBatch()
	}
	p.tellOfBatch()
}

func unfinished(t record.TargetState) bool { return !t.Phase.Final() }

func (p *planner) waitIfPaused() {
	if record.Paused(p.object.Annotations) {
		p.waits = append(p.waits, wait.OpsRolloutPaused.On(p.object, time.Time{}, wait.Facts{"by": p.object.Stamps[record.StampPaused]}))
	}
}

// batchEnd returns the index after the batch that begins at start.
func (p *planner) batchEnd(start int) int {
	spec, end := &p.rollout.Spec, start+p.canariesWanted(start)
	if end == start {
		for end < p.state.Total && spec.BatchOf(end) == spec.BatchOf(start) {
			end++
		}
	}
	return end
}

func (p *planner) nextBatch() {
	s := &p.state
	end := p.batchEnd(s.Next)
	for _, t := range s.Batch {
		s.Retire(t)
	}
	s.Batch, s.Steady, s.Allowed = nil, time.Time{}, time.Time{}
	for ; s.Next < min(end, s.Total); s.Next++ {
		s.Batch = append(s.Batch, record.TargetState{Index: s.Next, Phase: opslogv1.TargetPending})
	}
}

// canariesWanted returns how many are still to be tried from an index on. A skipped one has shown nothing, so the next takes its place.
func (p *planner) canariesWanted(index int) int {
	tried := index
	for _, t := range slices.Concat(p.state.Exceptions, p.state.Batch) {
		if t.Index < index && t.Phase == opslogv1.TargetSkipped {
			tried -= min(1+t.Alike, index-t.Index)
		}
	}
	return max(p.rollout.Spec.Canaries()-tried, 0)
}

func (p *planner) canaryFact(index int) string {
	if p.canariesWanted(index) > 0 {
		return "true"
	}
	return ""
}

// track brings the batch up to date with its ops.
func (p *planner) track() {
	var missing []*record.TargetState
	var reads []record.Step
	for i := range p.state.Batch {
		t := &p.state.Batch[i]
		switch op := p.opOf(*t); {
		case t.Phase.Final():
		case op != nil:
			p.follow(t, op)
		case t.InDoubt:
			missing = append(missing, t)
			reads = append(reads, record.Step{Verb: record.VerbRead, Target: p.opRef(t.Index), Why: "confirm that the op is gone"})
		}
	}
	if p.read(reads...) {
		for _, t := range missing {
			finish(t, opslogv1.TargetFailed, "its op is gone or was never made, and the log does not say which")
			t.InDoubt = true
		}
	}
}

// opOf returns the op that has a target's name, or nil.
func (p *planner) opOf(t record.TargetState) (named *view.Op) {
	ref := p.opRef(t.Index)
	for i, op := range p.v.Ops {
		if op.Object.UID == t.OpUID {
			return &p.v.Ops[i]
		}
		if op.Object.Ref == ref {
			named = &p.v.Ops[i]
		}
	}
	return named
}

func (p *planner) follow(t *record.TargetState, op *view.Op) {
	// A deletion may say no more than the UID.
	labelled := op.Object.Labels[opslogv1.LabelRollout] == p.ref.Name || op.Object.Manifest == nil
	if t.OpUID != op.Object.UID && (!labelled || op.Object.Cluster != "" && op.Object.Key() != p.targets[t.Index].Key) {
		finish(t, opslogv1.TargetFailed, "an op that it did not make has the name "+op.Object.Name)
		return
	}
	*t = record.TargetState{Index: t.Index, Phase: opslogv1.TargetRunning, OpUID: op.Object.UID}
	if op.State == nil || !op.State.Status.Phase.Final() {
		return
	}
	if status := op.State.Status; status.Phase == opsv1.OpsSucceed {
		finish(t, opslogv1.TargetSucceed, "")
	} else {
		finish(t, opslogv1.TargetFailed, endingOf(status))
	}
}

func endingOf(status opsv1.OpsRequestStatus) string {
	text := "its op ended " + string(status.Phase)
	if n := len(status.Conditions); n > 0 && status.Conditions[n-1].Message != "" {
		text += ": " + strings.TrimSuffix(status.Conditions[n-1].Message, ".")
	}
	return text
}

func finish(t *record.TargetState, phase opslogv1.TargetPhase, message string) {
	*t = record.TargetState{Index: t.Index, Phase: phase, Message: clip(message)}
}

// clip keeps a status with a message for every target within what the API server stores.
func clip(message string) string { return fmt.Sprintf("%.200s", message) }

// dropUnmade takes back the claim on the targets that will get no op after all. One whose op may have been made is looked for.
func (p *planner) dropUnmade() {
	for i, t := range p.state.Batch {
		switch {
		case t.Phase != opslogv1.TargetRunning || !unmade(t):
		case t.Sent:
			p.state.Batch[i].InDoubt = true
		default:
			p.state.Batch[i].Phase = opslogv1.TargetPending
		}
	}
}

// stopAtFailures stops at each failure that nobody has looked at, if it is a canary's or there are too many.
func (p *planner) stopAtFailures() {
	failed := slices.DeleteFunc(slices.Concat(p.state.Exceptions, p.state.Batch), func(t record.TargetState) bool {
		return t.Phase != opslogv1.TargetFailed
	})
	canaries := 0
	for canaries < len(failed) && p.canariesWanted(failed[canaries].Index) > 0 {
		canaries++
	}
	tolerated := int(p.rollout.Spec.MaxFailures)
	for i, t := range failed {
		// The first so many are tolerated for good, and need no resume. One that is in doubt may be a forgery.
		if withinLimit := i >= canaries && i-canaries < tolerated && !t.InDoubt; withinLimit || p.passed(t.Index) {
			continue
		}
		facts := wait.Facts{"op": p.opRef(t.Index).Name, "message": t.Message, "canary": p.canaryFact(t.Index)}
		if i >= canaries && tolerated > 0 && !t.InDoubt {
			facts["tolerated"] = strconv.Itoa(tolerated)
		}
		p.stopAt(t.Index, p.onTarget(wait.TargetFailed, t.Index, time.Time{}, p.facts(facts), 0))
	}
}

// stopAtStuckOps stops at each op that needs a person, or is queued at a Cluster that does.
func (p *planner) stopAtStuckOps() {
	for _, t := range p.state.Batch {
		op := p.opOf(t)
		if t.Phase != opslogv1.TargetRunning || op == nil || op.State == nil {
			continue
		}
		waits := op.State.Waits
		if slices.ContainsFunc(waits, func(w record.Wait) bool { return w.Reason == record.ReasonQueued }) {
			waits = p.waitsOf(t.Index)
		}
		if i := slices.IndexFunc(waits, p.needsPerson); i >= 0 {
			facts := p.facts(wait.Facts{"op": op.Object.Name, "object": waits[i].Object, "reason": string(waits[i].Reason)})
			p.waits = append(p.waits, p.onTarget(wait.TargetNeedsPerson, t.Index, time.Time{}, facts, op.Decision))
		}
	}
}

// tellOfBatch adds the wait for the first target of the batch that is not done.
func (p *planner) tellOfBatch() {
	left := slices.DeleteFunc(slices.Clone(p.state.Batch), func(t record.TargetState) bool { return t.Phase.Final() })
	held := len(p.waits) > 0 && !slices.ContainsFunc(left, func(t record.TargetState) bool { return t.OpUID != "" })
	if len(left) == 0 || held {
		return
	}
	first := left[0].Index
	facts := wait.Facts{"op": p.opRef(first).Name, "canary": p.canaryFact(first)}
	if len(left) > 1 {
		facts["others"] = strconv.Itoa(len(left) - 1)
	}
	// The op's own waits say when it needs a person.
	p.waits = append(p.waits, diagnose.WithTimeout(p.onTarget(wait.BatchRuns, first, time.Time{}, facts, 0), diagnose.Never))
}
