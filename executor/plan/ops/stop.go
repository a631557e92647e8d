package ops

import (
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// stop removes the pods of components, and keeps their claims and their counts.
var stop = kind{
	condition: "Stopping", reason: "StopStarted",
	phases:         append(slices.Clip(up), appsv1.ClusterUpdating),
	everyByDefault: true, awaitsPhase: true,
	components: func(o *op) []string { return listed(o.spec.Stop) },

	// Whatever needs the pods could never finish, and would keep a Start in the queue.
	overrides: func(o, earlier *op) bool {
		return (earlier.kind.needsPods || earlier.spec.Type == opsv1.TypeStart) && o.sharesComponent(earlier)
	},

	save: func(o *op) {
		o.spare(func(g *layout.Group) bool { return g.Spec.Stop && g.Phase == appsv1.ComponentStopped })
		// A pod that an unfinished scale-in has left goes too, and so it counts.
		o.noteSurplus(func(c *layout.Component, name string) bool { return c.Pod(name) != nil })
	},

	edit: func(o *op) (changes []draft.Change) {
		for _, g := range o.groups() {
			if !g.Spec.Stop {
				changes = append(changes, set(g.Name, g.Path+"/stop", "stop", true, "false", "true")...)
			}
		}
		return changes
	},

	expect: func(o *op) []target { return append(o.everyPod(o.deleted), o.surplus(o.deleted)...) },
}
