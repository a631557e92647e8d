package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/store/view"
)

// customBugs are planted in both modes in which opslog runs the ops.
var customBugs = []bug{
	{"a task that was removed unseen is tried again", 41, moves{"Custom", "tasks-removed-unseen"},
		func(v *view.View, now time.Time) plan.Result {
			for _, op := range v.Ops {
				if op.State == nil {
					continue
				}
				for _, ref := range view.Tasks(op.Object, &op.State.Status) {
					if gone := v.Worker(ref); gone != nil && gone.Gone && ref.Kind == record.KindPod {
						defer func(was *record.Pod) { gone.Pod = was }(gone.Pod)
						gone.Pod = &record.Pod{Phase: corev1.PodFailed}
					}
				}
			}
			return plan.Plan(v, now)
		}, checkOnce, "a task starts again"},
	{"a Job is taken to be done once it exists", 3, moves{"Custom"}, mislead(record.KindJob, func(o *record.Object) {
		o.Task = &record.Task{Phase: "Complete"}
	}), checkOnce, "no pod of it has"},
	{"a pause does not hold the next action", 96, moves{"Custom", "pause"}, changeOps(func(o *record.Object) {
		if o.Labels[apis.LabelOpsType] == "Custom" {
			delete(o.Annotations, apis.AnnotationPaused)
		}
	}), checkSafety, "is paused, and starts an action"},
}
