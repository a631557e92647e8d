package ops

import (
	"fmt"
	"slices"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
)

// kubeBlocks is the mode in which KubeBlocks makes the pods, as in observe and operate. All that is known of them is what they show.
type kubeBlocks struct {
	d   *draft.Draft
	l   *layout.Layout
	may traits
}

func (m kubeBlocks) traits() traits { return m.may }

func (kubeBlocks) opType(name opsv1.OpsType) *opType { return opTypes[name] }

func (kubeBlocks) workload() *workload.Planner { return nil }

// checkCluster refuses fields that KubeBlocks acts on, and that we would overlook.
func (kubeBlocks) checkCluster(l *layout.Layout) error {
	return layout.CheckFields[appsv1.Cluster](l.Object)
}

func (kubeBlocks) checkComponent(*layout.Component) error { return nil }

func (kubeBlocks) checkDefinition(layout.Resolution) error { return nil }

func (kubeBlocks) checkTemplate(appsv1.InstanceTemplate) error { return nil }

// memberState takes for a member each pod that exists, and each shard that is not surplus.
func (kubeBlocks) memberState(its *layout.InstanceSet, pod string) record.Standing {
	if stayingShard := pod == "" && !its.Surplus; stayingShard || its.Pod(pod) != nil {
		return record.StandingMember
	}
	return ""
}

func (m kubeBlocks) shardServes(its *layout.InstanceSet) bool {
	component := m.d.View.Get(record.KindComponent, its.Workload)
	return component != nil && component.Workload.Phase == string(appsv1.ComponentRunning)
}

func (m kubeBlocks) proven(its *layout.InstanceSet, pod *record.Object) bool {
	return its.Available(m.d, pod) && !layout.Resizing(pod)
}

func (m kubeBlocks) hasVersion(o *op, its *layout.InstanceSet, pod *record.Object) bool {
	last := o.last(its.Component)
	before, _ := m.l.ResolveDefinition(last.ComponentDefinitionName, last.ServiceVersion) // Without it, no image is known to stay.
	return runsVersion(its.Component, pod, before.Images, o.state.Started)
}

func (kubeBlocks) madeWithResources(*layout.InstanceSet, *record.Object) (made, known bool) {
	return false, false
}

func (m kubeBlocks) settled(o *op, c *layout.Component) bool {
	if m.lacksShards(c) {
		return false
	}
	if !o.opType.awaitsPhase {
		return true
	}
	current := m.l.Cluster.Status.ObservedGeneration >= o.state.Status.ClusterGeneration
	running := c.Phase == appsv1.ComponentRunning && !c.Spec.Stop
	return current && (running || c.Phase == appsv1.ComponentStopped)
}

// lacksShards reports whether KubeBlocks has yet to make a shard. That has no targets, so they alone would say that all is done.
func (m kubeBlocks) lacksShards(c *layout.Component) bool {
	return c.Sharding != nil && !c.Spec.Stop && m.shardsMade(c) < int(c.Sharding.Shards)
}

// shardsMade leaves out a shard whose Component is going or gone, though its pods may linger.
func (m kubeBlocks) shardsMade(c *layout.Component) (made int) {
	for _, its := range c.Staying() {
		component := m.d.View.Get(record.KindComponent, its.Workload)
		if alive := component != nil && !component.Terminating(); alive || !m.d.View.Knows(record.KindComponent) {
			made++
		}
	}
	return made
}

func (kubeBlocks) keptClaims(string, string) []string { return nil }

func (kubeBlocks) deletesOps() bool { return false }

func (m kubeBlocks) podWaits(o *op, sets []*layout.InstanceSet) (waits []record.Wait) {
	for _, its := range sets {
		waits = append(waits, diagnose.Managed(m.d, m.l, its, o.state.Started, o.advanced())...)
	}
	return waits
}

func (m kubeBlocks) volumeWaits(its *layout.InstanceSet, requested bool) []record.Wait {
	if requested || !its.Component.Spec.Stop {
		return nil
	}
	return []record.Wait{wait.StoppedClaim.On(m.l.Object, time.Time{}, wait.Facts{"component": its.Component.Name})}
}

func (kubeBlocks) serviceWaits() []record.Wait { return nil }

// idleWaits looks at the pods in the order of a roll: from the highest ordinal, and the leader only if no other is left.
func (m kubeBlocks) idleWaits(o *op, targets []target) (found []record.Wait) {
	if i := slices.IndexFunc(o.components(), m.lacksShards); i >= 0 {
		c := o.components()[i]
		facts := wait.Facts{"component": c.Name, "has": fmt.Sprint(m.shardsMade(c)), "shards": fmt.Sprint(c.Sharding.Shards)}
		return []record.Wait{wait.ShardsMissing.On(m.l.Object, o.advanced(), facts)}
	}
	for _, t := range slices.Backward(targets) {
		if t.pod == "" || t.status != opsv1.ProgressPending || t.of.Pod(t.pod) == nil {
			continue
		}
		pod := t.of.Pod(t.pod)
		waits := diagnose.Blocked(m.l, t.of, pod, o.state.Started)
		if slices.ContainsFunc(waits, wait.OnDelete.Is) && m.l.Held(t.of.Component) != nil {
			waits = diagnose.HeldElsewhere(m.l, t.of, o.advanced())
		}
		if waits != nil {
			if found = waits; !t.of.Leads(pod) {
				break
			}
		}
	}
	return found
}

func (m kubeBlocks) weigh(o *op) []record.Wait {
	var sets []*layout.InstanceSet
	if m.l != nil && !o.pending() {
		for _, c := range o.components() {
			sets = append(sets, c.InstanceSets...)
		}
	}
	return diagnose.Weigh(diagnose.BlameEngine(m.l, o.waits), o.state.Waits, sets, o.state.Started, m.d.Now)
}
