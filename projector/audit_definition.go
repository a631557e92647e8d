package projector

import (
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

// auditDefinition lists what happens to a definition after it is first seen. It belongs to no namespace.
func (f *fold) auditDefinition(o *record.Object) error {
	last := f.tx.AuditMark(markDefinition, o.String())
	if f.tx.PutAuditMark(markDefinition, o.String(), o.Seq); last == 0 {
		return nil
	}
	before, err := f.version(last)
	if err != nil {
		return err
	}
	row := entry(store.AuditDefinitionDeleted, o, o.Seen)
	switch {
	case o.Gone && !before.Gone:
	case o.Gone, o.UID == before.UID && o.Generation == before.Generation && o.Generation != 0, len(fields.SpecChanges(before, o)) == 0:
		return nil
	default:
		row = f.edited(store.AuditDefinitionEdited, before, o)
	}
	row.Name, row.Cluster = o.String(), record.Key{}
	f.tx.PutAudit(row)
	return nil
}

// auditTaken lists, with a Cluster, the changes to its definitions that a decision begins to apply.
func (f *fold) auditTaken(r *record.Record) {
	d := r.Decision
	if len(d.Took) == 0 {
		return
	}
	row := store.AuditRow{Seq: r.Seq, Kind: store.AuditDefinitionTaken, Time: second(r.Time), Cluster: d.Cluster, Name: d.Took[0].String()}
	// A bundle need not hold the new version.
	if to, _ := f.version(d.Took[0].To); to != nil {
		row.Actor = record.Actor{Name: to.Writer}
	}
	f.tx.PutAudit(row)
}
