package audit

import (
	"cmp"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// writesOf returns the requests to the API server that an entry stands for.
func (t trail) writesOf(row store.AuditRow) []Write {
	switch row.Kind {
	case store.AuditCommandRefused, store.AuditDefinitionTaken, store.AuditClusterFound, store.AuditUnlabelled:
		return nil
	}
	writes := []Write{t.write(row)}
	for r := range t.tx.Records(row.Commands) {
		command := t.command(r)
		write := t.write(store.AuditRow{Seq: r.Seq, UID: row.UID, Time: r.Time.Truncate(time.Second), Noticed: true,
			Actor: record.Actor{Name: command.Actor, Verified: command.Verified}})
		write.Command = command.Type
		writes = append(writes, write)
	}
	if row.Kind != store.AuditOp {
		return writes
	}
	for _, seq := range row.Edits {
		edit, _ := t.tx.Audit(seq)
		writes = append(writes, t.write(edit))
	}
	return writes
}

func (t trail) write(row store.AuditRow) Write {
	o := t.tx.ObjectAt(row.Seq)
	w := Write{Seq: row.Seq, Verb: WriteUpdate, Kind: string(o.Kind), Namespace: o.Namespace, Name: o.Name, UID: row.UID,
		Generation: o.Generation, ResourceVersion: o.ResourceVersion, Skipped: row.Skipped, Time: row.Time, Manager: row.Manager}
	switch before := t.before(row); {
	case row.Kind.Deletion():
		w.Verb = WriteDelete
	case row.Kind == store.AuditConfigured:
		w.Command = string(record.CommandConfigure)
	case row.Kind == store.AuditOp, row.Kind == store.AuditOpsRollout, strings.HasSuffix(string(row.Kind), "Created"), before != nil && before.UID != o.UID:
		w.Verb = WriteCreate
	// The deletion that was seen with it raised the generation too. It came last, unless a seal fits this generation.
	case before != nil && !before.Terminating() && o.Terminating() && !row.Actor.Verified:
		w.Generation--
	}
	if r, err := t.tx.Record(row.Seq); err == nil && row.Noticed {
		w.NotBefore = t.unwatchedBefore(r)
	}
	switch {
	case !row.Actor.Verified:
		w.Manager = cmp.Or(w.Manager, row.Actor.Name)
	// The engine writes for a hub's sender, who is no user of the API server.
	case !strings.HasPrefix(row.Actor.Name, record.SenderPrefix):
		w.User = row.Actor.Name
	}
	return w
}
