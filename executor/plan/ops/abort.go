package ops

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/control"
)

// ReasonAbortRequested is that of the last condition of an op that a user has aborted.
const ReasonAbortRequested = "AbortRequested"

// noteAfterAbort marks an op that was queued behind one whose change goes on without it. It waits for that change, rather than fail.
var noteAfterAbort = flagNote("afterAbort")

func (o *op) abortAsked() bool { return record.AbortReason(o.object.Annotations) != "" }

// abortAsAsked ends an op that a user has aborted. It takes no step and needs
// neither the request nor the Cluster, so that nothing can stand in its way.
func (o *op) abortAsAsked() {
	who := "Aborted"
	if user := o.object.Stamps[record.StampAborted]; user != "" {
		who += " by " + user
	}
	// The reason is cut short, so that what stays in force is not.
	reason := strings.Join(strings.Fields(record.AbortReason(o.object.Annotations)), " ")
	reason = strings.TrimSuffix(fmt.Sprintf("%.*s", control.MaxAbortReason, reason), ".")
	o.leftHold = o.holdToLeave()
	if goesOn := o.editMade() && o.leftHold == nil && !slices.ContainsFunc(o.state.Waits, isFault); goesOn {
		for _, follower := range o.later() {
			if follower.pending() && follower.opType != nil && follower.sameQueue(o) {
				noteAfterAbort.set(follower, true)
			}
		}
	}
	o.endAborted(ReasonAbortRequested, fmt.Sprintf("%s: %s.%s", who, reason, o.leftBehind()))
}

// editMade reports whether the op has edited the Cluster, even if the last decision did not know that yet.
func (o *op) editMade() bool {
	if o.pending() || o.typed == nil || o.typed.edit == nil {
		return false
	}
	justMade := o.l != nil && o.d.Succeeded(o.lastEdit())
	return o.running() || o.cancelling() || o.marker() != nil || justMade
}

const leftAsItIs = " Nothing is rolled back, and whatever it has created is left as it is."

// leftBehind says, in whole sentences, what stays in force when the op ends where it stands.
func (o *op) leftBehind() string {
	switch {
	case o.pending():
		return NothingChanged
	// Its own ending says.
	case o.typed.runsTasks():
		return ""
	case o.opType == nil || o.stranded():
		return leftAsItIs
	case o.opType.delegation != nil:
		return o.leftDelegated()
	case o.opType.movesRoles != nil:
		return " No further switchover is asked for. One that was asked for already may still move the role."
	case o.leftOver() != "" && (noteEdit.get(o) == "" || !o.editMade()):
		return o.leftOver()
	case o.editMade():
		return o.leftEdit() + o.leftOver()
	case o.l == nil || noteEdit.isSet(o) && o.d.Refused(o.lastEdit()) == nil:
		return " Its edit was not seen in the Cluster's spec, and is not sent again."
	case o.opType.edit == nil:
		return leftAsItIs
	}
	return NothingChanged
}

func (o *op) leftDelegated() string {
	if made := o.opType.delegation.made(o); made != nil {
		return fmt.Sprintf(" %s is left as it is, and KubeBlocks goes on with it.", made.Ref)
	}
	return leftAsItIs
}

func (o *op) leftEdit() string {
	edit := noteEdit.get(o)
	if edit == "" {
		edit = "its edit"
	}
	stays := fmt.Sprintf(" Nothing is rolled back: %s remains in force.", edit)
	switch {
	case slices.ContainsFunc(o.state.Waits, reverted):
		return " Its edit is no longer in the Cluster's spec."
	case o.cancelling() && o.rollbackMade():
		stays = " Its rollback is in the Cluster's spec, and remains in force."
	}
	if stays += o.heldNotice(); o.leftHold != nil {
		return stays + " It was under a control, so the members that it had not reached stay as they are until another op runs on them."
	}
	return stays + " The change goes on without the op."
}

// holdToLeave keeps an abort from being a way round a control. The edit stays in the spec, and
// with the op would go its pause, its need for approval, its window and its soak.
func (o *op) holdToLeave() *record.Hold {
	if !o.editMade() || o.typed.ownQueue || !o.steered() {
		return nil
	}
	disrupts := o.cancelling() || o.typed.disrupts(o.spec, o.l)
	paced := func(governor *record.Object) bool { return control.Read(governor.Annotations).Paces() }
	switch {
	case record.Paused(o.object.Annotations):
	case o.approvalNeeded() != "":
		return &record.Hold{Op: o.state.Name, Reason: record.ReasonAwaitingApproval}
	case disrupts && slices.ContainsFunc(o.governors(), paced):
	// The same write may have lifted a control, and the hold that it made still stands.
	case !slices.ContainsFunc(o.state.Waits, control.AwaitsUser):
		return nil
	}
	return &record.Hold{Op: o.state.Name, Reason: record.ReasonPaused}
}

// LeavesHold reports whether this decision aborts an op whose roll is to stand. Then it may take no step of that roll.
func (p *Planner) LeavesHold() bool {
	return slices.ContainsFunc(p.ops, func(o *op) bool { return o.leftHold != nil })
}

// WithHolds returns a memory with the holds that aborted ops leave on the components.
func (p *Planner) WithHolds(m record.Memory) record.Memory {
	for _, o := range p.ops {
		if o.leftHold == nil {
			continue
		}
		m.Components, m.Held = maps.Clone(m.Components), maps.Clone(m.Held)
		held := o.componentNames()
		withHold := func(name string, memory record.ComponentMemory) record.ComponentMemory {
			if len(held) == 0 || slices.Contains(held, name) || slices.Contains(held, memory.Sharding) {
				memory.Hold = o.leftHold
			}
			return memory
		}
		for name, memory := range m.Components {
			m.Components[name] = withHold(name, memory)
		}
		for name, memory := range m.Held {
			memory.ComponentMemory = withHold(name, memory.ComponentMemory)
			m.Held[name] = memory
		}
	}
	return m
}
