package scenarios

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/test/model"
)

// rules checks, throughout a run, the eight rules of docs/ops.md. What the
// engine claims is read from its log, and what is true from the model.
type rules struct {
	engine *model.Engine
	world  *model.World
	// states holds the latest of each op, by UID.
	states map[string]record.OpState
	broken []string
}

func newRules(e *model.Engine) *rules {
	r := &rules{engine: e, world: e.World, states: map[string]record.OpState{}}
	e.Recorded = func(recorded *record.Record) {
		if recorded.Decision != nil {
			for _, state := range recorded.Decision.Ops {
				r.checkState(state)
			}
		}
	}
	return r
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
	r.checkProgress(state)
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
	switch status.Phase {
	case opsv1.OpsSucceed:
		r.checkSucceed(state)
	case opsv1.OpsFailed:
		for _, e := range r.world.Journal() {
			if e.Step != nil && e.Step.Op == state.UID && slices.Contains([]model.EntryKind{model.SpecChanged, model.Deleted, model.Resized}, e.Kind) && e.Ref.Kind != record.KindOpsRequest && r.request(state).Spec.Type != opsv1.TypeSwitchover {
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
	for _, state := range r.states {
		request := r.request(state)
		if state.Status.Phase.Final() || request == nil || request.Status.Phase.Final() {
			continue
		}
		if len(state.Waits) == 0 {
			r.report(1, "%s is %s with no step and no wait", state.Name, state.Status.Phase)
		}
		for _, w := range state.Waits {
			if w.Reason == "" || w.Object == "" || w.Since.IsZero() || w.Detail == "" || w.Next == "" || len(w.Evidence) == 0 {
				r.report(1, "%s has an incomplete wait: %+v", state.Name, w)
			}
			if name, queued := strings.CutPrefix(w.Object, "OpsRequest/"); queued && w.Reason == record.ReasonQueued {
				if ahead := r.world.Get(model.Ref(record.KindOpsRequest, name)); ahead == nil || r.states[ahead.UID].Status.Phase.Final() {
					r.report(7, "%s is queued behind %s, which has ended", state.Name, name)
				}
			}
		}
		shown := meta.FindStatusCondition(request.Status.Conditions, opsv1.ConditionWaiting)
		if len(state.Waits) > 0 && shown == nil && r.engine.Quiet() {
			r.report(1, "the status of %s does not show its wait", state.Name)
		}
	}
}

func (r *rules) checkEnd() {
	r.checkJournal()
	r.checkReplay()
	for _, state := range r.states {
		if request := r.request(state); request != nil && r.engine.Quiet() && state.Status.Phase.Final() && (request.Status.Phase != state.Status.Phase || len(request.Finalizers) > 0) {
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
