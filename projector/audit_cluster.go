package projector

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

func (f *fold) auditCluster(o *record.Object) {
	cluster := record.Key{Namespace: o.Namespace, Name: o.Name}
	state := f.tx.AuditedCluster(cluster)
	known := state.Seq != 0 && state.UID == o.UID
	switch {
	case !known && o.Manifest == nil:
		return
	case !known:
		if state.Seq != 0 && state.Deletion == 0 {
			// The deletion shows only in a new Cluster of the same name.
			row := entry(store.AuditClusterDeleted, o, o.Created)
			row.UID, row.Before, row.Noticed = state.UID, state.Seq, true
			f.tx.PutAudit(row)
		}
		state = store.AuditedCluster{UID: o.UID, ChangeRef: o.Annotations[annotationChangeRef]}
		f.precede(o)
		f.auditArrival(o)
	// Also while it is being deleted: a change of its termination policy may be what lets the data go.
	case o.Manifest != nil:
		f.auditEdit(&state, o)
	}
	if o.Manifest != nil {
		state.Seq = o.Seq
	}
	if (o.Gone || o.Terminating()) && state.Deletion == 0 {
		row := f.deleted(store.AuditClusterDeleted, o)
		if ref := o.Annotations[annotationChangeRef]; ref != state.ChangeRef {
			row.ChangeRef = ref
		}
		row.Cluster, state.Deletion = cluster, row.ID()
		f.tx.PutAudit(row)
	}
	if o.Gone {
		state.Fields, state.Parameters, state.Gone = nil, nil, o.Seen
	}
	f.tx.PutAuditedCluster(cluster, state)
}

func (f *fold) auditArrival(o *record.Object) {
	row := entry(store.AuditClusterFound, o, time.Time{})
	if o.Generation > 0 && fields.Skipped(nil, o) == 0 {
		row = f.created(store.AuditClusterCreated, o)
	}
	f.tx.PutAudit(row)
}

func (f *fold) auditEdit(state *store.AuditedCluster, o *record.Object) {
	before := f.tx.ObjectAt(state.Seq)
	if sameGeneration(before, o) {
		return
	}
	changes := fields.SpecChanges(before, o)
	if len(changes) == 0 {
		return
	}
	row := f.edited(store.AuditClusterEdited, before, o)
	// The annotation outlives the edit that it came with.
	if ref := o.Annotations[annotationChangeRef]; ref != state.ChangeRef {
		row.ChangeRef, state.ChangeRef = ref, ref
	}
	own := f.ownEdit(before, o)
	// A hold changes no pod, and its end reverts no op.
	changes = slices.DeleteFunc(changes, func(c fields.Change) bool {
		return fields.Held(before, c.Field, c.From) || fields.Held(o, c.Field, c.To)
	})
	switch {
	case len(changes) == 0:
		row.Automatic = own == 0 && row.Skipped == 0 && f.editsHolds(o)
	case own == 0 && defaulting(row, changes):
		row.Kind, row.Automatic = store.AuditDefaulted, true
	default:
		noteEdit(state, row, changes)
	}
	f.linkReverts(state, &row, changes)
	f.tx.PutAudit(row)

	switch version := store.GenerationName(o.UID, o.Generation); {
	case row.Skipped > 0:
	case own != 0:
		f.attach(own, row.Seq)
	case len(changes) == 0:
	case row.Kind == store.AuditClusterEdited && (record.KubeBlocksManager(row.Manager) || row.Manager == ""):
		f.tx.PutAuditMark(markEdit, version, row.Seq)
		f.pair(f.tx.AuditMark(store.MarkGeneration, version), row.Seq)
		f.pairRollback(row)
	}
}

// noteEdit keeps an edit as the one that pods, and perhaps claims, may now be deleted for.
func noteEdit(state *store.AuditedCluster, edit store.AuditRow, changes []fields.Change) {
	for _, c := range changes {
		if !strings.HasPrefix(c.Field, "componentSpecs[") && !strings.HasPrefix(c.Field, "shardings[") {
			continue
		}
		from, _ := strconv.Atoi(c.From) // What is absent counts as none.
		to, _ := strconv.Atoi(c.To)
		counts := strings.HasSuffix(c.Field, ".replicas") || strings.HasSuffix(c.Field, ".shards")
		if counts && to > from {
			continue
		}
		if state.Change = edit.Seq; counts && to < from || strings.HasSuffix(c.Field, ".offlineInstances") {
			state.Shrink = edit.Seq
		}
	}
}

