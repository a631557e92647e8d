package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

// MarkerPrefix and an op's UID make the key of the Cluster annotation that goes with the op's edit.
const MarkerPrefix = "opslog.io/edit."

// noteEdit holds, in words, what the op has put in the spec.
var noteEdit = textNote("edit")

// marker goes onto the Cluster in the same patch as an op's edit. With it the
// edit applies once, and can be undone, even if the log is lost.
type marker struct {
	Op       string                  `json:"op"`
	Started  time.Time               `json:"started"`
	Replaced opsv1.LastConfiguration `json:"replaced,omitzero"`
	Notes    map[string]string       `json:"notes,omitempty"`
	Undone   bool                    `json:"undone,omitempty"`
}

func (o *op) marker() *marker {
	if o.l == nil {
		return nil
	}
	var m marker
	if text, found := o.l.Object.Annotations[MarkerPrefix+o.state.UID]; !found || json.Unmarshal([]byte(text), &m) != nil {
		return nil
	}
	return &m
}

// replaced returns what a marker keeps of the op's lastConfiguration.
func (o *op) replaced() opsv1.LastConfiguration {
	replaced := *o.state.Status.LastConfiguration.DeepCopy()
	for _, last := range replaced.Components {
		// An annotation is no place for a template's env, and no edit or rollback needs it.
		for i, t := range last.Instances {
			last.Instances[i] = appsv1.InstanceTemplate{Name: t.Name, Replicas: t.Replicas, Ordinals: t.Ordinals, Resources: t.Resources}
		}
	}
	return replaced
}

// editStep makes changes, writes the op's marker, and clears away those of ops that are over.
func (o *op) editStep(changes []draft.Change, why string) record.Step {
	m := marker{Op: o.state.Name, Started: o.state.Started, Replaced: o.replaced(), Notes: o.state.Notes, Undone: o.cancelling()}
	annotations := o.l.Object.Annotations
	spent := slices.DeleteFunc(slices.Sorted(maps.Keys(annotations)), func(key string) bool {
		uid, isMarker := strings.CutPrefix(key, MarkerPrefix)
		return !isMarker || o.p.op(uid) != nil
	})
	mark := draft.MapEntries("/metadata/annotations", annotations, MarkerPrefix+o.state.UID, string(draft.JSON(m)), spent...)
	marked := labels.Merge(annotations, labels.Set{MarkerPrefix + o.state.UID: ""})
	step := draft.Edit(o.l.Object, slices.Concat(changes, mark, o.holdChanges(marked, len(changes) > 0)), why)
	step.Op = o.state.UID
	return step
}

// lastEdit is enough of the op's edit to ask what became of it.
func (o *op) lastEdit() record.Step {
	return record.Step{Verb: record.VerbEdit, Target: o.l.Object.Ref, UID: o.l.Object.UID, Op: o.state.UID}
}

// recoverFromMarker picks up an op whose edit was made and whose record of it is lost.
func (o *op) recoverFromMarker() {
	// What an approved edit replaced is not for a writer of the op's status to say.
	if !o.pending() && o.approvalNeeded() != "" {
		if m := o.marker(); m != nil && !draft.Same(m.Replaced, o.replaced()) {
			o.state.Status.LastConfiguration = m.Replaced
		}
	}
	if !o.pending() && o.before != nil {
		return
	}
	m := o.marker()
	if m == nil {
		return
	}
	if o.pending() {
		o.begin()
		o.state.Status.LastConfiguration = m.Replaced
	}
	o.state.Started, o.state.Notes = m.Started, m.Notes
	o.setEditSeen(true)
	o.state.Status.StartTimestamp = timestamp(m.Started)
	if m.Undone && !o.cancelling() {
		o.beginCancel()
	}
}

