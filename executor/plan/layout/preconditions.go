package layout

import (
	"fmt"
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/executor/plan/draft"
)

// Need is the most that a precondition can ask of one pod.
type Need int

// A pod that an action is to admit cannot have a role before it, and one that it is to remove need not even exist.
const (
	NeedsNothing Need = iota
	NeedsReady
	NeedsRole
)

// EveryPodServes excuses no pod.
func EveryPodServes(*InstanceSet, string) Need { return NeedsRole }

// CheckPrecondition says what keeps an action of some instance sets from running. It goes by the pods and
// not by phases, since a phase may itself be waiting for the action.
func (l *Layout) CheckPrecondition(
	d *draft.Draft, condition appsv1.PreCondition, sets []*InstanceSet, need func(its *InstanceSet, pod string) Need,
) error {
	most := NeedsRole
	switch condition {
	case "", appsv1.PreConditionImmediately:
		return nil
	case appsv1.PreConditionRuntimeReady:
		most = NeedsReady
	case appsv1.PreConditionClusterReady:
		sets = slices.DeleteFunc(l.InstanceSets(), func(its *InstanceSet) bool { return its.Surplus || its.Component.Spec.Stop })
	}
	for _, its := range sets {
		for _, instance := range its.Instances {
			switch pod, needs := its.Pod(instance.Name), min(most, need(its, instance.Name)); {
			case needs == NeedsNothing:
			case !its.Up(d, pod):
				return fmt.Errorf("%s is not Ready", instance.Name)
			case its.MinReady() > 0 && !ReadyFor(d, pod, its.MinReady()):
				return fmt.Errorf("%s has not been Ready for minReadySeconds", instance.Name)
			case needs == NeedsRole && !its.Serves(pod):
				return fmt.Errorf("%s has no role", instance.Name)
			}
		}
	}
	return nil
}
