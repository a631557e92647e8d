package ops

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store/view"
)

func (o *op) shownStatus() *opsv1.OpsRequestStatus {
	return &record.As[opsv1.OpsRequest](o.object).Status
}

func (o *op) statusLags() bool { return tasksAhead(&o.state.Status, o.shownStatus()) }

// tasksAhead reports whether one status shows any action of a Custom op further on than another does.
func tasksAhead(ahead, behind *opsv1.OpsRequestStatus) bool {
	for name, c := range ahead.Components {
		theirs := behind.Components[name].ProgressDetails
		for i, detail := range c.ProgressDetails {
			var other opsv1.ProgressDetail
			if i < len(theirs) {
				other = theirs[i]
			}
			if detail.ActionName != "" && actionAhead(detail, other) {
				return true
			}
		}
	}
	return false
}

func actionAhead(a, b opsv1.ProgressDetail) bool {
	if progress(a.Status) != progress(b.Status) {
		return progress(a.Status) > progress(b.Status)
	}
	for i := range min(len(a.ActionTasks), len(b.ActionTasks)) {
		ours, theirs := a.ActionTasks[i], b.ActionTasks[i]
		if ours.Retries > theirs.Retries || ours.Retries == theirs.Retries && progress(ours.Status) > progress(theirs.Status) {
			return true
		}
	}
	return false
}

func progress(status opsv1.ProgressStatus) int {
	switch {
	case hasEnded(status):
		return 2
	case status == opsv1.ProgressProcessing:
		return 1
	}
	return 0
}

func (o *op) hasTaskAtWork() bool {
	return slices.ContainsFunc(view.Tasks(o.object, &o.state.Status), func(ref record.Ref) bool {
		worker := o.worker(ref)
		return worker != nil && !worker.Gone && result(worker) == opsv1.ProgressProcessing
	})
}

// noteStopped holds the deletions with which an op ended.
var noteStopped = jsonNote[[]record.Step]("stopped")

// stopCustom deletes the tasks that are still at work. As KubeBlocks does, it clears away the Jobs of an op that has
// succeeded. It also clears away such pods as no owner would take along.
func stopCustom(o *op) string {
	var steps []record.Step
	var stopped []string
	succeeded := o.phase() == opsv1.OpsSucceed
	for _, ref := range view.Tasks(o.object, &o.state.Status) {
		worker := o.worker(ref)
		switch abroad := ref.Namespace != o.object.Namespace; {
		case worker == nil || worker.Gone || worker.Terminating():
		case result(worker) == opsv1.ProgressProcessing:
			steps, stopped = append(steps, draft.Delete(worker, "its op has ended")), append(stopped, ref.String())
		case succeeded && ref.Kind == record.KindJob, abroad && result(worker) == opsv1.ProgressSucceed:
			steps = append(steps, draft.Delete(worker, "its work is done"))
		}
	}
	for _, step := range steps {
		o.try(step)
	}
	if len(steps) > 0 {
		noteStopped.set(o, steps)
	}
	if succeeded {
		return ""
	}
	return whatStays(o.actionsBegun(), stopped)
}

// actionsBegun names the actions that may have done something.
func (o *op) actionsBegun() (began []string) {
	status := &o.state.Status
	for _, name := range slices.Sorted(maps.Keys(status.Components)) {
		for _, detail := range status.Components[name].ProgressDetails {
			if o.mayHaveActed(name, detail) && !slices.Contains(began, detail.ActionName) {
				began = append(began, detail.ActionName)
			}
		}
	}
	return began
}

// mayHaveActed is false only if an action is known to have created no task and applied no patch.
func (o *op) mayHaveActed(component string, detail opsv1.ProgressDetail) bool {
	if detail.StartTime == nil || noteUnpatched.of(actionKey(component, detail.ActionName)).get(o) {
		return false
	}
	return len(detail.ActionTasks) == 0 || slices.ContainsFunc(detail.ActionTasks, o.mayHaveStarted)
}

func (o *op) mayHaveStarted(task opsv1.ActionTask) bool {
	ref, _ := view.TaskRef(o.object, task)
	known := noteLaunch.of(task.ObjectKey).get(o)
	return !known.untried() || known.Seen || task.Retries > 0 || task.Status == opsv1.ProgressSucceed || o.worker(ref) != nil
}

func whatStays(began, stopped []string) (words string) {
	if len(stopped) > 0 {
		words = fmt.Sprintf(" It deletes %.300s, still at work; a command that was started inside a member may go on.",
			strings.Join(stopped, ", "))
	}
	if len(began) > 0 {
		words += fmt.Sprintf(" Whatever these actions have done stays in force: %s.", strings.Join(began, ", "))
	}
	return words
}

// unsentStops returns the deletions of a finished op that got no answer. Its status does not show its end while there are any.
func unsentStops(d *draft.Draft, state *record.OpState) []record.Step {
	return slices.DeleteFunc(noteStopped.get(&op{state: *state}), func(step record.Step) bool {
		a, _ := d.Attempt(step)
		return a.Failure == nil || a.Failure.Class == record.FailureRefused || a.Failure.Class == record.FailureStale
	})
}

func (o *op) repeatStops() {
	for _, step := range unsentStops(o.d, &o.state) {
		o.try(step)
	}
}

func stillStopping(v *view.View, state *record.OpState) bool {
	return noteStopped.isSet(&op{state: *state}) && len(unsentStops(draft.New(v, time.Time{}), state)) > 0
}

// holdsUpDeletion reports whether KubeBlocks is deleting the op's Cluster, whose claims the op's ended pods may keep from going.
func (o *op) holdsUpDeletion() bool {
	return o.typed.runsTasks() && o.mode.traits().delegates && o.l != nil && o.l.Deleting()
}
