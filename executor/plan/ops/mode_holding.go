package ops

import (
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/workload"
)

// holding is operate mode, in which KubeBlocks makes the pods and the workload planner says when those of a held roll go.
type holding struct {
	kubeBlocks
	pods *workload.Planner
}

func (m holding) proven(its *layout.InstanceSet, pod *record.Object) bool {
	return m.pods.Proven(its, pod)
}

// settled waits for the user's own strategy to be back. That edit makes the component Updating for
// a moment, in which the next op would be refused, so it waits for KubeBlocks to take it in too.
func (m holding) settled(o *op, c *layout.Component) bool {
	if noteHolds.of(c.Name).get(o) == 0 {
		return m.kubeBlocks.settled(o, c)
	}
	status := m.l.Cluster.Status.Components[c.Name]
	if c.Sharding != nil {
		status = m.l.Cluster.Status.Shardings[c.Name]
	}
	takenIn := status.UpToDate && status.ObservedGeneration == m.l.Object.Generation
	return m.l.Held(c) == nil && takenIn && m.kubeBlocks.settled(o, c)
}

func (m holding) podWaits(o *op, sets []*layout.InstanceSet) []record.Wait {
	return append(m.kubeBlocks.podWaits(o, sets), plannerWaits(m.pods, o, sets)...)
}
