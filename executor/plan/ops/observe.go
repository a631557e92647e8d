package ops

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// follow explains an op that KubeBlocks runs. Its phase and queue are KubeBlocks', and only the waits are ours.
func (o *op) follow() {
	if !o.finished() {
		o.followStatus()
	}
	switch {
	case o.finished():
	case o.object.Gone:
		o.end(opsv1.OpsAborted, "Aborted", "Aborted", "The OpsRequest was deleted.")
	case o.object.Unreadable != nil:
		o.silent(o.object, fmt.Sprintf("opslog cannot read it (%v), so the evidence does not show the cause", o.object.Unreadable))
	case o.pending() && (len(o.waits) > 0 || o.followQueue()):
	case o.l == nil && o.d.View.Cluster() != nil:
		o.silent(o.d.View.Cluster(), fmt.Sprintf("opslog cannot read it (%v), so the evidence does not show the cause", o.d.View.Cluster().Unreadable))
	case o.l == nil:
		o.silent(o.object, fmt.Sprintf("Cluster %s is not among the evidence, so it does not show the cause", o.d.View.Key.Name))
	case o.unfollowed() != "" || o.opType == nil || o.phase() != opsv1.OpsRunning && !o.cancelling():
		o.followController()
	default:
		if turn := o.turning(); turn != "" {
			o.silent(o.object, turn)
			o.waits[len(o.waits)-1].Since = time.Time{}
		} else {
			o.tracking = true
		}
	}
}

// unseenReasons are those of waits that only the engine that runs an op can see.
var unseenReasons = []record.Reason{record.ReasonActionFailed, record.ReasonRefused, record.ReasonPaused, record.ReasonAwaitingApproval, record.ReasonOutsideWindow, record.ReasonSoaking}

// followStatus takes over such a wait from the status of an op that another opslog runs.
func (o *op) followStatus() {
	waiting := meta.FindStatusCondition(o.state.Status.Conditions, opsv1.ConditionWaiting)
	if waiting == nil {
		return
	}
	if w, found := diagnose.FromSentence(waiting.Message); found && slices.Contains(unseenReasons, w.Reason) {
		w.Evidence, w.Next = []uint64{o.object.Seq}, "this is from the op's status, so check that the engine that wrote it still runs"
		o.wait(w)
	}
}

// weighWaits judges the waits of an op whose pods another controller makes.
func (o *op) weighWaits() {
	var components []*layout.InstanceSet
	if o.l != nil && !o.pending() {
		for _, c := range o.components() {
			components = append(components, c.InstanceSets...)
		}
	}
	o.waits = diagnose.Weigh(o.waits, o.state.Waits, components, o.state.Started, o.d.Now)
}

// blocked reports whether something is known to keep KubeBlocks from a target, and waits for that.
func (o *op) blocked(targets []target) bool {
	var found []record.Wait
	// In the order of a roll: from the highest ordinal, and the leader only if no other pod is left.
	for _, t := range slices.Backward(targets) {
		name, isPod := strings.CutPrefix(t.object, "Pod/")
		if !isPod || t.status != opsv1.ProgressPending || t.of == nil || t.of.Pod(name) == nil {
			continue
		}
		if waits := diagnose.Blocked(o.l, t.of, t.of.Pod(name), o.state.Started); waits != nil {
			if found = waits; !t.of.Leads(t.of.Pod(name)) {
				break
			}
		}
	}
	o.wait(found...)
	return found != nil
}

// turning says why the spec may rightly differ from what the op asks, or nothing.
// KubeBlocks writes the Cluster and the op one after the other, and either may be seen first.
func (o *op) turning() string {
	if o.opType.proceed != nil && !o.begun() {
		return "its controller has not made its first edit"
	}
	if o.opType.undo != nil && o.spec.Cancel {
		switch undone, possible := o.opType.undo(o); {
		case !possible:
		case !o.cancelling():
			return "it was asked to cancel, and its controller has not begun to"
		case len(undone) > 0:
			return "it is being cancelled, and the Cluster's spec has not been set back yet"
		}
	}
	for _, later := range o.p.ops {
		if later.state.Ticket > o.state.Ticket && later.spec.Type == opsv1.TypeStop && !later.finished() && o.opType.needsPods &&
			slices.ContainsFunc(o.components(), func(c *layout.Component) bool { return c.Spec.Stop }) {
			return fmt.Sprintf("the op %s stops its pods, and its controller has not ended it", later.state.Name)
		}
	}
	if o.opType.edit == nil || o.cancelling() || len(o.opType.edit(o)) == 0 {
		return ""
	}
	for _, later := range o.p.ops {
		if later.state.Ticket > o.state.Ticket && later.opType != nil && later.opType.overrides != nil && later.spec.Force && !later.finished() && later.opType.overrides(later, o) {
			return fmt.Sprintf("the op %s overrides it, and its controller has not ended it", later.state.Name)
		}
	}
	return ""
}

// awaited names what the op's own status says is not done.
func (o *op) awaited() (objects []string) {
	for _, name := range slices.Sorted(maps.Keys(o.state.Status.Components)) {
		for _, detail := range o.state.Status.Components[name].ProgressDetails {
			if detail.Status != opsv1.ProgressSucceed && detail.ObjectKey != "" && len(objects) < 3 {
				objects = append(objects, detail.ObjectKey)
			}
		}
	}
	return objects
}

