// Package plan decides what happens next to one Cluster, to one OpsRollout, or to the definitions' status.
//
// Plan is a pure function. Nothing beneath this package reads a client, a
// clock or the order of a map, so a decision can be run again from its records.
// It is not a supported API.
package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/definitions"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/executor/plan/opsrollout"
	"github.com/opslog/opslog/executor/plan/rollout"
	"github.com/opslog/opslog/executor/plan/workload"
	"github.com/opslog/opslog/store/view"
)

// Version is raised whenever some view gives another plan. The scenarios check that.
const Version = 18

// Result is a plan, with what the executor needs to know and the log does not.
type Result struct {
	record.Plan
	// Wake is the first time at which the same view could give another plan, or zero.
	Wake time.Time
	// Changed is false for a plan that takes no step and changes no state. It is not recorded.
	Changed bool
}

// Plan returns the next steps for a view, or the reasons for waiting.
func Plan(v *view.View, now time.Time) Result {
	d := draft.New(v, now)
	var result Result
	switch {
	case v.Key == record.DefinitionsKey:
		if v.Basis.Failure == "" {
			definitions.Plan(d)
		}
	case v.Basis.Failure != "":
		result = stalled(d)
	case v.Key.IsOpsRollout():
		result.Plan = opsrollout.Plan(d)
	default:
		result = decide(d)
	}
	result.Steps, result.Memory.Attempts, result.Wake = d.Steps, d.Attempts(), d.Wake
	// Until a decision takes their place, outcomes would be read again as news.
	result.Changed = len(result.Steps)+len(result.Ops)+len(result.Took)+len(v.Results) > 0 || !draft.Same(result.Memory, v.Memory)
	return result
}

func decide(d *draft.Draft) (result Result) {
	v, l := d.View, layout.Resolve(d.View)
	var pods *workload.Planner
	var spread *rollout.Planner
	if l != nil && d.Mode() == record.ModeStandalone {
		spread = rollout.New(d, l)
		l = spread.Layout
		pods = workload.New(d, l)
	}
	held := workload.NewHolder(d, l)
	requests := ops.New(d, l, cmp.Or(pods, held))
	requests.Admit()
	// Beside an edit, any other step would act on the spec that the edit replaces. A hold binds from the next decision on.
	acting := !d.Edited && !requests.LeavesHold() && !requests.TakesMember()
	if !acting {
		d.KeepAttempts()
	} else {
		if pods != nil {
			pods.Act(requests.Demand)
		} else if held != nil {
			held.Hold(requests.Demand)
		}
		requests.Track()
		requests.PublishQueue()
	}

	if pods != nil {
		result.Memory = pods.Finish(acting, spread.Waits)
		result.Memory.Rollout, result.Took = spread.Finish(result.Memory.Waits), spread.Took
	} else if v.Cluster() != nil {
		result.Memory = v.Memory
		result.Memory.Rollout, result.Memory.Shown = rollout.Suspend(v), ""
		result.Memory.Held = held.HeldMemory()
	}
	result.Ops, result.Memory = requests.Finish(), requests.WithHolds(result.Memory)
	if v.Cluster() != nil {
		explainCluster(d, l, &result, acting, held.HeldWaits())
	}
	return result
}

// Edits returns what the Cluster's spec lacks of the edit that opslog would
// make for an op, going by its request and lastConfiguration.
func Edits(v *view.View, opUID string) []draft.Change {
	return ops.New(draft.New(v, time.Time{}), layout.Resolve(v), nil).Edits(opUID)
}

// stalled stands in for a decision that could not be made or recorded. It says so in a wait, and keeps
// the ops' timeouts. It runs as little of the planners as it can, since they may be what fails.
func stalled(d *draft.Draft) (result Result) {
	v := d.View
	about, isOpsRollout := v.Key.OpsRollout()
	if !isOpsRollout {
		about = d.Ref(record.KindCluster, v.Key.Name)
	}
	w := wait.TurnFailing.OnName(about, d.Now, wait.Facts{"error": v.Basis.Failure}, max(v.Basis.Previous, v.Basis.Epoch))
	// The words of an error may differ from try to try, and each would cost a record.
	if i := slices.IndexFunc(v.Memory.Waits, turnFailing); i >= 0 {
		w = v.Memory.Waits[i]
	}
	d.KeepAttempts()
	if result.Memory = v.Memory; !isOpsRollout {
		requests := ops.New(d, nil, nil)
		result.Ops = requests.Stall(w)
		result.Memory = requests.WithHolds(v.Memory)
	}
	result.Memory.Waits, result.Memory.Rollout = []record.Wait{w}, rollout.Suspend(v)
	if cluster := record.As[appsv1.Cluster](v.Cluster()); cluster != nil && d.Mode() == record.ModeStandalone {
		result.Memory.Shown = d.Shown()
		d.WriteClusterStatus(cluster.Status, map[string][]record.Wait{wait.InMessage: {w}}, "say that nothing is done")
	}
	return result
}

func turnFailing(w record.Wait) bool { return w.Reason == record.ReasonTurnFailing }
