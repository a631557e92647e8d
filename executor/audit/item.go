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
	var err error
	switch {
	case row.Kind == store.AuditOp:
		err = t.addOp(&item, row)
	case row.Kind == store.AuditCommandRefused:
		err = t.addRefusal(&item)
	case row.Kind == store.AuditDefinitionTaken:
		err = t.addTaken(&item)
	case row.Kind == store.AuditConfigured:
		err = t.addControls(&item, row)
	case row.Before != 0, row.Kind == store.AuditClusterCreated, row.Kind == store.AuditClusterFound:
		err = t.addEdit(&item, row)
	}
	return item, err
}

func typeOf(row store.AuditRow) string { return cmp.Or(string(row.Type), string(row.Kind)) }

func (t trail) object(seq uint64) (*record.Object, error) {
	if seq == 0 {
		return nil, nil
	}
	r, err := t.tx.Record(seq)
	if err != nil {
		return nil, err
	}
	return r.Object(), nil
}

func (t trail) addRefusal(item *Item) error {
	r, err := t.tx.Record(item.Seq)
	if err == nil {
		item.Cause = explain.Join(": ", string(r.Delivery.Reason), r.Delivery.Detail)
	}
	return err
}

func (t trail) addTaken(item *Item) error {
	r, err := t.tx.Record(item.Seq)
	if err != nil {
		return err
	}
	for i, taken := range r.Decision.Took {
		_, changes := explain.DefinitionEdit(t.tx, taken)
		for _, c := range changes {
			// The entry has the name of the first.
			if i > 0 {
				c.Field = taken.String() + " " + c.Field
			}
			item.Changes = append(item.Changes, c)
		}
	}
	return nil
}

func (t trail) addEdit(item *Item, edit store.AuditRow) error {
	before, err := t.object(edit.Before)
	if err != nil {
		return err
	}
	after, err := t.object(edit.Seq)
	if err != nil {
		return err
	}
	for _, c := range fields.SpecChanges(before, after) {
		item.Changes = append(item.Changes, explain.Shown(c.Field, c.From, c.To))
	}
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
	return nil
}

func (t trail) addControls(item *Item, row store.AuditRow) error {
	after, err := t.object(row.Seq)
	if err != nil {
		return err
	}
	before, err := t.object(row.Before)
	before = cmp.Or(before, &record.Object{})
	for _, key := range record.Controls(record.KindCluster)[0].Annotations {
		if from, to := before.Annotations[key], after.Annotations[key]; from != to {
			item.Changes = append(item.Changes, explain.Change{Field: key, From: from, To: to})
		}
	}
	return err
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
	request, err := t.object(row.Seq)
	if err != nil {
		return err
	}
	item.UndoOf = request.Annotations[apis.AnnotationUndoOf]
	item.Phase, item.Request = string(row.Phase), map[string]string{}
	for _, c := range fields.SpecChanges(nil, request) {
		item.Request[c.Field] = explain.Shown(c.Field, c.To, "").From
	}
	for _, seq := range row.Edits {
		edit, _ := t.tx.Audit(seq)
		if err := t.addEdit(item, edit); err != nil {
			return err
		}
	}
	for _, seq := range row.Commands {
		r, err := t.tx.Record(seq)
		if err != nil {
			return err
		}
		item.Commands = append(item.Commands, Link{Seq: seq, Time: r.Time, Type: string(r.Command.Verb),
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
