package dryrun

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/model"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/executor/plan/control"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/store/view"
)

// maxMembers bounds the Clusters that are planned. Each decision reads every pod, so the cost grows with the square.
const maxMembers = 128

var errTooLarge = explain.Invalid("a plan covers a Cluster of at most %d pods", maxMembers)

const (
	// timeLimit is how long the model may go without a step before the op counts as stuck.
	timeLimit = 5 * time.Minute
	// horizon bounds the windows and soaks that are waited out.
	horizon = 400 * 24 * time.Hour
)

func size(l *layout.Layout) (n int) {
	for _, its := range l.InstanceSets() {
		n += max(len(its.Instances), len(its.Pods), 1)
	}
	return n
}

// A run is the engine at work on the model, with a note of all that it does for one op.
type run struct {
	*input
	*model.World
	p      *Plan
	engine *model.Engine
	// states holds the latest of each op, by UID.
	states map[string]record.OpState
	// waited is what the op's next step has waited for, and released what users are taken to have given it.
	waited   []Hold
	released map[record.Reason]bool
	lastStep time.Time
	tooLarge bool
	// first and last are the Cluster before the op's edits and after them.
	first, last *record.Object
	edits       []record.Step
	usage       usage
	// broken holds the members that stay down until the op deletes their pods.
	broken map[string]string
}

func (in *input) forward(ctx context.Context, p *Plan, l *layout.Layout, now time.Time) (err error) {
	staged := in
	if p.Forecast {
		if staged, err = in.standIn(ctx, p, l, now); err != nil {
			return err
		}
	}
	r := &run{input: staged, p: p, states: map[string]record.OpState{}, released: map[record.Reason]bool{}, lastStep: now}
	if err := r.start(l, now, in.epoch.Mode); err != nil {
		return err
	}
	_, err = r.RunUntil(ctx, r.engine, horizon, r.over)
	if r.tooLarge {
		return errTooLarge
	}
	if err != nil {
		return err
	}
	r.conclude()
	r.warnOfLimits()
	in.warnOfGitOps(p, l.Object, r.edits)
	return nil
}

func (r *run) start(l *layout.Layout, now time.Time, mode record.Mode) error {
	objects := slices.Clone(r.objects)
	for i, o := range objects {
		if request := record.As[opsv1.OpsRequest](o); request != nil {
			objects[i] = r.withoutLimits(o, request.DeepCopy(), mode)
		} else if o.Kind == record.KindCluster && mode == record.ModeOperate {
			objects[i] = withPolicy(o, l.Object)
		}
	}
	seed := *r.input
	seed.objects = objects
	v, err := seed.view()
	if err != nil {
		return err
	}
	if r.engine, err = model.FromView(v, model.Options{Start: now, PodStart: r.podStart(l)}); err != nil {
		return err
	}
	// What is to be rebuilt will not recover by itself.
	r.broken = map[string]string{}
	for _, name := range r.profile.Replaces {
		if pod := l.View.Get(record.KindPod, name); pod == nil || !pod.Pod.Ready {
			r.broken[name] = "it is to be rebuilt"
		}
	}
	r.World = r.engine.World
	r.Blocks = func(task model.Task, o *record.Object) string {
		if task != model.TaskReady {
			return ""
		}
		return r.broken[o.Name]
	}
	// A stand-in has made them well.
	if len(r.broken) > 0 {
		r.Settle()
	}
	for _, state := range r.input.states {
		r.states[state.UID] = state
	}
	r.engine.Executor.Plan, r.engine.Executor.Actor = r.decide, r
	return nil
}

// podStart is the pace of earlier ops less minReadySeconds, which the model waits out as they did.
func (r *run) podStart(l *layout.Layout) time.Duration {
	var minReady time.Duration
	for _, its := range l.InstanceSets() {
		minReady = max(minReady, its.MinReady())
	}
	return max(r.pace()-minReady, 0)
}

// withoutLimits leaves out of an op what the model's clock and its one Cluster cannot honour.
func (r *run) withoutLimits(o *record.Object, request *opsv1.OpsRequest, mode record.Mode) *record.Object {
	request.Spec.TimeoutSeconds = 0
	delete(request.Annotations, apis.AnnotationDependsOn)
	if !r.begun(o) {
		request.Status = opsv1.OpsRequestStatus{}
	}
	if mode == record.ModeObserve {
		for _, c := range record.Controls(o.Kind) {
			maps.DeleteFunc(request.Annotations, func(key, _ string) bool { return slices.Contains(c.Annotations, key) })
		}
	}
	return rewritten(o, request)
}

