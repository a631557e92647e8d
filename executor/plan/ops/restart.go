package ops

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// noteRestartTime holds the time that a restart puts on its components.
var noteRestartTime = timeNote("stamp")

// restart replaces every pod of components, by giving them a later restart annotation.
var restart = opType{
	condition: "Restarting", reason: "RestartStarted",
	phases: up, rolls: true, needsPods: true, awaitsPhase: true, survivesSync: true,
	componentNames: func(o *op) []string { return listed(o.spec.Restart) },
	overrides:      sameTypeAndComponent,

	// The annotation has whole seconds, and a second restart within one must still differ from the first.
	save: func(o *op) {
		at := o.state.Started.Truncate(time.Second)
		later := func(annotations map[string]string) {
			if last := restartedAt(annotations); !last.Before(at) {
				at = last.Truncate(time.Second).Add(time.Second)
			}
		}
		for _, c := range o.components() {
			for _, owner := range annotated(c) {
				later(owner.Spec.Annotations)
			}
			for _, its := range c.InstanceSets {
				for _, pod := range its.Pods {
					later(pod.Annotations)
				}
			}
		}
		noteRestartTime.set(o, at)
	},

	edit: func(o *op) (changes []draft.Change) {
		at := restartTime(o)
		for _, c := range o.components() {
			for _, owner := range annotated(c) {
				changes = append(changes, stampRestart(owner, at)...)
			}
		}
		return changes
	},

	expect: func(o *op) []target {
		at := restartTime(o)
		return o.everyPod(func(its *layout.InstanceSet, name string) target {
			return o.rolled(its, name, func(pod *record.Object) bool { return !restartedAt(pod.Annotations).Before(at) })
		})
	},

	undo: undo{impossible: "a restart has no inverse: the old pods are gone"},
}

// annotated returns a component, and those of its shard templates whose annotations replace its own.
func annotated(c *layout.Component) []*layout.Component {
	inherits := func(shards *layout.Component) bool { return shards.ShardTemplate.Annotations == nil }
	return append([]*layout.Component{c}, slices.DeleteFunc(c.ShardTemplates(), inherits)...)
}

func stampRestart(c *layout.Component, at time.Time) []draft.Change {
	if !restartedAt(c.Spec.Annotations).Before(at) {
		return nil
	}
	was, wanted := cmp.Or(c.Spec.Annotations[apis.AnnotationRestart], "unset"), formatTime(at)
	change := draft.MapEntries(c.Path+"/annotations", c.Spec.Annotations, apis.AnnotationRestart, wanted)[0]
	return set(c.Name, change.Path, fieldPrefix(c)+"annotations["+apis.AnnotationRestart+"]", change.Value, was, wanted)
}

// restartTime is the one that the op noted or, for one that we did not start, its start.
func restartTime(o *op) time.Time {
	return cmp.Or(noteRestartTime.get(o), o.state.Started.Truncate(time.Second))
}

// restartedAt is zero for an annotation that is missing or no time.
func restartedAt(annotations map[string]string) time.Time {
	return parseTime(annotations[apis.AnnotationRestart])
}
