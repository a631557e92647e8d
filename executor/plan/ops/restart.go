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
var restart = kind{
	condition: "Restarting", reason: "RestartStarted",
	phases: up, needsPods: true, awaitsPhase: true,
	components: func(o *op) []string { return listed(o.spec.Restart) },
	overrides:  sameTypeAndComponent,

	// The annotation has whole seconds, and a second restart within one must still differ from the first.
	save: func(o *op) {
		stamp := o.state.Started.Truncate(time.Second)
		later := func(annotations map[string]string) {
			if last := restartedAt(annotations); !last.Before(stamp) {
				stamp = last.Truncate(time.Second).Add(time.Second)
			}
		}
		for _, g := range o.groups() {
			later(g.Spec.Annotations)
			for _, c := range g.Components {
				for _, pod := range c.Pods {
					later(pod.Annotations)
				}
			}
		}
		o.note(noteStamp, stamp.UTC().Format(time.RFC3339))
	},

	edit: func(o *op) (changes []draft.Change) {
		stamp := restartStamp(o)
		for _, g := range o.groups() {
			if restartedAt(g.Spec.Annotations).Before(stamp) {
				text := stamp.UTC().Format(time.RFC3339)
				c := draft.MapEntries(g.Path+"/annotations", g.Spec.Annotations, apis.AnnotationRestart, text)[0]
				changes = append(changes, set(g.Name, c.Path, "annotations["+apis.AnnotationRestart+"]", c.Value, cmp.Or(g.Spec.Annotations[apis.AnnotationRestart], "unset"), text)...)
			}
		}
		return changes
	},

	expect: func(o *op) []target {
		stamp := restartStamp(o)
		return o.everyPod(func(c *layout.Component, name string) target {
			return o.rolled(c, name, func(pod *record.Object) bool { return !restartedAt(pod.Annotations).Before(stamp) })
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
