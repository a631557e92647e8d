package ops

import (
	"maps"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
	"github.com/opslog/opslog/executor/plan/workload/support"
)

// standalone is the mode in which the workload planner makes the pods, and can be asked about them.
type standalone struct {
	d    *draft.Draft
	l    *layout.Layout
	pods *workload.Planner
}

func (standalone) traits() traits { return traitsOf(record.ModeStandalone) }

func (standalone) opType(name opsv1.OpsType) *opType {
	if name == opsv1.TypeReconfiguring {
		return &reconfigureFiles
	}
	return opTypes[name]
}

func (m standalone) workload() *workload.Planner { return m.pods }

// checkCluster has nothing to add: the workload planner makes an unknown field a component's Problem.
func (standalone) checkCluster(*layout.Layout) error { return nil }

func (standalone) checkComponent(c *layout.Component) error { return c.Problem }

func (standalone) checkDefinition(r layout.Resolution) error {
	return support.CheckDefinition(r.Def)
}

func (standalone) checkTemplate(t appsv1.InstanceTemplate) error {
	return support.CheckTemplate(t)
}

func (m standalone) memberState(its *layout.InstanceSet, pod string) record.Standing {
	return m.pods.MemberState(its, pod)
}

func (m standalone) shardServes(its *layout.InstanceSet) bool {
	down := func(i apis.Instance) bool { return !its.Available(m.d, its.Pod(i.Name)) }
	added := m.memberState(its, "") == record.StandingMember && m.pods.Provisioned(its)
	return added && !slices.ContainsFunc(its.Instances, down)
}

func (m standalone) proven(its *layout.InstanceSet, pod *record.Object) bool {
	return m.pods.Proven(its, pod)
}

// hasVersion goes by the pod's revision. Its images are part of that, and it is never given others in place.
func (m standalone) hasVersion(_ *op, its *layout.InstanceSet, pod *record.Object) bool {
	return m.pods.Current(its, pod)
}

func (m standalone) madeWithResources(its *layout.InstanceSet, pod *record.Object) (made, known bool) {
	return m.pods.HasResources(its, pod), true
}

func (m standalone) settled(o *op, c *layout.Component) bool {
	if c.Spec.Stop {
		return !o.opType.awaitsPhase || c.Phase == appsv1.ComponentStopped
	}
	aboutPods := o.opType.needsPods || o.opType.awaitsPhase
	if aboutPods && slices.ContainsFunc(c.InstanceSets, m.pods.LosingRole) {
		return false
	}
	return !o.opType.awaitsPhase || !slices.ContainsFunc(c.InstanceSets, m.pods.Leaderless)
}

func (m standalone) keptClaims(instanceSet, pod string) []string {
	return m.pods.KeptClaims(instanceSet, pod)
}

func (m standalone) deletesOps() bool { return m.pods != nil && m.l.Deleting() && m.pods.Cascades() }

func (m standalone) podWaits(o *op, sets []*layout.InstanceSet) []record.Wait {
	return plannerWaits(m.pods, o, sets)
}

// plannerWaits returns what the workload planner waits for, as the op's.
func plannerWaits(pods *workload.Planner, o *op, sets []*layout.InstanceSet) (waits []record.Wait) {
	for i, its := range sets {
		if i == 0 || sets[i-1].Component != its.Component {
			waits = append(waits, pods.Waits(its.Component)...)
		}
	}
	for i, w := range waits {
		if wait.UpdateFailed.Is(w) && o.opType.undo.whileRunning && !o.cancelling() {
			waits[i].Facts = maps.Clone(w.Facts)
			waits[i].Facts["undo"] = o.state.Name
		}
	}
	return waits
}

func (m standalone) volumeWaits(its *layout.InstanceSet, _ bool) []record.Wait {
	return m.pods.VolumeWaits(its)
}

func (m standalone) serviceWaits() []record.Wait { return m.pods.ServiceWaits() }

// The workload planner gives its own reasons, and needs no time to notice that work is due.

func (standalone) idleWaits(*op, []target) []record.Wait { return nil }

func (standalone) weigh(o *op) []record.Wait { return o.waits }
