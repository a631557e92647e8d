package engine

import (
	"context"

	"github.com/opslog/opslog/cmd/internal/tails"
	"github.com/opslog/opslog/events/record"
)

// makeKeeper sets up the keeper of log tails, unless the engine is to keep none.
func (e *engine) makeKeeper() error {
	if e.KeepLogs == 0 {
		return nil
	}
	reader, err := tails.NewReader(e.Kube, string(e.ManagerNamespace), e.converter.Scrub)
	e.keeper = tails.NewKeeper(reader, e.KeepLogs, e.Logger)
	return err
}

// keepTails starts once the informers have listed everything, so that the Redactor knows the secrets.
func (t *term) keepTails(ctx context.Context) {
	if t.keeper != nil {
		t.keeper.Run(ctx, t.store, t.watches)
	}
}

func (t *term) tailsOf(cluster record.Key) tails.Kept {
	if t.keeper == nil {
		return tails.Kept{Notes: []string{"This engine keeps no logs of pods: it runs with --keep-logs 0."}}
	}
	kept := t.keeper.Of(cluster)
	if !t.active.Load() {
		kept.Notes = []string{"This engine is a standby, and only the active one reads pods' logs."}
	}
	return kept
}
