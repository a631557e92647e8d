package ops

import (
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// start brings back the pods of stopped components, on their claims. It is no scale-out: nothing joins.
var start = opType{
	condition: "Starting", reason: "StartCluster",
	harmless:       always,
	phases:         append(slices.Clip(up), appsv1.ClusterUpdating, appsv1.ClusterStopping, appsv1.ClusterStopped),
	everyByDefault: true, ignoresForce: true, awaitsPhase: true,
	componentNames: func(o *op) []string { return listed(o.spec.Start) },

	save: func(o *op) {
		o.spare(func(c *layout.Component) bool { return !c.Spec.Stop && c.Phase == appsv1.ComponentRunning })
	},

	edit: func(o *op) (changes []draft.Change) {
		for _, c := range o.components() {
			if c.Spec.Stop {
				changes = append(changes, set(c.Name, c.Path+"/stop", "stop", nil, "true", "false")...)
			}
		}
		return changes
	},

	expect: func(o *op) []target { return o.everyPod(o.created) },

	undo: undo{fields: stopField, inverse: func(p *Past, inverse *Inverse) (err error) {
		inverse.Spec.Type = opsv1.TypeStop
		inverse.Spec.Stop, err = stoppedOrStarted(p)
		return err
	}},
}