// followQueue reports whether a Pending op waits for another, or for the Cluster's phase.
func (o *op) followQueue() bool {
	if name := o.unmetDependency(); name != "" {
		if object, phase := o.dependency(name); object != nil && !phase.Final() {
			o.queuedBehind(object, "this op depends on its success")
			return true
		}
	}
	if o.l == nil || o.phase() == "" {
		return false
	}
	if o.followAnnotation() {
		return true
	}
	if o.opType != nil && !o.phaseAllowed() && o.spec.PreConditionDeadlineSeconds > 0 {
		o.wait(diagnose.About(o.l.Object, record.ReasonQueued, time.Time{}, o.wrongPhase().Error(), "starts once the phase allows it, or fails at its preConditionDeadlineSeconds"))
		return true
	}
	return false
}

// followAnnotation reports whether the queue holds the op back. KubeBlocks keeps it in an annotation of the Cluster.
func (o *op) followAnnotation() bool {
	type entry struct {
		Name, Type           string
		InQueue, QueueBySelf bool
	}
	var queue []entry
	_ = json.Unmarshal([]byte(o.l.Object.Annotations[apis.AnnotationOpsQueue]), &queue) // No queue is an empty one.
	own := slices.IndexFunc(queue, func(e entry) bool { return e.Name == o.state.Name })
	if own < 0 && o.opType != nil {
		// An opslog that runs the ops keeps no such annotation.
		if ahead := o.ahead(); len(ahead) > 0 {
			o.queuedBehind(ahead[0].object, "it is ahead in the Cluster's queue")
			return true
		}
	}
	if own < 0 || !queue[own].InQueue {
		return false
	}
	running := slices.DeleteFunc(slices.Clone(queue), func(e entry) bool { return e.InQueue })
	for _, e := range slices.Concat(running, queue[:own]) {
		object, phase := o.dependency(e.Name)
		switch sameLane := e.Type == queue[own].Type || !e.QueueBySelf && !queue[own].QueueBySelf; {
		case !sameLane:
		case object != nil && !phase.Final():
			o.queuedBehind(object, "it is ahead in the Cluster's queue")
			return true
		case !e.InQueue:
			o.wait(diagnose.About(o.l.Object, record.ReasonControllerSilent, o.due(),
				fmt.Sprintf("its annotation %s lists the op %s as running, which has ended or is not among the evidence", apis.AnnotationOpsQueue, e.Name),
				fmt.Sprintf("starts once that entry is gone; see kubectl get ops -n %s %s; if it has ended, remove the entry with kubectl edit cluster -n %[1]s %[3]s",
					o.object.Namespace, e.Name, o.l.Object.Name)))
			return true
		}
	}
	return false
}

// due returns since when the op's next move has been its controller's, or zero for now.
func (o *op) due() time.Time {
	due := o.advanced()
	if !o.pending() {
		return due
	}
	if o.state.Notes[noteWaited] != "" {
		return time.Time{}
	}
	// Whoever reads a dump has not seen it in the queue.
	for _, other := range o.p.ops {
		if at := other.state.Status.CompletionTimestamp; at != nil && at.After(due) {
			due = at.UTC()
		}
	}
	return due
}

// unfollowed names the work of a running op that leaves no trace in what opslog records, or nothing.
func (o *op) unfollowed() string {
	switch {
	case o.phase() != opsv1.OpsRunning:
	case o.opType == nil:
		return fmt.Sprintf("the work of a %s op", o.spec.Type)
	case slices.ContainsFunc(o.spec.HorizontalScaling, func(s opsv1.HorizontalScaling) bool { return s.ScaleOut != nil && s.ScaleOut.FromBackup != nil }) &&
		!o.state.Held && len(o.opType.edit(o)) > 0:
		return "the restore of the new members from a backup"
	}
	return ""
}

// followController explains an op whose next move is its controller's own.
func (o *op) followController() {
	w := diagnose.About(o.object, record.ReasonControllerSilent, o.due(),
		fmt.Sprintf("its phase is %s and its controller has not moved it on; the evidence does not show why", o.phase()), o.silenceNext())
	work := o.unfollowed()
	switch {
	case o.phase() == "":
		w.Detail = "no ops controller has picked it up"
	case work != "":
		w.Reason, w.Detail = record.ReasonNotFollowed, fmt.Sprintf("opslog does not follow %s, which may be under way; the evidence does not show a cause", work)
		w.Next = fmt.Sprintf("continues once KubeBlocks has done it; see kubectl describe ops -n %s %s", o.object.Namespace, o.state.Name)
	}
	for _, e := range slices.Backward(o.d.View.Events(o.object)) {
		if !e.Event.Last.Before(o.advanced()) {
			w.Reason, w.Since, w.Evidence = record.ReasonControllerError, e.Event.First, append(w.Evidence, e.Seq)
			w.Detail = "its controller fails: " + diagnose.Warning(e.Event)
			w.Next = fmt.Sprintf("continues once that error ends; see kubectl describe ops -n %s %s", o.object.Namespace, o.state.Name)
			break
		}
	}
	if o.wait(w); work != "" {
		for _, its := range o.l.InstanceSets() {
			o.wait(diagnose.Managed(o.d, o.l, its, o.state.Started, o.advanced())...)
		}
	}
}

func (o *op) silenceNext() string {
	if o.p.workload != nil {
		return "continues once a controller acts; check that it runs, and read its log"
	}
	return "continues once a controller acts, so check that it runs and read its log; see kubectl get pods -A -l app.kubernetes.io/name=kubeblocks"
}
