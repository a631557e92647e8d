package ops

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
)

// In operate mode KubeBlocks' ops controller may have had an op before us, and
// may have it again at any moment, with no warning. So all that it needs stands
// in Kubernetes before we act: the op's start and what it replaces in its
// status, and the queue on the Cluster.

// noteAdopted marks an op that was started by another controller, or under a log that is lost.
const noteAdopted = "adopted"

// stage orders the phases that an op goes through.
func stage(phase opsv1.OpsPhase) int {
	if phase.Final() {
		return 5
	}
	return slices.Index([]opsv1.OpsPhase{"", opsv1.OpsPending, opsv1.OpsCreating, opsv1.OpsRunning, opsv1.OpsCancelling}, phase)
}

// overtaken reports whether another controller has moved an op on. Our own writes only ever trail our state.
func overtaken(ours, shown *opsv1.OpsRequestStatus, mode record.Mode) bool {
	restarted := shown.StartTimestamp != nil && !shown.StartTimestamp.Equal(ours.StartTimestamp)
	return stage(shown.Phase) > stage(ours.Phase) || restarted && mode == record.ModeOperate
}

// adopt takes an op's state from its status. Its result then follows from the request and lastConfiguration.
func (o *op) adopt(status *opsv1.OpsRequestStatus) {
	if !o.state.Started.IsZero() && !status.StartTimestamp.Equal(o.state.Status.StartTimestamp) {
		// What we noted is of a start that never took effect.
		o.state.Started, o.state.Notes, o.state.Held = time.Time{}, nil, false
	}
	if status.Phase == opsv1.OpsCancelling && !o.cancelling() {
		o.state.Held = false
	}
	o.state.Status = *status.DeepCopy()
	if status.StartTimestamp != nil && o.state.Started.IsZero() {
		o.state.Started = status.StartTimestamp.UTC()
	}
	if !o.finished() && !o.pending() && o.d.Mode() == record.ModeOperate {
		o.note(noteAdopted, "true")
	}
}

func (o *op) adopted() bool { return o.state.Notes[noteAdopted] != "" }

// announced reports whether the op may change anything yet. A controller that
// found its edit made and its status bare would make the edit a second time.
func (o *op) announced(phase opsv1.OpsPhase) bool {
	if o.d.Mode() != record.ModeOperate || showsStart(&record.As[opsv1.OpsRequest](o.object).Status, &o.state.Status, phase) {
		return true
	}
	o.wait(diagnose.About(o.object, record.ReasonControllerSilent, o.state.Started, "its status does not show its start yet",
		"continues once opslog has written the status; if this lasts, the engine's log says why it cannot"))
	return false
}

// showsStart reports whether a status has reached a phase, and holds what our edit starts from.
func showsStart(shown, ours *opsv1.OpsRequestStatus, phase opsv1.OpsPhase) bool {
	for name, last := range ours.LastConfiguration.Components {
		// Only counts are edited by a difference. Any other edit is harmless to repeat.
		if theirs := shown.LastConfiguration.Components[name]; !ptr.Equal(last.Replicas, theirs.Replicas) || !slices.Equal(last.OfflineInstances, theirs.OfflineInstances) {
			return false
		}
	}
	return stage(shown.Phase) >= stage(phase)
}

// declined says why this engine cannot run an op, or is nil.
func (o *op) declined() error {
	const theirs = "KubeBlocks' own ops controller, beside which opslog runs in observe mode"
	switch k := o.typed; {
	case k != nil && k.delegation != nil && o.d.Mode() == record.ModeStandalone:
		return fmt.Errorf("opslog does not run %s ops in standalone mode; it does in operate mode, beside KubeBlocks", o.spec.Type)
	case k == nil:
		return fmt.Errorf("opslog does not run %s ops in %s mode; they need %s", o.spec.Type, o.d.Mode(), theirs)
	case o.spec.Type == opsv1.TypeRebuildInstance && slices.ContainsFunc(o.spec.RebuildFrom, inPlace):
		return fmt.Errorf("opslog does not rebuild in place, only by replacement (inPlace: false); that needs %s", theirs)
	case k.delegation != nil:
		for _, needed := range k.delegation.needs {
			if !o.d.View.Knows(needed) {
				return fmt.Errorf("a %s op needs opslog to watch every %s, which it could not when it started; see opslog doctor", o.spec.Type, needed)
			}
		}
	}
	return nil
}

func inPlace(r opsv1.RebuildInstance) bool { return r.InPlace }

// NeedsKubeBlocks reports whether a request is one that only KubeBlocks' ops controller runs.
func NeedsKubeBlocks(spec *opsv1.OpsRequestSpec) bool {
	return spec.Type == opsv1.TypeCustom || slices.ContainsFunc(spec.RebuildFrom, inPlace) ||
		slices.ContainsFunc(spec.HorizontalScaling, func(s opsv1.HorizontalScaling) bool { return s.ScaleOut != nil && s.ScaleOut.FromBackup != nil })
}

// stranded reports whether KubeBlocks began the op and only KubeBlocks can finish it. Failing it would abandon half-done work.
func (o *op) stranded() bool {
	return !o.pending() && o.d.Mode() == record.ModeOperate && (o.opType == nil || NeedsKubeBlocks(o.spec))
}

func (o *op) awaitKubeBlocks() {
	if o.object.Terminating() {
		o.abort("The OpsRequest was deleted, and opslog could not have finished it.")
		return
	}
	o.wait(diagnose.About(o.object, record.ReasonSpecMismatch, time.Time{}, fmt.Sprintf("opslog cannot finish this %s op, which is under way", o.spec.Type),
		fmt.Sprintf("switch KubeBlocks' ops controller back on until it ends, or give up with kubectl delete ops -n %s %s", o.object.Namespace, o.state.Name)))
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

// byKubeBlocksQueue orders ops that KubeBlocks has queued as it did, and before those that it has not.
func byKubeBlocksQueue(a, b *op) int { return cmp.Compare(uint(a.queuePlace()), uint(b.queuePlace())) } //nolint:gosec // -1 is meant to come last.

// PublishQueue keeps KubeBlocks' queue true. Its controller wakes only the ops
// that are listed there, and lets any op start if none is.
func (p *Planner) PublishQueue() {
	if p.d.Mode() != record.ModeOperate || p.l == nil || p.l.Object.Terminating() || p.d.Edited {
		return
	}
	var queue []queueEntry
	for _, o := range p.ops {
		// A restore is listed only on a Cluster that it has made.
		if k := o.typed; k != nil && !k.unqueued && !o.finished() && (!o.restoring() || o.queuePlace() >= 0) {
			// The op whose turn it is must hold its lane, or a returning controller would start whichever it saw first.
			queued := o.pending() && (o.state.Released.IsZero() || o.opType == nil || len(o.ahead()) > 0)
			queue = append(queue, queueEntry{Name: o.state.Name, Type: o.spec.Type, InQueue: queued, QueueBySelf: k.ownQueue})
		}
	}
	if slices.Equal(queue, p.kubeBlocksQueue()) {
		return
	}
	var value any
	if len(queue) > 0 {
		value = string(draft.JSON(queue))
	}
	fields := draft.Fields{"metadata": draft.Fields{"annotations": draft.Fields{apis.AnnotationOpsQueue: value}}}
	waits := p.d.Try(draft.Patch(record.VerbPatch, p.l.Object, fields, "keep KubeBlocks' queue true"))
	for _, o := range p.ops {
		if !o.finished() {
			o.wait(waits...)
		}
	}
}
