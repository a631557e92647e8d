package intake

import (
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/fields"
)

// request names the latest command with a verb about an op or a Cluster.
type request struct {
	uid  string
	verb record.CommandVerb
}

// commands returns what a user has asked of an op or an OpsRollout, and the log lacks. It goes by
// the commands recorded, since an op's state may have come first in an outcome.
func (g *Gate) commands(o *record.Object) (records []*record.Record, err error) {
	if submitted := o.Kind == record.KindOpsRequest || o.Kind == record.KindOpsRollout; !submitted || o.Gone {
		return nil, nil
	}
	verbs := []record.CommandVerb{record.CommandSubmit}
	if op := record.As[opsv1.OpsRequest](o); op != nil && op.Spec.Cancel {
		verbs = append(verbs, record.CommandCancel)
	}
	err = g.views.Read(func(tx *store.Tx) error {
		for _, verb := range verbs {
			if _, sent := g.latest.Get(request{o.UID, verb}); !sent && tx.LastCommand(o.UID, verb) == 0 {
				records = append(records, &record.Record{Command: &record.Command{Verb: verb, Actor: o.Actor(verb.Stamp()), Object: o}})
			}
		}
		return nil
	})
	return records, err
}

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
		clearedSince := set != nil && cleared != nil && control.Clear != control.Set && later(cleared, set)
		if set != nil && !clearedSince {
			was = set.Value
		}
		if redactedOtherwise := was != "" && fields.Redacted(set.Object, o, was, value); value == was || redactedOtherwise {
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
	reused := previous != nil && previous.Object.Annotations[seal] == o.Annotations[seal]
	if actor := o.Actor(verb.Stamp()); actor.Verified && !reused {
		return actor
	}
	// An annotation that was removed has no owner, so nobody is named for it.
	var changed []string
	for _, key := range control.Annotations {
		var before string
		if previous != nil && control.Set == control.Clear {
			before = previous.Object.Annotations[key]
		}
		if o.Annotations[key] != before {
			changed = append(changed, record.AnnotationPath(key))
		}
	}
	return record.Actor{Name: o.Managers.Only(changed...)}
}

// lastCommand returns the latest command with a verb about an object, or nil.
func (g *Gate) lastCommand(uid string, verb record.CommandVerb) (*record.Command, error) {
	if sent, found := g.latest.Get(request{uid, verb}); found {
		return sent.(*record.Command), nil
	}
	return store.Get(g.views, func(tx *store.Tx) (*record.Command, error) {
		seq := tx.LastCommand(uid, verb)
		if seq == 0 {
			return nil, nil
		}
		r, err := tx.Record(seq)
		if err != nil {
			return nil, err
		}
		return r.Command, nil
	})
}
