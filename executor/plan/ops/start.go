package ops

import (
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// start brings back the pods of stopped components, on their claims. It is no scale-out: nothing joins.
var start = kind{
	condition: "Starting", reason: "StartCluster",
	harmless:       always,
	phases:         append(slices.Clip(up), appsv1.ClusterUpdating, appsv1.ClusterStopping, appsv1.ClusterStopped),
	everyByDefault: true, ignoresForce: true, awaitsPhase: true,
	components: func(o *op) []string { return listed(o.spec.Start) },

	save: func(o *op) {
		o.spare(func(g *layout.Group) bool { return !g.Spec.Stop && g.Phase == appsv1.ComponentRunning })
	},

	edit: func(o *op) (changes []draft.Change) {
		for _, g := range o.groups() {
			if g.Spec.Stop {
				changes = append(changes, set(g.Name, g.Path+"/stop", "stop", nil, "true", "false")...)
			}
		}
		return changes
	},

	expect: func(o *op) []target { return o.everyPod(o.created) },
}
