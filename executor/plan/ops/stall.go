package ops

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// Stall gives every unfinished op the wait w, ends those whose time is up, and returns the states that changed.
func (p *Planner) Stall(w record.Wait) []record.OpState {
	for _, o := range p.ops {
		if o.finished() {
			continue
		}
		o.state.Status.Phase = cmp.Or(o.phase(), opsv1.OpsPending)
		o.wait(w)
		limit := time.Duration(o.spec.TimeoutSeconds) * time.Second
		switch {
		case o.observed() || !p.mode.traits().runsOps:
		case o.object.Gone || o.object.Terminating():
			o.abort("The OpsRequest was deleted.")
		// Its start may be the very decision that fails.
		case o.pending() && limit > 0 && o.d.Reached(slices.MaxFunc([]time.Time{w.Since, o.object.Created}, time.Time.Compare).Add(limit)):
			o.abort(fmt.Sprintf("The timeout of %d s (timeoutSeconds) passed before it could start.", o.spec.TimeoutSeconds))
		default:
			o.timedOut()
		}
	}
	return p.Finish()
}
