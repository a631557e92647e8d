package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// coalesce is how long a change of status waits for the next. With the write
// itself, an OpsRequest is at most a second behind the log.
const coalesce = 900 * time.Millisecond

// StatusWriter copies recorded op states onto their OpsRequests. It decides nothing,
// and runs beside the executor so that a slow action holds up no status.
type StatusWriter struct {
	Views *store.Store
	Log   Log
	Actor Actor
	Now   func() time.Time

	// progress holds a map from UID to writtenStatus for each Cluster that has a status to write.
	progress sync.Map
}

type writtenStatus struct {
	due time.Time
	// body and version are those of the last write, and of what it left.
	body, version string
}

// ConcernStatus reports whether records could make a status write due.
func ConcernStatus(records []*record.Record) bool {
	return slices.ContainsFunc(records, func(r *record.Record) bool {
		o := r.Observation
		return o == nil || o.Kind == record.KindOpsRequest || o.Kind == record.KindCluster
	})
}

// Turn makes the writes that are due for a Cluster's ops, and returns when the
// next is, or zero. Turns of one Cluster must not overlap.
func (w *StatusWriter) Turn(ctx context.Context, key record.Key) (wake time.Time, err error) {
	v, err := w.Views.OpsView(key)
	if err != nil {
		return time.Time{}, err
	}
	loaded, _ := w.progress.LoadAndDelete(key)
	before, _ := loaded.(map[string]writtenStatus)
	after := map[string]writtenStatus{}
	for _, op := range v.Ops {
		if op.State != nil {
			op.State = new(wait.WordedState(*op.State))
		}
		next, state := ops.NextStatusWrite(v, op), before[op.Object.UID]
		if next == nil {
			continue
		}
		if state.due.IsZero() {
			state.due = w.Now().Add(coalesce)
		}
		switch {
		case next.Urgent || !w.Now().Before(state.due):
			err = errors.Join(err, w.write(ctx, op.Object, next, &state))
		case wake.IsZero() || state.due.Before(wake):
			wake = state.due
		}
		after[op.Object.UID] = state
	}
	if len(after) > 0 {
		w.progress.Store(key, after)
	}
	return wake, err
}

func (w *StatusWriter) write(ctx context.Context, op *record.Object, next *ops.StatusWrite, state *writtenStatus) error {
	step := next.Step()
	// The object did not keep all of that write, and would not keep it now.
	if state.body == string(step.Body) && state.version == op.ResourceVersion {
		return nil
	}
	var warned error
	// The warning goes first: once the status is written, nothing says that it is due.
	if next.Warning != nil {
		warned = w.Actor.Warn(ctx, op, next.Warning.Reason, next.Warning.Message)
	}
	object, failure := w.Actor.Do(ctx, step)
	// An answer that the fold would ignore must not be recorded: that would bring this turn round again, for ever.
	changed := object != nil && (object.Gone || object.ResourceVersion != op.ResourceVersion)
	moved := changed && projector.Supersedes(object, projector.RowAfter(op, store.ObjectRow{}))
	if moved {
		if _, err := w.Log.Append(ctx, &record.Record{Observation: object}); err != nil {
			return err
		}
	}
	switch {
	case failure == nil && object != nil:
		state.body, state.version = string(step.Body), object.ResourceVersion
		if step.Verb == record.VerbStatus {
			state.due = time.Time{}
		}
	case failure == nil:
	case failure.Class != record.FailureStale || !moved:
		return fmt.Errorf("write %s: %s", op.Ref, failure.Message)
	}
	return warned
}
