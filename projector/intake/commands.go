package intake

import (
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// request names the latest command with a verb about an op or a Cluster.
type request struct {
	uid  string
	verb record.CommandVerb
}

// commands returns what a user has asked of an op, and the log lacks. It goes by
// the commands recorded, since an op's state may have come first in an outcome.
func (g *Gate) commands(o *record.Object) (records []*record.Record, err error) {
	if o.Kind != record.KindOpsRequest || o.Gone {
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