// noteChange is noteEdit for a change of something other than the Cluster.
func (f *fold) noteChange(row store.AuditRow) {
	if state := f.tx.AuditedCluster(row.Cluster); state.Seq != 0 {
		state.Change = row.Seq
		f.tx.PutAuditedCluster(row.Cluster, state)
	}
}

// ownEdit returns the op for which opslog made this version, or 0. Anyone can
// write a marker, so it counts only if the decision in force holds the same.
func (f *fold) ownEdit(before, o *record.Object) uint64 {
	step := f.stepFor(o.Key(), record.VerbEdit, o.UID)
	if step == nil || step.Op == "" {
		return 0
	}
	for name, marker := range o.Annotations {
		if !strings.HasSuffix(name, step.Op) || marker == before.Annotations[name] {
			continue
		}
		if quoted, err := json.Marshal(marker); err == nil && bytes.Contains(step.Body, quoted) {
			op, _ := f.opEntry(o.Key(), step.Op)
			return op.Seq
		}
	}
	return 0
}

// editsHolds reports whether the decision in force takes a hold on a Cluster, or ends one, with no op's edit.
func (f *fold) editsHolds(o *record.Object) bool {
	step := f.stepFor(o.Key(), record.VerbEdit, o.UID)
	return step != nil && step.Op == "" && bytes.Contains(step.Body, []byte(path.Base(record.HeldPrefix)))
}

// pair gives another controller's edit to the op whose status names its
// generation. An op that edits nothing names the generation that it found.
func (f *fold) pair(opSeq, editSeq uint64) {
	op, known := f.tx.Audit(opSeq)
	edit, seen := f.tx.Audit(editSeq)
	editFollowsOp := edit.Seq > op.Seq || !edit.Time.Before(op.Time)
	if known && seen && editFollowsOp && f.mayHaveMade(op, edit) {
		f.attach(opSeq, editSeq)
	}
}

// mayHaveMade reports whether an edit that does not show another writer than KubeBlocks can be an op's.
func (f *fold) mayHaveMade(op, edit store.AuditRow) bool {
	if op.Type == opsv1.TypeSwitchover {
		return false
	}
	if o := f.tx.ObjectAt(edit.Seq); edit.Manager == "" && o.Managers == nil {
		return o.WrittenByKubeBlocks()
	}
	// No other op's edit only removes a field, which shows no writer.
	return edit.Manager != "" || op.Type == opsv1.TypeExpose
}

// pairRollback gives another controller's edit to a cancelled op whose edit it undoes.
func (f *fold) pairRollback(edit store.AuditRow) {
	for _, seq := range edit.Reverts {
		undone, _ := f.tx.Audit(seq)
		op, known := f.tx.Audit(undone.Op)
		if mayRollBack := op.Phase == opsv1.OpsCancelled || !op.Phase.Final(); known && len(op.Edits) == 1 && mayRollBack && f.mayHaveMade(op, edit) {
			if request := record.As[opsv1.OpsRequest](f.tx.ObjectAt(op.Request)); request != nil && request.Spec.Cancel {
				f.attach(op.Seq, edit.Seq)
			}
		}
	}
}

func (f *fold) attach(opSeq, editSeq uint64) {
	op, _ := f.tx.Audit(opSeq)
	if edit, _ := f.tx.Audit(editSeq); edit.Op == 0 && len(op.Edits) < maxLinks {
		edit.Op, op.Edits = opSeq, link(op.Edits, editSeq)
		f.tx.PutAudit(edit)
		f.tx.PutAudit(op)
	}
}

// linkReverts links an edit to each earlier one whose field it puts back.
func (f *fold) linkReverts(state *store.AuditedCluster, row *store.AuditRow, changes []fields.Change) {
	if state.Fields == nil {
		state.Fields = map[string]store.FieldEdit{}
	}
	for _, c := range changes {
		if last, edited := state.Fields[c.Field]; edited && fields.Same(c.Field, last.From, c.To) {
			row.Reverts = link(row.Reverts, last.Entry)
		}
		state.Fields[c.Field] = store.FieldEdit{Entry: row.Seq, From: c.From}
	}
	for _, seq := range row.Reverts {
		undone, _ := f.tx.Audit(seq)
		undone.RevertedBy = link(undone.RevertedBy, row.Seq)
		f.tx.PutAudit(undone)
	}
}
