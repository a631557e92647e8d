package scenarios

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

func TestEachRuleCatchesAPlantedBug(t *testing.T) {
	inState := func(change func(*record.OpState)) func(*view.View, *plan.Result) {
		return func(_ *view.View, result *plan.Result) {
			for i, state := range result.Ops {
				if state.Status.Progress == "1/3" {
					change(&result.Ops[i])
				}
			}
		}
	}
	end := func(phase opsv1.OpsPhase) func(*view.View, *plan.Result) {
		return inState(func(s *record.OpState) {
			s.Status.Phase, s.Status.CompletionTimestamp, s.Waits = phase, &metav1.Time{Time: s.Started}, nil
		})
	}
	alsoDelete := func(kind record.Kind, name string) func(*view.View, *plan.Result) {
		return func(v *view.View, result *plan.Result) {
			if len(result.Steps) > 0 && result.Steps[0].Verb == record.VerbDelete && result.Steps[0].Target.Name == "c-db-2" {
				result.Steps = append(result.Steps, draft.Delete(v.Get(kind, name), "a bug"))
			}
		}
	}
	for rule, bug := range map[string]func(*view.View, *plan.Result){
		"rule 1": inState(func(s *record.OpState) { s.Waits = nil }),
		"rule 2": end(opsv1.OpsSucceed),
		"rule 3": end(opsv1.OpsFailed),
		"rule 4": inState(func(s *record.OpState) { s.Status.Progress = "4/3" }),
		"rule 5": alsoDelete(record.KindClaim, "data-c-db-2"),
		"rule 6": alsoDelete(record.KindPod, "c-db-1"),
		"rule 7": inState(func(s *record.OpState) { s.Status.Phase = opsv1.OpsAborted }),
		"rule 8": inState(func(s *record.OpState) { s.Alarm = true }),
	} {
		t.Run(rule, func(t *testing.T) {
			s := &scenario{t: t}
			s.begin(&datadriven.TestData{})
			s.engine.Plan = func(v *view.View, now time.Time) plan.Result {
				result := plan.Plan(v, now)
				// The planner stops at the first pod done, so that it cannot put its bug right.
				if len(v.Ops) == 0 || v.Ops[0].State == nil || !slices.Contains([]string{"1/3", "4/3"}, v.Ops[0].State.Status.Progress) {
					bug(v, &result)
				} else {
					result = plan.Result{}
				}
				return result
			}
			s.submitOp("op", "restart: {}")
			s.runUntil(runLimit, s.engine.Quiet)
			if s.rules.checkEnd(); !slices.ContainsFunc(s.rules.broken, func(text string) bool { return strings.HasPrefix(text, rule) }) {
				t.Errorf("the rules found only %q", s.rules.broken)
			}
		})
	}
}

func TestAModeThatWritesTooMuchIsCaught(t *testing.T) {
	for _, mode := range besideKubeBlocks {
		s := &scenario{t: t, mode: mode}
		s.begin(&datadriven.TestData{})
		s.engine.Plan = func(v *view.View, now time.Time) plan.Result {
			result := plan.Plan(v, now)
			if pod := v.Get(record.KindPod, "c-db-1"); result.Changed && pod != nil && !pod.Terminating() && len(v.Results) == 0 {
				result.Steps = append(result.Steps, draft.Delete(pod, "a bug"))
			}
			return result
		}
		s.submitOp("op", "stop: []")
		s.runUntil(runLimit, s.engine.Quiet)
		wrote := func(text string) bool {
			return strings.HasPrefix(text, "rule 9: in "+string(mode)+" mode the engine wrote")
		}
		if s.rules.checkEnd(); !slices.ContainsFunc(s.rules.broken, wrote) {
			t.Errorf("in %s mode the rules found only %q", mode, s.rules.broken)
		}
	}
}
