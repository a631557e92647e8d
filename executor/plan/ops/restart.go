package ops

import (
	"cmp"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// noteStamp holds the time that a restart puts on its components.
const noteStamp = "stamp"

// restart replaces every pod of components, by giving them a later restart annotation.
var restart = opType{
	condition: "Restarting", reason: "RestartStarted",
	phases: up, needsPods: true, awaitsPhase: true,
	componentNames: func(o *op) []string { return listed(o.spec.Restart) },
	overrides:      sameTypeAndComponent,

	// The annotation has whole seconds, and a second restart within one must still differ from the first.
	save: func(o *op) {
		stamp := o.state.Started.Truncate(time.Second)
		later := func(annotations map[string]string) {
			if last := restartedAt(annotations); !last.Before(stamp) {
				stamp = last.Truncate(time.Second).Add(time.Second)
			}
		}
		for _, c := range o.components() {
			later(c.Spec.Annotations)
			for _, its := range c.InstanceSets {
				for _, pod := range its.Pods {
					later(pod.Annotations)
				}
			}
		}
		o.note(noteStamp, stamp.UTC().Format(time.RFC3339))
	},

	edit: func(o *op) (changes []draft.Change) {
		stamp := restartStamp(o)
		for _, c := range o.components() {
			if restartedAt(c.Spec.Annotations).Before(stamp) {
				text := stamp.UTC().Format(time.RFC3339)
				change := draft.MapEntries(c.Path+"/annotations", c.Spec.Annotations, apis.AnnotationRestart, text)[0]
				changes = append(changes, set(c.Name, change.Path, "annotations["+apis.AnnotationRestart+"]", change.Value, cmp.Or(c.Spec.Annotations[apis.AnnotationRestart], "unset"), text)...)
			}
		}
		return changes
	},

	expect: func(o *op) []target {
		stamp := restartStamp(o)
		return o.everyPod(func(its *layout.InstanceSet, name string) target {
			return o.rolled(its, name, func(pod *record.Object) bool { return !restartedAt(pod.Annotations).Before(stamp) })
		})
	},
}

// restartStamp is the op's own stamp or, for one that we did not start, its start.
func restartStamp(o *op) time.Time {
	if stamp, err := time.Parse(time.RFC3339, o.state.Notes[noteStamp]); err == nil {
		return stamp
	}
	return o.state.Started.Truncate(time.Second)
}

// restartedAt is zero for an annotation that is missing or no time.
func restartedAt(annotations map[string]string) time.Time {
	t, _ := time.Parse(time.RFC3339, annotations[apis.AnnotationRestart])
	return t
}
