package ops

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
)

// In operate mode KubeBlocks' ops controller may have had an op before us, and
// may have it again at any moment, with no warning. So all that it needs stands
// in Kubernetes before we act: the op's start and what it replaces in its
// status, and the queue on the Cluster.

// noteAdopted marks an op that was started by another controller, or under a log that is lost.
var noteAdopted = flagNote("adopted")

// stage orders the phases that an op goes through.
func stage(phase opsv1.OpsPhase) int {
	if phase.Final() {
		return 5
	}
	return slices.Index([]opsv1.OpsPhase{"", opsv1.OpsPending, opsv1.OpsCreating, opsv1.OpsRunning, opsv1.OpsCancelling}, phase)
}

// overtaken reports whether another controller has moved an op on. Our own writes only ever trail our state.
func overtaken(ours, shown *opsv1.OpsRequestStatus, may traits) bool {
	restarted := may.sharesOps && shown.StartTimestamp != nil && !shown.StartTimestamp.Equal(ours.StartTimestamp)
	return stage(shown.Phase) > stage(ours.Phase) || restarted || tasksAhead(shown, ours)
}

// adopt takes an op's state from its status. Its result then follows from the request and lastConfiguration.
func (o *op) adopt(status *opsv1.OpsRequestStatus) {
	if !o.state.Started.IsZero() && !status.StartTimestamp.Equal(o.state.Status.StartTimestamp) {
		// What we noted is of a start that never took effect.
		o.state.Started, o.state.Notes = time.Time{}, nil
		o.setEditSeen(false)
	}
	if status.Phase == opsv1.OpsCancelling && !o.cancelling() {
		o.setEditSeen(false)
	}
	o.state.Status, o.state.Shown, o.state.NeedsPerson = *status.DeepCopy(), nil, false
	if status.StartTimestamp != nil && o.state.Started.IsZero() {
		o.state.Started = status.StartTimestamp.UTC()
	}
	if !o.finished() && !o.pending() && o.mode.traits().sharesOps {
		noteAdopted.set(o, true)
	}
}

func (o *op) adopted() bool { return noteAdopted.get(o) }

// announced reports whether the op may change anything yet. A controller that
// found its edit made and its status bare would make the edit a second time.
func (o *op) announced(phase opsv1.OpsPhase) bool {
	if !o.mode.traits().sharesOps || showsStart(&record.As[opsv1.OpsRequest](o.object).Status, &o.state.Status, phase) {
		return true
	}
	o.wait(wait.StartNotShown.On(o.object, o.state.Started, nil))
	return false
}

// showsStart reports whether a status has reached a phase, and holds what our edit starts from.
func showsStart(shown, ours *opsv1.OpsRequestStatus, phase opsv1.OpsPhase) bool {
	for name, last := range ours.LastConfiguration.Components {
		// Only counts are edited by a difference. Any other edit is harmless to repeat.
		theirs := shown.LastConfiguration.Components[name]
		if !ptr.Equal(last.Replicas, theirs.Replicas) || !slices.Equal(last.OfflineInstances, theirs.OfflineInstances) {
			return false
		}
	}
	return stage(shown.Phase) >= stage(phase)
}

// stranded reports whether KubeBlocks began the op and only KubeBlocks can finish it. Failing it would abandon half-done work.
func (o *op) stranded() bool {
	begunByKubeBlocks := o.phase() != opsv1.OpsCreating && o.marker() == nil && !noteEdit.isSet(o)
	beyondUs := o.opType == nil || (begunByKubeBlocks && o.opType.onlyKubeBlocksRuns(o.spec))
	return beyondUs && !o.pending() && o.mode.traits().sharesOps
}

func (o *op) awaitKubeBlocks() {
	if o.object.Terminating() {
		o.abort("The OpsRequest was deleted, and opslog could not have finished it.")
		return
	}
	o.wait(wait.NeedsKubeBlocks.On(o.object, time.Time{}, wait.Facts{"type": string(o.spec.Type)}))
}

// queueEntry is an element of KubeBlocks' queue, which is an annotation of the Cluster.
type queueEntry struct {
	Name        string        `json:"name"`
	Type        opsv1.OpsType `json:"type"`
	InQueue     bool          `json:"inQueue,omitempty"`
	QueueBySelf bool          `json:"queueBySelf,omitempty"`
}

func (p *Planner) kubeBlocksQueue() (queue []queueEntry) {
	if p.l != nil {
		_ = json.Unmarshal([]byte(p.l.Object.Annotations[apis.AnnotationOpsQueue]), &queue) // No queue is an empty one.
	}
	return queue
}

// queuePlace returns the op's index in KubeBlocks' queue, or -1.
func (o *op) queuePlace() int {
	return slices.IndexFunc(o.p.kubeBlocksQueue(), func(e queueEntry) bool { return e.Name == o.state.Name })
}

// byKubeBlocksQueue orders ops that KubeBlocks has queued as it did. Those that it has not come last, as -1 does when unsigned.
func byKubeBlocksQueue(a, b *op) int { return cmp.Compare(uint(a.queuePlace()), uint(b.queuePlace())) }

// PublishQueue keeps KubeBlocks' queue true. Its controller wakes only the ops
// that are listed there, and lets any op start if none is.
func (p *Planner) PublishQueue() {
	if !p.mode.traits().sharesOps || p.l == nil || p.l.Object.Terminating() || p.d.Edited {
		return
	}
	var queue []queueEntry
	for _, o := range p.ops {
		// A restore is listed only on a Cluster that it has made.
		notItsCluster := o.awaitsItsCluster() && o.queuePlace() < 0
		if o.typed == nil || o.typed.unqueued || o.finished() || o.unarrived() || notItsCluster {
			continue
		}
		// The op whose turn it is must be listed as running, or a returning controller would start whichever it saw first.
		hasTurn := !o.state.Released.IsZero() && o.opType != nil && len(o.ahead()) == 0
		waiting := o.pending() && !hasTurn
		queue = append(queue, queueEntry{Name: o.state.Name, Type: o.spec.Type, InQueue: waiting, QueueBySelf: o.typed.ownQueue})
	}
	if slices.Equal(queue, p.kubeBlocksQueue()) {
		return
	}
	var value any
	if len(queue) > 0 {
		value = string(draft.JSON(queue))
	}
	waits := p.d.Try(draft.Annotate(p.l.Object, draft.Fields{apis.AnnotationOpsQueue: value}, "keep KubeBlocks' queue true"))
	for _, o := range p.ops {
		if !o.finished() {
			o.wait(waits...)
		}
	}
}
