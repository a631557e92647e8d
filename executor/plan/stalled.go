package plan

import (
	"slices"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/executor/plan/rollout"
)

// stalled stands in for a decision that could not be made or recorded. It says so in a wait, and keeps
// the ops' timeouts. It runs as little of the planners as it can, since they may be what fails.
func stalled(d *draft.Draft) (result Result) {
	v := d.View
	cluster := d.Ref(record.KindCluster, v.Key.Name)
	w := wait.TurnFailing.OnName(cluster, d.Now, wait.Facts{"error": v.Basis.Failure}, max(v.Basis.Previous, v.Basis.Epoch))
	// The words of an error may differ from try to try, and each would cost a record.
	if i := slices.IndexFunc(v.Memory.Waits, func(old record.Wait) bool { return old.Reason == w.Reason }); i >= 0 {
		w = v.Memory.Waits[i]
	}
	d.KeepAttempts()
	result.Ops = ops.New(d, nil, nil).Stall(w)
	result.Memory = v.Memory
	result.Memory.Waits, result.Memory.Rollout = []record.Wait{w}, rollout.Suspend(v)
	if cluster := record.As[appsv1.Cluster](v.Cluster()); cluster != nil && d.Mode() == record.ModeStandalone {
		result.Memory.Shown = d.Shown()
		d.WriteClusterStatus(cluster.Status, map[string][]record.Wait{wait.InMessage: {w}}, "say that nothing is done")
	}
	return result
}