// decide plans as the engine does, with users who resume and approve as soon as they are waited for.
func (r *run) decide(v *view.View, now time.Time) plan.Result {
	if l := layout.Resolve(v); l != nil && size(l) > maxMembers {
		r.tooLarge = true
		return plan.Result{}
	}
	for {
		for i, op := range v.Ops {
			v.Ops[i].Object = r.asReleased(op.Object)
		}
		result := plan.Plan(v, now)
		state := r.states[r.op.UID]
		if i := slices.IndexFunc(result.Ops, func(s record.OpState) bool { return s.UID == r.op.UID }); i >= 0 {
			state = result.Ops[i]
		}
		// While it is queued, the window that it would need is not known yet.
		inQueue := func(w record.Wait) bool { return w.Reason == record.ReasonQueued }
		queued, again := state.Started.IsZero() && slices.ContainsFunc(state.Waits, inQueue), false
		for _, w := range state.Waits {
			byUser := w.Object == r.op.String() && control.AwaitsUser(w)
			if byUser && !r.released[w.Reason] {
				r.released[w.Reason], again = true, true
			}
			for _, blocker := range blockers([]record.Wait{w}) {
				if certain := byUser || !queued; certain && !slices.Contains(r.waited, blocker) {
					r.waited = append(r.waited, blocker)
				}
			}
		}
		if !again {
			for _, state := range result.Ops {
				r.states[state.UID] = state
			}
			return result
		}
	}
}

// asReleased gives back the seals that the model cannot check, and lifts the controls that users are taken to have lifted.
func (r *run) asReleased(o *record.Object) *record.Object {
	next, ahead := *o, o.UID != r.op.UID
	next.Annotations = labels.Merge(o.Annotations, nil)
	if next.Stamps = r.op.Stamps; ahead || r.released[record.ReasonAwaitingApproval] {
		next.Annotations[apis.AnnotationApprove] = o.UID
		next.Stamps = map[string]string{record.StampSubmitted: "requester", record.StampApproved: "approver"}
	}
	if ahead || r.released[record.ReasonPaused] {
		delete(next.Annotations, apis.AnnotationPaused)
	}
	return &next
}

func (r *run) over() bool {
	if r.tooLarge || r.states[r.op.UID].Status.Phase.Final() {
		return true
	}
	for _, state := range r.states {
		if slices.ContainsFunc(state.Waits, control.Blocking) || slices.ContainsFunc(state.Waits, wait.MinReadySeconds.Is) {
			r.lastStep = r.Now()
		}
	}
	return r.Now().Sub(r.lastStep) > timeLimit+r.pace()
}

// Do takes a step on the model, and notes it if it is the op's.
func (r *run) Do(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	w := r.World
	if !r.belongsInPlan(step) {
		answer, failure := w.Do(ctx, step)
		if failure == nil && step.Op != "" {
			r.lastStep = w.Now()
		}
		return answer, failure
	}
	planned := Step{Verb: string(step.Verb), Object: step.Target.String(), Why: step.Why}
	before, component := w.Get(step.Target), ""
	if step.Target.Kind == record.KindPod {
		// The pod of a Custom op is of no component.
		if component = componentOf(before, step.Body); component != "" {
			r.countMembers(component)
		}
	}
	if step.Custom() != nil {
		r.p.warnf(WarnUnknown, "the plan takes each action to succeed, and cannot say what it does")
	}
	leader := w.Leader(r.key, component)
	answer, failure := w.Do(ctx, step)
	if failure != nil {
		return answer, failure
	}
	if action := step.Action; action != nil {
		if planned.Verb, planned.Object = action.Name, "Pod/"+action.Subject; action.Subject == apis.WorkloadName(r.key.Name, component) {
			planned.Object = "Component/" + action.Subject
		}
	}
	if component != "" {
		planned.Up, planned.Leadership = new(r.countMembers(component)), r.leadership(step, leader, w.Leader(r.key, component))
	}
	switch {
	case step.Verb == record.VerbEdit:
		r.first, r.last, r.edits = cmp.Or(r.first, before), answer, append(r.edits, step)
	case step.Verb == record.VerbDelete && step.Target.Kind == record.KindClaim:
		r.p.DeletedClaims = append(r.p.DeletedClaims, step.Target.Name)
	case r.p.Forecast && answer != nil && answer.Annotations[apis.AnnotationKept] != "":
		planned.Verb, planned.Why = string(record.VerbDelete), "KubeBlocks deletes it, though it may hold the last copy of some data"
		r.p.DeletedClaims = append(r.p.DeletedClaims, step.Target.Name)
	}
	if step.Verb == record.VerbDelete && step.Target.Kind == record.KindPod {
		delete(r.broken, step.Target.Name)
	}
	r.usage.count(step, before, answer)
	planned.After, r.waited, r.lastStep = r.waited, nil, w.Now()
	r.p.Steps = append(r.p.Steps, planned)
	return answer, nil
}

