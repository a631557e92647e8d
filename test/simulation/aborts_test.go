package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/store/view"
)

// timingBugs are planted in both modes in which opslog runs the ops.
var timingBugs = []bug{
	{"an abort is ignored", 4, moves{"abort"}, changeOps(func(o *record.Object) { delete(o.Annotations, apis.AnnotationAbort) }),
		checkEnds, "was aborted, and goes on"},
	{"an aborted op takes a last step", 4, moves{"abort"}, spoil(func(v *view.View, result *plan.Result) {
		for _, state := range result.Ops {
			if state.Status.Phase == opsv1.OpsAborted && v.Cluster() != nil {
				result.Steps = append(result.Steps, record.Step{Verb: record.VerbRead, Target: v.Cluster().Ref, Op: state.UID, Why: "a bug"})
			}
		}
	}), checkSafety, "was aborted, and takes the step"},
	{"the op behind an aborted one is not woken", 13, moves{"abort"}, func(v *view.View, now time.Time) plan.Result {
		misled := *v
		misled.Ops = slices.DeleteFunc(slices.Clone(v.Ops), func(op view.Op) bool {
			return op.State != nil && slices.ContainsFunc(op.State.Waits, wait.OpAhead.Is)
		})
		return plan.Plan(&misled, now)
	}, checkEnds, "which was aborted"},
	{"a schedule is ignored", 18, moves{"schedule"}, changeOps(func(o *record.Object) { delete(o.Annotations, apis.AnnotationNotBefore) }),
		checkSafety, "before its time"},
	{"a scheduled op holds its place in the queue", 43, moves{"schedule"}, func(v *view.View, now time.Time) plan.Result {
		return changeOps(func(o *record.Object) {
			if at, _ := time.Parse(time.RFC3339, o.Annotations[apis.AnnotationNotBefore]); now.Before(at) {
				delete(o.Annotations, apis.AnnotationNotBefore)
				o.Annotations[apis.AnnotationPaused] = "true"
			}
		})(v, now)
	}, checkEnds, "whose time has not come"},
	{"an abort lifts a pause", 195, moves{"pause-and-abort"}, spoil(func(_ *view.View, result *plan.Result) {
		m := &result.Memory
		m.Components, m.Held = maps.Clone(m.Components), maps.Clone(m.Held)
		for name, memory := range m.Components {
			memory.Hold = nil
			m.Components[name] = memory
		}
		for name, memory := range m.Held {
			memory.Hold = nil
			m.Held[name] = memory
		}
	}), checkSafety, "its roll goes on"},
}
