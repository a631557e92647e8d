package plan

import (
	"cmp"
	"slices"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// explainCluster completes the waits of the Cluster itself, once the ops have theirs. Its layout is nil if it cannot be read.
// Held has the waits of the rolls that are held.
func explainCluster(d *draft.Draft, l *layout.Layout, result *Result, acting bool, held []record.Wait) {
	v, memory := d.View, &result.Memory
	if memory.Unsettled = v.Memory.Unsettled; !acting {
		memory.Waits = slices.DeleteFunc(slices.Clone(memory.Waits), turnFailing)
		return
	}
	ofOpsBefore, _ := waitsOfOps(v, nil)
	ofOps, busy := waitsOfOps(v, result.Ops)
	// A wait keeps its age when the op that had it ends.
	before := slices.Concat(v.Memory.Waits, ofOpsBefore)

	var waits []record.Wait
	switch {
	case l == nil:
	case d.Mode() == record.ModeStandalone:
		waits = memory.Waits
	default:
		watched := memory.Watched == l.Object.UID
		if !watched {
			before, memory.Watched, memory.Unsettled = nil, l.Object.UID, time.Time{}
		}
		waits = diagnose.ManagedCluster(d, l, diagnose.Context{Before: before, Watched: watched, Busy: busy, Held: held})
	}
	own := diagnose.AnyCluster(d, l, slices.Concat(diagnose.Settle(d, waits, before), ofOps))
	if d.Mode() != record.ModeStandalone {
		waits = slices.DeleteFunc(waits, func(w record.Wait) bool { return slices.ContainsFunc(ofOps, w.Same) })
	}
	memory.Waits = diagnose.Settle(d, slices.Concat(waits, own), before)

	switch {
	case len(memory.Waits) > 0:
		memory.Unsettled = cmp.Or(memory.Unsettled, slices.MinFunc(memory.Waits, bySince).Since)
	case diagnose.Settled(l.Phase):
		memory.Unsettled = time.Time{}
	}
}

func bySince(a, b record.Wait) int { return a.Since.Compare(b.Since) }

// waitsOfOps returns the waits of the Cluster's ops once some have changed, and those that are at work on it.
func waitsOfOps(v *view.View, changed []record.OpState) (waits []record.Wait, busy []*record.OpState) {
	for _, op := range v.Ops {
		state := op.State
		if i := slices.IndexFunc(changed, func(s record.OpState) bool { return s.UID == op.Object.UID }); i >= 0 {
			state = &changed[i]
		}
		if state == nil || op.Object.Cluster != v.Key.Name {
			continue
		}
		waits = append(waits, state.Waits...)
		begun := state.Status.Phase != "" && state.Status.Phase != opsv1.OpsPending
		if begun && !state.Status.Phase.Final() && !onlyReads(op.Object) {
			busy = append(busy, state)
		}
	}
	return waits, busy
}

// onlyReads reports whether an op is a Backup, which may run for hours and answers for no pod.
func onlyReads(op *record.Object) bool {
	request := record.As[opsv1.OpsRequest](op)
	return request != nil && request.Spec.Type == opsv1.TypeBackup
}