// belongsInPlan leaves out labels, statuses and reads, which follow the timing of a run.
func (r *run) belongsInPlan(step record.Step) bool {
	state := r.states[r.op.UID]
	switch kind := step.Target.Kind; {
	case step.Verb == record.VerbRead, step.Verb == record.VerbStatus, kind == record.KindOpsRequest:
		return false
	case step.Verb == record.VerbPatch && kind == record.KindPod, r.p.Forecast && slices.Contains(record.SupplyKinds, kind):
		return false
	case kind == record.KindService && step.Op == "":
		return !state.Started.IsZero()
	}
	return step.Op == r.op.UID
}

func componentOf(object *record.Object, manifest []byte) string {
	if object != nil {
		return object.Labels[apis.LabelComponent]
	}
	var made metav1.PartialObjectMetadata
	_ = json.Unmarshal(manifest, &made) // The planner has just encoded it.
	return made.Labels[apis.LabelComponent]
}

func (r *run) countMembers(component string) (up int) {
	for _, pod := range r.List(record.KindPod) {
		if pod.Labels[apis.LabelComponent] == component && r.Serving(pod.Ref) {
			up++
		}
	}
	i := slices.IndexFunc(r.p.Members, func(m Members) bool { return m.Component == component })
	if i < 0 {
		i, r.p.Members = len(r.p.Members), append(r.p.Members, Members{Component: component, Before: up, Least: up})
	}
	r.p.Members[i].Least, r.p.Members[i].After = min(r.p.Members[i].Least, up), up
	return up
}

func (r *run) leadership(step record.Step, was, is string) string {
	switch {
	case was == is || was == "":
		return ""
	case step.Action != nil && step.Action.Candidate != "":
		return fmt.Sprintf("moves from %s to %s", was, is)
	case step.Action != nil:
		return fmt.Sprintf("moves from %s to a member that the database picks", was)
	case is == "" || r.profile.StopsPods:
		return "ends: no member is left to take it"
	}
	return "is lost with no switchover, and the database has to fail over"
}

// conclude says how the op ended, or what it was left waiting for.
func (r *run) conclude() {
	for _, m := range r.p.Members {
		r.countMembers(m.Component)
	}
	if r.last != nil {
		r.p.Changes = append(r.p.Changes, explain.SpecChanges(r.first, r.last)...)
	}
	state := wait.WordedState(r.states[r.op.UID])
	switch conditions := state.Status.Conditions; {
	case state.Status.Phase == opsv1.OpsSucceed, state.Status.Phase == opsv1.OpsCancelled && r.spec.Cancel:
		r.estimate(r.p, targets(state.Status.Progress), state.Halted)
	case state.Status.Phase.Final():
		r.p.Failure = strings.TrimSuffix(strings.TrimSuffix(conditions[len(conditions)-1].Message, ops.NothingChanged), ".")
	case len(state.Waits) == 0:
		r.p.Failure = "it does not end in the model"
	default:
		w := state.Waits[0]
		r.p.Failure = fmt.Sprintf("it would be stuck on %s (%s): %s", w.Object, w.Reason, w.Detail)
		// These are the API server's words.
		if _, excess, found := strings.Cut(w.Facts["error"], "exceeded quota"); found {
			r.p.warnf(WarnQuota, "exceeded quota%s", excess)
		}
	}
	for _, other := range r.states {
		if ops.OverriddenBy(other) == r.op.UID {
			r.p.Aborts = append(r.p.Aborts, other.Name)
		}
	}
	slices.Sort(r.p.Aborts)
}
