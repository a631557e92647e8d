package projector

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
	"github.com/opslog/opslog/store/view"
)

// annotationChangeRef is a ticket or a commit, in the user's own words.
const annotationChangeRef = "opslog.io/change-ref"

// What entries are marked under.
const (
	markSeal       = "seal"        // a seal: the entry that first carried it
	markDeleted    = "deleted"     // an object's UID: its deletion
	markNoticed    = "noticed"     // an object's name: its latest deletion whose time is not known
	markControls   = "controls"    // a Cluster's UID: the latest change of its controls
	markDefinition = "definition"  // a definition's kind and name: its latest version
	markEdit       = "edit"        // a Cluster's UID and generation: the edit
	markTask       = "task"        // a task's UID: its creation or its latest edit
	markTaskOf     = "task-of"     // an op's name: the latest task that claims to be made for it
	markOpsRollout = "opsrollout"  // an OpsRollout's UID: its entry
	markCatchingUp = "catching-up" // nothing: the latest epoch, until there is a checkpoint
)

// maxLinks bounds each list of links in an entry. The entries linked to are still listed.
const maxLinks = 100

// audit adds a record that has just been folded to the audit trail.
func (f *fold) audit(r *record.Record) {
	if c := r.Command; c != nil && c.Object.Kind == record.KindCluster {
		row := entry(store.AuditConfigured, c.Object, time.Time{})
		row.Actor, row.Before = commander(c), f.tx.AuditMark(markControls, row.UID)
		f.tx.PutAuditMark(markControls, row.UID, r.Seq)
		f.tx.PutAudit(row)
	}
	switch o := r.Object(); {
	case r.Epoch != nil, r.Checkpoint != nil:
		f.auditWatch(r)
	case r.Decision != nil:
		f.auditStates(r.Decision)
		f.auditTaken(r)
		f.auditOpsRolloutState(r)
	case r.Delivery != nil && r.Delivery.Result == record.DeliveryRefused:
		d := r.Delivery
		f.tx.PutAudit(store.AuditRow{
			Seq: r.Seq, Kind: store.AuditCommandRefused, Time: second(r.Time), Cluster: d.Cluster, Name: d.Op, Actor: d.Sender,
		})
	case o != nil:
		f.auditObject(o)
		f.auditCommand(r)
	}
}

// partDeletions holds the entry for the deletion of each kind of object that belongs to a Cluster.
var partDeletions = map[record.Kind]store.AuditKind{
	record.KindPod: store.AuditPodDeleted, record.KindClaim: store.AuditClaimDeleted,
	record.KindOpsRequest: store.AuditOpDeleted, record.KindBackup: store.AuditBackupDeleted,
}

func (f *fold) auditObject(o *record.Object) {
	switch {
	case o.Kind == record.KindOpsRequest:
		f.auditOp(o)
	case o.Kind == record.KindOpsRollout:
		f.auditOpsRollout(o)
	case o.Omitted > 0 && !o.Gone: // What it holds is not known, so neither is what changed.
	case o.Kind.Definition() && f.current(o):
		f.auditDefinition(o)
	case o.Kind == record.KindCluster && f.current(o):
		f.auditCluster(o)
	case auditedTasks[o.Kind].created != "" && f.current(o):
		f.auditTask(o)
	}
	if kind, isPart := partDeletions[o.Kind]; isPart && (o.Gone || o.Terminating()) {
		f.auditPartDeleted(kind, o)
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

// entry takes the time that Kubernetes gives, or else zero.
func entry(kind store.AuditKind, o *record.Object, at time.Time) store.AuditRow {
	return store.AuditRow{
		Seq: o.Seq, Kind: kind, Time: second(cmp.Or(at, o.Seen)), Noticed: at.IsZero(), Cluster: o.Key(), Name: o.Name, UID: o.UID,
	}
}

func link(links []uint64, seq uint64) []uint64 {
	if len(links) >= maxLinks || slices.Contains(links, seq) {
		return links
	}
	return append(links, seq)
}

// actor returns the user of a stamp, or else manager. It believes a stamp once:
// one that was made for a new object cannot name its UID, so it fits an exact copy too.
func (f *fold) actor(o *record.Object, stamp, manager string) record.Actor {
	user := o.Stamps[stamp]
	if o.Annotations[stamp+record.SenderSuffix] == user {
		stamp += record.SenderSuffix
	}
	seal := o.Annotations[stamp+record.SealSuffix]
	if user == "" || f.tx.AuditMark(markSeal, seal) != 0 {
		return record.Actor{Name: manager}
	}
	f.tx.PutAuditMark(markSeal, seal, o.Seq)
	return record.Actor{Name: user, Verified: true}
}

func commander(c *record.Command) record.Actor {
	if c.Actor.Verified {
		return c.Actor
	}
	return record.Actor{Name: record.ManagerName(c.Actor.Name)}
}

func (f *fold) created(kind store.AuditKind, o *record.Object) store.AuditRow {
	row := entry(kind, o, o.Created)
	row.ChangeRef = o.Annotations[annotationChangeRef]
	f.setWriter(&row, nil, o)
	return row
}

func (f *fold) edited(kind store.AuditKind, before, o *record.Object) store.AuditRow {
	row := entry(kind, o, time.Time{})
	if row.Before = before.Seq; before.UID != o.UID {
		before = nil
	}
	f.setWriter(&row, before, o)
	return row
}

// setWriter names nobody if versions were skipped, since no one user is known to have made all of the change.
func (f *fold) setWriter(row *store.AuditRow, before, o *record.Object) {
	row.Skipped, row.Manager = fields.Skipped(before, o), fields.Writer(before, o)
	switch actor := f.actor(o, record.StampEdited, row.Manager); {
	case row.Skipped == 0:
		row.Actor = actor
	case actor.Verified:
		row.PossibleActors = []string{actor.Name}
	}
}

// controller goes by a name that any client can choose, so it must never be all that hides an entry.
func controller(manager string) bool {
	return record.KubeBlocksManager(manager) || manager == view.Engine
}

// defaulting reports whether an edit only fills in what was left open, and no other writer than a controller shows.
func defaulting(edit store.AuditRow, changes []fields.Change) bool {
	byController := controller(edit.Manager) || edit.Manager == ""
	return byController && edit.Skipped == 0 && !slices.ContainsFunc(changes, fields.Change.Chosen)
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
