package projector

import (
	"cmp"
	"slices"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
	"github.com/opslog/opslog/store/view"
)

// annotationChangeRef is a ticket or a commit, in the user's own words.
const annotationChangeRef = "opslog.io/change-ref"

// What entries are marked under.
const (
	markSeal       = "seal"       // a seal: the entry that first carried it
	markClaim      = "claim"      // a claim's UID: its deletion
	markControls   = "controls"   // a Cluster's UID: the latest change of its controls
	markDefinition = "definition" // a definition's kind and name: its latest version
	markEdit       = "edit"       // a Cluster's UID and generation: the edit
)

// maxLinks bounds each list of links in an entry. The entries linked to are still listed.
const maxLinks = 100

// audit adds a record that has just been folded to the audit trail.
func (f *fold) audit(r *record.Record) {
	if c := r.Command; c != nil && c.Object.Kind == record.KindCluster {
		row := entry(store.AuditConfigured, c.Object, r.Time)
		row.Actor, row.Before = c.Actor, f.tx.AuditMark(markControls, row.UID)
		f.tx.PutAuditMark(markControls, row.UID, r.Seq)
		f.tx.PutAudit(row)
	}
	switch o := r.Object(); {
	case r.Epoch != nil, !r.UnwatchedSince().IsZero():
		f.tx.PutAudit(store.AuditRow{Seq: r.Seq, Kind: store.AuditUnwatched, Time: second(r.Time)})
		f.auditWatchList(r)
	case r.Decision != nil:
		f.auditStates(r.Decision)
		f.auditTaken(r)
	case r.Delivery != nil && r.Delivery.Result == record.DeliveryRefused:
		d := r.Delivery
		f.tx.PutAudit(store.AuditRow{
			Seq: r.Seq, Kind: store.AuditCommandRefused, Time: second(r.Time), Cluster: d.Cluster, Name: d.Op, Actor: d.Sender,
		})
	case o == nil:
	case o.Kind == record.KindOpsRequest:
		f.auditOp(o)
		f.auditCommand(r)
	case o.Omitted > 0 && !o.Gone: // What it holds is not known, so neither is what changed.
	case o.Kind.Definition() && f.current(o):
		f.auditDefinition(o)
	case o.Kind == record.KindCluster && f.current(o):
		f.auditCluster(o)
	case o.Kind == record.KindClaim && o.Gone, o.Kind == record.KindClaim && o.Terminating():
		f.auditClaim(o)
	}
}

// current reports whether the fold took o, and did not drop it as an older version.
func (f *fold) current(o *record.Object) bool {
	row, _ := f.tx.Object(o.Ref)
	return row.Seq == o.Seq
}

// sameGeneration is false of objects from a file that gives no generations.
func sameGeneration(a, b *record.Object) bool {
	return a.Generation == b.Generation && a.Generation != 0
}

