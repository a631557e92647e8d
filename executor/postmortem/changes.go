package postmortem

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// Change is something that was done to the Cluster, or to a definition that it uses.
type Change struct {
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
	// Object is Kind/name, and Text what was done to it.
	Object string `json:"object"`
	Text   string `json:"text"`
	// Actor is an authenticated user if Verified, and otherwise a field manager. It is absent if it is not known.
	Actor    string `json:"actor,omitempty"`
	Verified bool   `json:"verified"`
	// Fields lists the changes of a spec or, for an op whose edit was not seen, its request.
	Fields []string `json:"fields"`
	Notes  []string `json:"notes"`
	// Phase and Ended are an op's.
	Phase string    `json:"phase,omitempty"`
	Ended time.Time `json:"ended,omitzero"`

	// recorded and end place it, and an op's end, among the moments. The trail's times count whole seconds.
	recorded time.Time
	end      Moment
}

// maxPages bounds what is read of the audit trail.
const maxPages = 20

// deeds words the kinds of entry that are changes.
var deeds = map[store.AuditKind]struct{ kind, text string }{
	store.AuditOp:                {"OpsRequest/", "submitted"},
	store.AuditOpEdited:          {"OpsRequest/", "edited"},
	store.AuditClusterCreated:    {"Cluster/", "created"},
	store.AuditClusterEdited:     {"Cluster/", "edited"},
	store.AuditClusterDeleted:    {"Cluster/", "deleted"},
	store.AuditConfigured:        {"Cluster/", "given other controls"},
	store.AuditClaimDeleted:      {"PersistentVolumeClaim/", "deleted"},
	store.AuditPodDeleted:        {"Pod/", "deleted"},
	store.AuditPodEvicted:        {"Pod/", "evicted"},
	store.AuditParameterCreated:  {"Parameter/", "created"},
	store.AuditParameterEdited:   {"Parameter/", "edited"},
	store.AuditDefinitionEdited:  {"", "edited"},
	store.AuditDefinitionDeleted: {"", "deleted"},
	store.AuditDefinitionTaken:   {"", "applied to the Cluster as edited"},
}

// addChanges takes the changes, and the times that nobody watched, from the audit trail.
func (w *writer) addChanges(ctx context.Context) error {
	r := &w.report
	// The trail counts whole seconds.
	since, until := r.Since.Add(-w.leadIn).Truncate(time.Second), r.Until.Truncate(time.Second).Add(time.Second)
	if r.Op != nil && w.Since.IsZero() {
		since = earlier(since, cmp.Or(r.Op.Created, since))
	}
	own, err := w.list(ctx, audit.Query{
		Since: since, Until: until, Namespaces: audit.Namespaces{r.Cluster.Namespace}, Clusters: []string{r.Cluster.Name},
	})
	if err != nil {
		return err
	}
	shared, err := w.list(ctx, audit.Query{
		Since: since, Until: until, Types: []string{string(store.AuditDefinitionEdited), string(store.AuditDefinitionDeleted)},
	})
	if err != nil {
		return err
	}
	for _, item := range shared.Changes {
		if slices.Contains(w.course.Definitions, item.Name) {
			own.Changes = append(own.Changes, item)
		}
	}
	for _, gap := range own.Unwatched {
		why := gap.Why()
		switch gap.Reason {
		case audit.GapKindsUnread: // Pods are always read.
			continue
		case audit.GapOtherNamespaces:
			why = "the engine watched only other namespaces"
		}
		w.addGap(span{gap.Since, cmp.Or(gap.Until, r.Until)}, why)
	}
	w.addGap(span{w.WatchedUntil, r.Until}, "the source has nothing later")
	err = w.views.Read(func(tx *store.Tx) error {
		for _, item := range slices.Backward(own.Entries()) {
			if _, isChange := deeds[store.AuditKind(item.Kind)]; isChange {
				r.Changes = append(r.Changes, w.change(tx, item))
			}
		}
		return nil
	})
	return cmp.Or(err, w.addTrigger())
}

func (w *writer) list(ctx context.Context, q audit.Query) (audit.Page, error) {
	all := audit.NewPage()
	for range maxPages {
		page, err := audit.List(ctx, []audit.Site{{Views: w.views}}, q)
		all.Add(page)
		if q.Cursor = page.Next; err != nil || page.Next == "" {
			return all, err
		}
	}
	return all, explain.Invalid("that period has too many changes; choose a shorter one with --since and --until")
}

func (w *writer) change(tx *store.Tx, item audit.Item) Change {
	deed := deeds[store.AuditKind(item.Kind)]
	c := Change{Seq: item.Seq, Time: item.Time, Object: deed.kind + item.Name, Text: deed.text, Actor: item.Actor, Verified: item.Verified,
		Fields: append([]string{}, item.What()...), Notes: append([]string{}, item.Notes()...)}
	c.recorded = w.exactTime(tx, item.Seq, item.Time)
	switch store.AuditKind(item.Kind) {
	case store.AuditOp:
		c.Text, c.Phase, c.Ended = item.Type+" "+c.Text, item.Phase, item.Ended
		op, _ := tx.Op(record.Key{Namespace: item.Namespace, Name: item.Cluster}, item.UID)
		c.end = Moment{w.exactTime(tx, op.Last, item.Ended), op.Last, c.Object, "ended " + item.Phase}
	case store.AuditClusterCreated, store.AuditClusterDeleted, store.AuditDefinitionDeleted:
		c.Fields = []string{}
	}
	if item.ChangeRef != "" {
		c.Notes = append(c.Notes, "its author refers to "+item.ChangeRef)
	}
	return c
}

// exactTime returns the time of a record, unless it was written long after what it tells of.
func (w *writer) exactTime(tx *store.Tx, seq uint64, about time.Time) time.Time {
	if r, err := tx.Record(seq); err == nil && !w.Snapshot && r.Time.Sub(about).Abs() < foundLate {
		return r.Time
	}
	return about
}

// addTrigger adds what why says of trouble that still stands. It may have been set off long ago, or be known only from a dump.
func (w *writer) addTrigger() error {
	r := &w.report
	if !r.Ongoing || r.Op != nil || !r.Until.Equal(w.Now) {
		return nil
	}
	answer, err := explain.Why(w.views, explain.Subject{Namespace: r.Cluster.Namespace, Cluster: r.Cluster.Name}, w.Clock)
	for _, item := range answer.Items {
		listed := func(c Change) bool { return c.Seq == item.Trigger.Seq || c.Object == "OpsRequest/"+item.Trigger.Op }
		if item.Trigger != nil && !slices.ContainsFunc(r.Changes, listed) {
			r.Trigger = item.Trigger
		}
	}
	return err
}
