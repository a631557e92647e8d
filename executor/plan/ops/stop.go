package ops

import (
	"errors"
	"regexp"
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// stop removes the pods of components, and keeps their claims and their counts.
var stop = opType{
	condition: "Stopping", reason: "StopStarted",
	phases:         append(slices.Clip(up), appsv1.ClusterUpdating),
	everyByDefault: true, awaitsPhase: true, stopsPods: true, leaderFirst: true,
	componentNames: func(o *op) []string { return listed(o.spec.Stop) },

	// Whatever needs the pods could never finish, and would keep a Start in the queue.
	overrides: func(o, earlier *op) bool {
		wantsPods := earlier.opType.needsPods || earlier.spec.Type == opsv1.TypeStart
		return wantsPods && o.sharesComponent(earlier)
	},

	save: func(o *op) {
		o.spare(func(c *layout.Component) bool { return c.Spec.Stop && c.Phase == appsv1.ComponentStopped })
		// A pod that an unfinished scale-in has left goes too, and so it counts.
		o.saveSurplus(func(its *layout.InstanceSet, name string) bool { return its.Pod(name) != nil })
	},

	edit: func(o *op) (changes []draft.Change) {
		for _, c := range o.components() {
			if !c.Spec.Stop {
				changes = append(changes, set(c.Name, c.Path+"/stop", "stop", true, "false", "true")...)
			}
		}
		return changes
	},

	expect: func(o *op) []target { return append(o.everyPod(o.deleted), o.surplus(o.deleted)...) },

	undo: undo{fields: stopField, inverse: func(p *Past, inverse *Inverse) (err error) {
		inverse.Spec.Type = opsv1.TypeStart
		inverse.Spec.Start, err = stoppedOrStarted(p)
		return err
	}},
}

var stopField = regexp.MustCompile(`\.stop$`)

// stoppedOrStarted returns the components whose stop field an op changed.
func stoppedOrStarted(p *Past) (changed []opsv1.ComponentOps, err error) {
	for _, c := range p.Now.Components {
		if componentIn(p.Before, c.Name).Spec.Stop != componentIn(p.After, c.Name).Spec.Stop {
			changed = append(changed, opsv1.ComponentOps{ComponentName: c.Name})
		}
	}
	// An empty list would mean every component.
	if len(changed) == 0 {
		return nil, errors.New("it stopped or started no component that the Cluster still has")
	}
	return changed, nil
}
