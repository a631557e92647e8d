package projector

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
	"github.com/opslog/opslog/store/view"
)

func (f *fold) auditCluster(o *record.Object) {
	cluster := record.Key{Namespace: o.Namespace, Name: o.Name}
	state := f.tx.AuditedCluster(cluster)
	known := state.Seq != 0 && state.UID == o.UID
	switch {
	case known && state.Deleted:
		return
	case !known && o.Manifest == nil:
		return
	case !known:
		if state.Seq != 0 && !state.Deleted {
			// The deletion shows only in a new Cluster of the same name.
			row := entry(store.AuditClusterDeleted, o, o.Created)
			row.Seq, row.UID = state.Seq, state.UID
			f.tx.PutAudit(row)
		}
		state = store.AuditedCluster{UID: o.UID, ChangeRef: o.Annotations[annotationChangeRef]}
		f.auditArrival(o)
	case o.Manifest != nil:
		f.auditEdit(&state, o)
	}
	if o.Manifest != nil {
		state.Seq = o.Seq
	}
	if o.Gone || o.Terminating() {
		row := entry(store.AuditClusterDeleted, o, o.Deleting)
		row.Cluster, state.Deleted, state.Fields = cluster, true, nil
		f.tx.PutAudit(row)
	}
	f.tx.PutAuditedCluster(cluster, state)
}

func (f *fold) auditArrival(o *record.Object) {
	row := entry(store.AuditClusterFound, o, o.Seen)
	if o.Generation == 1 {
		row = entry(store.AuditClusterCreated, o, o.Created)
		row.Actor, row.ChangeRef = f.actor(o, record.StampEdited), o.Annotations[annotationChangeRef]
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
	if automatic := o.WrittenByKubeBlocks() || o.Writer == view.Engine; own == 0 && automatic && !slices.ContainsFunc(changes, fields.Change.Chosen) {
		row.Kind = store.AuditDefaulted
	}
	f.linkReverts(state, &row, changes)
	f.tx.PutAudit(row)

	switch version := store.GenerationName(o.UID, o.Generation); {
	case row.Skipped > 0:
	case own != 0:
		f.attach(own, row.Seq)
	case o.WrittenByKubeBlocks() && row.Kind == store.AuditClusterEdited:
		f.tx.PutAuditMark(markEdit, version, row.Seq)
		f.pair(f.tx.AuditMark(store.MarkGeneration, version), row.Seq)
		f.pairRollback(row)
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

// pair gives another controller's edit to the op whose status names its
// generation. An op that edits nothing names the generation that it found.
func (f *fold) pair(opSeq, editSeq uint64) {
	op, known := f.tx.Audit(opSeq)
	edit, seen := f.tx.Audit(editSeq)
	editFollowsOp := edit.Seq > op.Seq || !edit.Time.Before(op.Time)
	if known && seen && op.Type != opsv1.TypeSwitchover && editFollowsOp {
		f.attach(opSeq, editSeq)
	}
}

// pairRollback gives another controller's edit to a cancelled op whose edit it undoes.
func (f *fold) pairRollback(edit store.AuditRow) {
	for _, seq := range edit.Reverts {
		undone, _ := f.tx.Audit(seq)
		op, known := f.tx.Audit(undone.Op)
		if mayRollBack := op.Phase == opsv1.OpsCancelled || !op.Phase.Final(); known && len(op.Edits) == 1 && mayRollBack {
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
