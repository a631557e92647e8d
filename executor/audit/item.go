package audit

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

// A trail reads one site's entries.
type trail struct {
	tx    *store.Tx
	site  string
	scope store.Scope
}

func (t trail) item(row store.AuditRow) (Item, error) {
	item := Item{Kind: string(row.Kind), Type: typeOf(row), Site: t.site, Seq: row.Seq, Time: row.Time,
		Namespace: row.Cluster.Namespace, Cluster: row.Cluster.Name, Name: row.Name, UID: row.UID,
		Actor: row.Actor.Name, Verified: row.Actor.Verified, ChangeRef: row.ChangeRef, Skipped: row.Skipped, Changes: []explain.Change{}}
	if op, known := t.tx.Audit(row.Op); known {
		item.Op = op.Name
	}
	r, err := t.tx.Record(row.Seq)
	if err != nil {
		return item, err
	}
	switch {
	case row.Kind == store.AuditOp:
		err = t.addOp(&item, row)
	case row.Kind == store.AuditCommandRefused:
		item.Cause = explain.Join(": ", string(r.Delivery.Reason), r.Delivery.Detail)
	case row.Kind == store.AuditDefinitionTaken:
		t.addTaken(&item, r.Decision)
	case row.Kind == store.AuditConfigured:
		t.addControls(&item, row)
	case row.Before != 0, row.Kind == store.AuditClusterCreated, row.Kind == store.AuditClusterFound:
		t.addEdit(&item, row)
	}
	return item, err
}

func typeOf(row store.AuditRow) string { return cmp.Or(string(row.Type), string(row.Kind)) }

// before returns the version that an entry's record replaced, or nil.
func (t trail) before(row store.AuditRow) *record.Object {
	if row.Before == 0 {
		return nil
	}
	return t.tx.ObjectAt(row.Before)
}

func (t trail) addTaken(item *Item, d *record.Decision) {
	for i, taken := range d.Took {
		_, changes := explain.DefinitionEdit(t.tx, taken)
		for _, c := range changes {
			// The entry has the name of the first.
			if i > 0 {
				c.Field = taken.String() + " " + c.Field
			}
			item.Changes = append(item.Changes, c)
		}
	}
}

func (t trail) addEdit(item *Item, edit store.AuditRow) {
	item.Changes = append(item.Changes, explain.SpecChanges(t.before(edit), t.tx.ObjectAt(edit.Seq))...)
	// An op that puts a field back was asked to, as a Start after a Stop is.
	if edit.Op == 0 {
		for _, seq := range edit.Reverts {
			undone, _ := t.tx.Audit(seq)
			if op, known := t.tx.Audit(undone.Op); known {
				undone = op
			}
			item.Reverts = t.link(item.Reverts, undone)
		}
	}
	for _, seq := range edit.RevertedBy {
		if revert, _ := t.tx.Audit(seq); revert.Op == 0 {
			item.RevertedBy = t.link(item.RevertedBy, revert)
		}
	}
}

func (t trail) addControls(item *Item, row store.AuditRow) {
	before, after := cmp.Or(t.before(row), &record.Object{}), t.tx.ObjectAt(row.Seq)
	for _, key := range record.Controls(record.KindCluster)[0].Annotations {
		if from, to := before.Annotations[key], after.Annotations[key]; from != to {
			item.Changes = append(item.Changes, explain.Change{Field: key, From: from, To: to})
		}
	}
}

func (t trail) link(links []Link, to store.AuditRow) []Link {
	if !t.scope.Holds(to.Seq) || slices.ContainsFunc(links, func(l Link) bool { return l.Seq == to.Seq }) {
		return links
	}
	link := Link{Seq: to.Seq, Time: to.Time, Type: typeOf(to), Actor: to.Actor.Name, Verified: to.Actor.Verified}
	if to.Kind == store.AuditOp {
		link.Op = to.Name
	}
	return append(links, link)
}

func (t trail) addOp(item *Item, row store.AuditRow) error {
	// The actor answers for the request as it was submitted. A later edit is an entry of its own.
	request := t.tx.ObjectAt(row.Seq)
	item.UndoOf = request.Annotations[apis.AnnotationUndoOf]
	item.Phase, item.Request = string(row.Phase), map[string]string{}
	for _, c := range fields.SpecChanges(nil, request) {
		item.Request[c.Field] = explain.Shown(c.Field, c.To, "").From
	}
	for _, seq := range row.Edits {
		edit, _ := t.tx.Audit(seq)
		t.addEdit(item, edit)
	}
	for r := range t.tx.Records(row.Commands) {
		item.Commands = append(item.Commands, Link{Seq: r.Seq, Time: r.Time, Type: string(r.Command.Verb),
			Value: explain.Setting(r.Command), Actor: r.Command.Actor.Name, Verified: r.Command.Actor.Verified})
	}
	op, _ := t.tx.Op(row.Cluster, row.UID)
	return t.addResult(item, op)
}

func (t trail) addResult(item *Item, op store.OpRow) error {
	if item.Deleted = op.Gone; op.State == 0 {
		return nil
	}
	decision, err := t.tx.Record(op.State)
	if err != nil {
		return err
	}
	state := replay.StateIn(decision, op.UID)
	last, err := json.Marshal(state.Status.LastConfiguration)
	if err != nil {
		return err
	}
	item.Before = fields.Leaves(&record.Object{Manifest: last})
	for field, value := range item.Before {
		item.Before[field] = explain.Shown(field, value, "").From
	}
	heading, err := explain.Heading(t.tx, op)
	var causes []string
	if end := heading.Ending; end != nil {
		item.Ended, causes = end.Time, append([]string{cmp.Or(end.Message, end.Reason)}, end.Failures...)
		if end.Waited != nil {
			causes = append(causes, waitText(*end.Waited))
		}
	} else if len(state.Waits) > 0 {
		causes = []string{waitText(state.Waits[0])}
	}
	item.Cause = explain.Join("; ", causes...)
	return err
}

func waitText(w record.Wait) string {
	return explain.Join(": ", explain.Join(" ", string(w.Reason), w.Object), wait.Worded(w).Detail)
}
