package intake

import (
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

// controlCommands returns a command for each control that o sets otherwise than the log's last command for it did.
func (g *Gate) controlCommands(o *record.Object, known *version) (records []*record.Record, err error) {
	// An older version would seem to change them back.
	newest := known.replacedBy(o) && !known.skippedAfter(o)
	sameVersion := known.row.UID == o.UID && known.row.ResourceVersion == o.ResourceVersion
	current := newest || sameVersion
	if o.Gone || !current {
		return nil, nil
	}
	for _, control := range record.Controls(o.Kind) {
		set, err := g.lastCommand(o.UID, control.Set)
		if err != nil {
			return nil, err
		}
		cleared, err := g.lastCommand(o.UID, control.Clear)
		if err != nil {
			return nil, err
		}
		value, was, verb, previous := control.Value(o.Annotations), "", control.Set, set
		if set != nil && (cleared == nil || control.Clear == control.Set || !later(cleared, set)) {
			was = set.Value
		}
		if value == was || was != "" && fields.Redacted(set.Object, o, was, value) {
			continue
		}
		if value == "" {
			verb, previous = control.Clear, cleared
		}
		command := &record.Command{Verb: verb, Value: value, Actor: author(o, control, verb, previous), Object: o}
		records = append(records, &record.Record{Command: command})
	}
	return records, nil
}

func later(a, b *record.Command) bool {
	return projector.Supersedes(a.Object, projector.RowAfter(b.Object, store.ObjectRow{}))
}

// author believes a seal once: with the webhook down, a second pause finds the stamp of the first.
func author(o *record.Object, control record.Control, verb record.CommandVerb, previous *record.Command) record.Actor {
	seal := verb.Stamp() + record.SealSuffix
	if actor := o.Actor(verb.Stamp()); actor.Verified && (previous == nil || previous.Object.Annotations[seal] != o.Annotations[seal]) {
		return actor
	}
	return record.Actor{Name: o.Setters[control.Set]}
}

// lastCommand returns the latest command with a verb about an object, or nil.
func (g *Gate) lastCommand(uid string, verb record.CommandVerb) (command *record.Command, err error) {
	if sent, found := g.latest.Get(request{uid, verb}); found {
		return sent.(*record.Command), nil
	}
	err = g.views.Read(func(tx *store.Tx) error {
		seq := tx.LastCommand(uid, verb)
		if seq == 0 {
			return nil
		}
		r, err := tx.Record(seq)
		if err == nil {
			command = r.Command
		}
		return err
	})
	return command, err
}