// makeEdit takes an op from Creating to Running, once its edit is known to be in the spec.
func (o *op) makeEdit() {
	switch {
	case o.opType.edit == nil || o.marker() != nil || o.d.Succeeded(o.lastEdit()):
		o.state.Status.Phase, o.state.Status.ClusterGeneration = opsv1.OpsRunning, o.l.Object.Generation
		o.setEditSeen(true)
		o.overrideLaterOps()
		return
	case o.spec.Cancel && o.d.Refused(o.lastEdit()) != nil:
		o.end(opsv1.OpsCancelled, "Cancelled", "CancelSucceed", "The op was cancelled before its edit was accepted."+NothingChanged)
		return
	case o.deletedWhileRefused("edit"):
		return
	case o.blocked():
		o.abandoned()
		return
	case o.d.Edited:
		o.queuedBehind(o.l.Object, wait.EditAhead)
		return
	}
	// The spec may have moved since an earlier try. If it already holds the edit, the saved values stand, unless that was another op's.
	specMoved := func() bool { return len(o.opType.edit(o)) > 0 || o.lastEditedByAnOp() }
	if o.wasIn(opsv1.OpsCreating) && specMoved() {
		if err := o.revalidate(); err != nil {
			o.rejectOnceConfirmed("ValidateFailed", err)
			return
		}
		o.save()
	}
	if !o.announced(opsv1.OpsCreating) {
		o.timedOut()
		return
	}
	if o.opType.prepare != nil && !o.opType.prepare(o) {
		if !o.finished() {
			o.timedOut()
		}
		return
	}
	changes := o.opType.edit(o)
	noteEdit.set(o, draft.Describe(changes))
	why := "set " + noteEdit.get(o)
	if o.opType.changes != "" {
		why = "mark the op; it changes " + o.opType.changes + ", and not the spec"
	} else if len(changes) == 0 {
		why = "mark the op; the spec already is as it asks"
	}
	o.try(o.editStep(changes, why))
	o.timedOutWaiting()
}

func (o *op) lastEditedByAnOp() bool {
	isMarker := func(key string) bool { return strings.HasPrefix(key, MarkerPrefix) }
	return o.l.Object.Writer == view.Engine && slices.ContainsFunc(slices.Sorted(maps.Keys(o.l.Object.Annotations)), isMarker)
}

func (o *op) revalidate() error {
	if err := cmp.Or(o.checkRequest(), o.checkNotStopped()); err != nil {
		return err
	}
	return o.validateByType()
}

func (o *op) rollbackMade() bool {
	m := o.marker()
	marked := m != nil && m.Undone
	justMade := o.l != nil && o.wasIn(opsv1.OpsCancelling) && o.d.Succeeded(o.lastEdit())
	return o.editSeen() || marked || justMade
}

// rollBack writes the saved spec back, and reports whether that is done.
func (o *op) rollBack() bool {
	if o.rollbackMade() {
		o.setEditSeen(true)
		return true
	}
	if o.deletedWhileRefused("rollback") || !o.mayEditAgain() {
		return false
	}
	if o.d.Edited {
		o.queuedBehind(o.l.Object, wait.EditAhead)
		return false
	}
	if o.opType.checkRollback != nil {
		if err := o.opType.checkRollback(o); err != nil {
			o.abort(fmt.Sprintf("The op was cancelled and is not rolled back: %v.", err))
			return false
		}
	}
	changes, _ := o.opType.rollback(o)
	o.try(o.editStep(changes, "roll back: "+cmp.Or(draft.Describe(changes), "nothing differs")))
	o.timedOutWaiting()
	return false
}

// deletedWhileRefused aborts a deleted op that would otherwise edit the Cluster whenever the refusal is lifted.
func (o *op) deletedWhileRefused(what string) bool {
	if !o.object.Terminating() || o.d.Refused(o.lastEdit()) == nil {
		return false
	}
	o.abort(fmt.Sprintf("The OpsRequest was deleted before its %s was accepted.", what))
	return true
}

// timedOutWaiting applies the timeout to an op whose edit keeps failing, but not while one is being sent.
func (o *op) timedOutWaiting() {
	if !o.d.Edited {
		o.timedOut()
	}
}

// set returns the change, if any, that gives a field of a component a value, or removes it if value is nil.
func set(component, path, field string, value any, was, wanted string) []draft.Change {
	if was == wanted {
		return nil
	}
	return []draft.Change{{Path: path, Value: value, Component: component, Field: field, Was: was, Wanted: wanted}}
}

func setCount(component, path, field string, was, wanted int32) []draft.Change {
	return set(component, path, field, wanted, fmt.Sprint(was), fmt.Sprint(wanted))
}
