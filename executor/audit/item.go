package audit

import (
	"cmp"
	"encoding/json"
	"maps"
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
	// writes is Query.Writes.
	writes bool
}

func (t trail) shows(row store.AuditRow) bool {
	return row.Seq != 0 && t.scope.Holds(row.Seq) && !t.tx.Hides(row.Seq) && (row.Before == 0 || !row.Kind.Deletion() || !t.tx.Hides(row.Before))
}

func (t trail) item(row store.AuditRow) (Item, error) {
	item := Item{Kind: string(row.Kind), Type: typeOf(row), Site: t.site, Seq: row.Seq, Time: row.Time,
		Namespace: row.Cluster.Namespace, Cluster: row.Cluster.Name, Name: row.Name, UID: row.UID, Phase: string(row.Phase),
		Actor: row.Actor.Name, Verified: row.Actor.Verified, PossibleActors: row.PossibleActors, Automatic: row.Automatic,
		ChangeRef: row.ChangeRef, Skipped: row.Skipped, Changes: []explain.Change{}}
	if op, known := t.tx.Audit(row.Op); known {
		item.Op = op.Name
	}
	r, err := t.tx.Record(row.Seq)
	if err != nil {
		return item, err
	}
	if row.Noticed {
		item.NotBefore = t.unwatchedBefore(r)
	}
	t.addCourse(&item, row)
	switch o := r.Object(); {
	case row.Kind == store.AuditOp:
		err = t.addOp(&item, row)
	case row.Kind == store.AuditOpsRollout:
		t.addOpsRollout(&item, row)
	case row.Kind == store.AuditOpsRolloutDeleted: // Its own entry has the spec.
	case row.Kind == store.AuditCommandRefused:
		item.Cause = explain.Join(": ", string(r.Delivery.Reason), r.Delivery.Detail)
	case row.Kind == store.AuditDefinitionTaken:
		t.addTaken(&item, r.Decision)
	case row.Kind == store.AuditConfigured:
		t.addControls(&item, row)
	case row.Kind.Deletion():
		addDeleted(&item, cmp.Or(t.before(row), o))
	case o.Kind.Task():
		t.addTask(&item, row)
	default:
		t.addEdit(&item, row)
	}
	if t.writes {
		item.Writes = t.writesOf(row)
	}
	return item, err
}

// addCourse links an entry to the change that it follows from, and to what has followed from it.
func (t trail) addCourse(item *Item, row store.AuditRow) {
	if cause, _ := t.tx.Audit(row.Follows); t.shows(cause) {
		item.Follows = new(namedLink(cause))
	}
	for _, id := range row.Followed {
		if effect, _ := t.tx.Audit(id); t.shows(effect) {
			item.Followed = append(item.Followed, namedLink(effect))
		}
	}
}

// addDeleted lists what a deleted object held.
func addDeleted(item *Item, o *record.Object) {
	held := map[string]string{}
	switch {
	case o.Pod != nil:
		held["node"], held["role"] = o.Pod.Node, o.Labels[apis.LabelRole]
		if d := o.Pod.Disruption; d != nil && item.Kind == string(store.AuditPodEvicted) {
			item.Cause = explain.Join(": ", d.Reason, d.Message)
		}
	case o.Claim != nil:
		held["storageClass"], held["volume"] = o.Claim.StorageClass, o.Claim.Volume
		if size := o.Claim.Request; !size.IsZero() {
			held["size"] = size.String()
		}
	default:
		for _, c := range fields.SpecChanges(nil, o) {
			held[c.Field] = c.To
		}
	}
	for _, field := range slices.Sorted(maps.Keys(held)) {
		if held[field] != "" {
			item.Changes = append(item.Changes, explain.Shown(field, held[field], ""))
		}
	}
}

func (t trail) addTask(item *Item, row store.AuditRow) {
	o := t.tx.ObjectAt(row.Seq)
	if task := t.tx.ObjectAt(row.Request).Task; task != nil {
		item.Cause = task.Message
	}
	addSettings(item, o, row.Earlier)
	// An edit may also take a key out.
	if before := t.before(row); before != nil {
		was, now := fields.Settings(before), fields.Settings(o)
		for _, name := range slices.Sorted(maps.Keys(was)) {
			if now[name] == "" {
				item.Changes = append(item.Changes, explain.Shown(name, was[name], ""))
			}
		}
	}
	for _, c := range explain.SpecChanges(t.before(row), o) {
		isSetting := o.Kind == record.KindParameter && fields.IsSetting(c.Field)
		if !isSetting && c.Field != "clusterName" {
			item.Changes = append(item.Changes, c)
		}
	}
}

func addSettings(item *Item, o *record.Object, earlier map[string]string) {
	settings := fields.Settings(o)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		item.Changes = append(item.Changes, explain.Shown(name, earlier[name], settings[name]))
	}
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
	for _, c := range fields.FileChanges(t.before(edit), t.tx.ObjectAt(edit.Seq)) {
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
	return append(links, linkTo(to))
}

func linkTo(row store.AuditRow) Link {
	link := Link{Seq: row.Seq, Time: row.Time, Type: typeOf(row), Actor: row.Actor.Name, Verified: row.Actor.Verified}
	if row.Kind == store.AuditOp {
		link.Op = row.Name
	}
	return link
}

func namedLink(row store.AuditRow) Link {
	link := linkTo(row)
	link.Name = row.Name
	return link
}

func (t trail) command(r *record.Record) Link {
	c := r.Command
	link := Link{Seq: r.Seq, Time: r.Time, NotBefore: t.unwatchedBefore(r), Type: string(c.Verb), Value: explain.Setting(c),
		Actor: c.Actor.Name, Verified: c.Actor.Verified}
	if !link.Verified {
		link.Actor = record.ManagerName(link.Actor)
	}
	return link
}

func (t trail) addOp(item *Item, row store.AuditRow) error {
	// The actor answers for the request as it was submitted. A later edit is an entry of its own.
	request := t.tx.ObjectAt(row.Seq)
	item.UndoOf = request.Annotations[apis.AnnotationUndoOf]
	item.OpsRollout = explain.MadeBy(t.tx, request)
	item.Request = map[string]string{}
	for _, c := range fields.SpecChanges(nil, request) {
		item.Request[c.Field] = explain.Shown(c.Field, c.To, "").From
	}
	for _, seq := range row.Edits {
		edit, _ := t.tx.Audit(seq)
		t.addEdit(item, edit)
	}
	for r := range t.tx.Records(row.Commands) {
		item.Commands = append(item.Commands, t.command(r))
	}
	if approval, err := t.tx.Record(row.Approval); err == nil {
		item.Approval = new(t.command(approval))
	}
	if task, made := t.tx.Audit(row.Task); made {
		row.Earlier = task.Earlier
	}
	addSettings(item, request, row.Earlier)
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
