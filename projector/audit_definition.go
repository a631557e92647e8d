package projector

import (
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

// auditDefinition lists what happens to a definition after it is first seen. It belongs to no namespace.
func (f *fold) auditDefinition(o *record.Object) {
	var before *record.Object
	if last := f.tx.AuditMark(markDefinition, o.String()); last != 0 {
		before = f.tx.ObjectAt(last)
	}
	if o.Manifest != nil {
		f.tx.PutAuditMark(markDefinition, o.String(), o.Seq)
	}
	put := func(row store.AuditRow) {
		row.Name, row.Cluster = o.String(), record.Key{}
		f.tx.PutAudit(row)
	}
	if before == nil {
		return
	}
	same := o.UID == before.UID && sameGeneration(before, o)
	edited, filesEdited := !same && len(fields.SpecChanges(before, o)) > 0, len(fields.FileChanges(before, o)) > 0
	if o.Manifest != nil && (edited || filesEdited) {
		f.precede(o)
		row := f.edited(store.AuditDefinitionEdited, before, o)
		// Nothing counts the edits of files that a list has skipped, and a stamp names only the last writer.
		if filesEdited && o.Found {
			row.Actor = record.Actor{Name: row.Manager}
		}
		if ref := o.Annotations[annotationChangeRef]; ref != before.Annotations[annotationChangeRef] {
			row.ChangeRef = ref
		}
		if edited {
			f.tx.PutAuditMark(store.MarkDefinitionEdit, store.GenerationName(o.UID, o.Generation), row.Seq)
		}
		put(row)
	}
	if (o.Gone || o.Terminating()) && f.tx.AuditMark(markDeleted, o.UID) == 0 {
		row := f.deleted(store.AuditDefinitionDeleted, o)
		f.tx.PutAuditMark(markDeleted, o.UID, row.ID())
		put(row)
	}
}

// auditTaken lists, with a Cluster, the changes to its definitions that a decision begins to apply.
func (f *fold) auditTaken(r *record.Record) {
	d := r.Decision
	if len(d.Took) == 0 {
		return
	}
	row := store.AuditRow{Seq: r.Seq, Kind: store.AuditDefinitionTaken, Time: second(r.Time), Cluster: d.Cluster, Name: d.Took[0].String()}
	row.Actor = f.tx.DefinitionEditor(d.Took[0])
	for _, change := range d.Took[1:] {
		if f.tx.DefinitionEditor(change) != row.Actor {
			row.Actor = record.Actor{}
		}
	}
	f.tx.PutAudit(row)
	f.noteChange(row)
}