func second(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

func entry(kind store.AuditKind, o *record.Object, at time.Time) store.AuditRow {
	return store.AuditRow{Seq: o.Seq, Kind: kind, Time: second(cmp.Or(at, o.Seen)), Cluster: o.Key(), Name: o.Name, UID: o.UID}
}

func link(links []uint64, seq uint64) []uint64 {
	if len(links) >= maxLinks || slices.Contains(links, seq) {
		return links
	}
	return append(links, seq)
}

// actor believes a stamp once. One that was made for a new object cannot name its UID, so it fits an exact copy too.
func (f *fold) actor(o *record.Object, stamp string) record.Actor {
	actor := o.Actor(stamp)
	if o.Annotations[stamp+record.SenderSuffix] == actor.Name {
		stamp += record.SenderSuffix
	}
	if seal := o.Annotations[stamp+record.SealSuffix]; actor.Verified {
		if f.tx.AuditMark(markSeal, seal) != 0 {
			return record.Actor{Name: o.Writer}
		}
		f.tx.PutAuditMark(markSeal, seal, o.Seq)
	}
	return actor
}

// edited fills in what every edit has. If versions were skipped, no one user is known to have made all of it.
func (f *fold) edited(kind store.AuditKind, before, o *record.Object) store.AuditRow {
	row := entry(kind, o, o.Seen)
	row.Before, row.Skipped = before.Seq, max(o.Generation-before.Generation-1, 0)
	if o.Terminating() && !before.Terminating() {
		row.Skipped = max(row.Skipped-1, 0) // A deletion raises the generation too.
	}
	row.Actor = f.actor(o, record.StampEdited)
	row.Actor.Verified = row.Actor.Verified && row.Skipped == 0
	return row
}

func (f *fold) opEntry(cluster record.Key, uid string) (store.AuditRow, bool) {
	op, _ := f.tx.Op(cluster, uid)
	return f.tx.Audit(op.First)
}

func (f *fold) auditOp(o *record.Object) {
	op, known := f.tx.Op(o.Key(), o.UID)
	if taken := op.Request == o.Seq || op.First == o.Seq; !known || !taken {
		return
	}
	row, listed := f.tx.Audit(op.First)
	if !listed {
		row = entry(store.AuditOp, o, o.Created)
		row.Type, row.Phase, row.Request = op.Type, opsv1.OpsPending, o.Seq
		row.Actor, row.ChangeRef = f.actor(o, record.StampSubmitted), o.Annotations[annotationChangeRef]
		f.tx.PutAudit(row)
		return
	}
	before := f.tx.ObjectAt(row.Request)
	ref := cmp.Or(row.ChangeRef, o.Annotations[annotationChangeRef])
	if sameGeneration(before, o) && ref == row.ChangeRef {
		return
	}
	// A cancellation is listed with the op, as a command.
	if slices.ContainsFunc(fields.SpecChanges(before, o), func(c fields.Change) bool { return c.Field != "cancel" || c.To != "true" }) {
		amendment := f.edited(store.AuditOpEdited, before, o)
		amendment.Op = row.Seq
		f.tx.PutAudit(amendment)
	}
	row.Request, row.ChangeRef = o.Seq, ref
	f.tx.PutAudit(row)
}

func (f *fold) auditCommand(r *record.Record) {
	if r.Command == nil || r.Command.Verb == record.CommandSubmit {
		return
	}
	if row, listed := f.opEntry(r.Key(), r.Command.Object.UID); listed {
		row.Commands = link(row.Commands, r.Seq)
		f.tx.PutAudit(row)
	}
}

func (f *fold) auditWatchList(r *record.Record) {
	if r.Epoch == nil {
		return
	}
	var watched []string
	if lists := f.tx.WatchLists(); len(lists) > 0 {
		watched = lists[len(lists)-1].Epoch.Namespaces
	}
	if !slices.Equal(watched, r.Epoch.Namespaces) {
		f.tx.PutWatchList(r.Seq)
	}
}

func (f *fold) auditStates(d *record.Decision) {
	for _, state := range d.Ops {
		row, listed := f.opEntry(d.Cluster, state.UID)
		if !listed {
			continue
		}
		if phase := cmp.Or(state.Status.Phase, opsv1.OpsPending); phase != row.Phase {
			row.Phase = phase
			f.tx.PutAudit(row)
		}
		if state.Observed && state.Status.ClusterGeneration > 0 {
			version := store.GenerationName(f.tx.AuditedCluster(d.Cluster).UID, state.Status.ClusterGeneration)
			if f.tx.AuditMark(store.MarkGeneration, version) == 0 {
				f.tx.PutAuditMark(store.MarkGeneration, version, row.Seq)
			}
			f.pair(row.Seq, f.tx.AuditMark(markEdit, version))
		}
	}
}

func (f *fold) auditClaim(o *record.Object) {
	known, _ := f.tx.Object(o.Ref)
	row := entry(store.AuditClaimDeleted, o, o.Deleting)
	if row.Cluster = cmp.Or(row.Cluster, known.Key()); row.Cluster.Name == "" || o.UID == "" || f.tx.AuditMark(markClaim, o.UID) != 0 {
		return
	}
	if step := f.stepFor(row.Cluster, record.VerbDelete, o.UID); step != nil {
		op, _ := f.opEntry(row.Cluster, step.Op)
		row.Op, row.Actor = op.Seq, record.Actor{Name: view.Engine}
	}
	f.tx.PutAuditMark(markClaim, o.UID, o.Seq)
	f.tx.PutAudit(row)
}

// stepFor returns the step, if any, with which a Cluster's latest decision does that to an object.
func (f *fold) stepFor(cluster record.Key, verb record.Verb, uid string) *record.Step {
	for _, step := range f.tx.LastDecision(cluster).Steps {
		if step.Verb == verb && step.UID == uid {
			return &step
		}
	}
	return nil
}

// auditDefinition lists what happens to a definition after it is first seen. It belongs to no namespace.
func (f *fold) auditDefinition(o *record.Object) {
	last := f.tx.AuditMark(markDefinition, o.String())
	if f.tx.PutAuditMark(markDefinition, o.String(), o.Seq); last == 0 {
		return
	}
	before := f.tx.ObjectAt(last)
	row := entry(store.AuditDefinitionDeleted, o, o.Seen)
	switch {
	case o.Gone && !before.Gone:
	case o.Gone, o.UID == before.UID && sameGeneration(before, o), len(fields.SpecChanges(before, o)) == 0:
		return
	default:
		row = f.edited(store.AuditDefinitionEdited, before, o)
	}
	row.Name, row.Cluster = o.String(), record.Key{}
	f.tx.PutAudit(row)
}

// auditTaken lists, with a Cluster, the changes to its definitions that a decision begins to apply.
func (f *fold) auditTaken(r *record.Record) {
	d := r.Decision
	if len(d.Took) == 0 {
		return
	}
	row := store.AuditRow{Seq: r.Seq, Kind: store.AuditDefinitionTaken, Time: second(r.Time), Cluster: d.Cluster, Name: d.Took[0].String()}
	// A bundle need not hold the new version.
	if to, err := f.tx.Record(d.Took[0].To); err == nil && to.Object() != nil {
		row.Actor = record.Actor{Name: to.Object().Writer}
	}
	f.tx.PutAudit(row)
}
