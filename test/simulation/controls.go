package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/test/model"
)

const approver = "bob"

// steering is what people have truly asked through controls, and since when.
type steering struct {
	paused   map[string]time.Time
	approved map[string]bool
	// approval is the stage at which the Cluster requires one.
	approval      string
	approvalSince time.Time
	// The window is open in the minutes of the hour that divide by 3.
	windowSince time.Time
	soak        time.Duration
	soakSince   time.Time
	overridden  bool
	// decided is the time of the last decision.
	decided time.Time
}

// controls are the moves that hold ops back, and let them go.
var controls = []*move{
	onOp("pause", 6, func(r *run, d dice, o *op) {
		if r.annotate(user, o.ref(), apis.AnnotationPaused, "true"); r.paused[o.uid].IsZero() {
			r.paused[o.uid] = r.now()
		}
		if !d.oneIn(4) {
			r.after(d.span(3*time.Minute), func() { r.resume(o) })
		}
	}),
	intervention("require-approval", 4, func(r *run, d dice) string {
		r.approval, r.approvalSince = pick(d, apis.ApprovalBeforeStart, apis.ApprovalBeforeLeader), r.now()
		r.annotate(user, clusterRef, apis.AnnotationRequireApproval, r.approval)
		return r.approval
	}),
	onOp("approve", 2, func(r *run, _ dice, o *op) { r.approve(o) }),
	onOp("false-approval", 2, (*run).approveFalsely),
	intervention("window", 4, func(r *run, d dice) string {
		var spans []string
		for at := r.now().Truncate(3 * time.Minute); len(spans) < 10; at = at.Add(3 * time.Minute) {
			spans = append(spans, fmt.Sprintf("%s-%s UTC", at.Format("15:04"), at.Add(time.Minute).Format("15:04")))
		}
		r.windowSince = r.now()
		r.annotate(user, clusterRef, apis.AnnotationWindow, strings.Join(spans, ";"))
		r.after(time.Minute+d.span(15*time.Minute), r.liftWindow)
		return "one minute in three"
	}),
	intervention("soak", 3, func(r *run, d dice) string {
		r.soak, r.soakSince = time.Duration(10+d.IntN(30))*time.Second, r.now()
		r.annotate(user, clusterRef, apis.AnnotationSoak, r.soak.String())
		return r.soak.String()
	}),
	onOp("override", 1, func(r *run, _ dice, o *op) {
		r.overridden = true
		r.annotate(user, o.ref(), apis.AnnotationIgnoreWindow, "an emergency")
	}),
}

// controlCues draws from dice of its own, for one script in three.
func controlCues(seed uint64, starts []time.Duration) []cue {
	d := newDice(seed, 4)
	return d.cues(controls, pick(d, 0, 0, 0, 0, 0, 0, 1, 2, 4), starts)
}

func onOp(name string, weight int, play func(*run, dice, *op)) *move {
	return intervention(name, weight, func(r *run, d dice) string {
		o := pick(d, r.unfinished()...)
		if o == nil {
			return ""
		}
		play(r, d, o)
		return o.name
	})
}

func annotations(values fields) []byte {
	return encode(fields{"metadata": fields{"annotations": values}})
}

func (r *run) annotate(who string, ref record.Ref, key string, value any) {
	if r.world.Get(ref) != nil {
		r.must(r.world.Patch(who, ref, annotations(fields{key: value})))
	}
}

func (r *run) resume(o *op) {
	r.tell("a person resumes %s", o.name)
	delete(r.paused, o.uid)
	r.annotate(user, o.ref(), apis.AnnotationPaused, nil)
}

func (r *run) approve(o *op) {
	r.approved[o.uid] = true
	r.annotate(approver, o.ref(), apis.AnnotationApprove, o.uid)
}

// approveFalsely has the requester approve, which must be refused, and then forge an approval while the webhook is down.
func (r *run) approveFalsely(_ dice, o *op) {
	if r.approved[o.uid] {
		return
	}
	if r.world.Patch(user, o.ref(), annotations(fields{apis.AnnotationApprove: o.uid + "/own"})) == nil {
		r.fail(checkSafety, "the requester of %s approves it", o.name)
	}
	r.world.Webhook = false
	r.must(r.world.Patch(user, o.ref(), annotations(fields{apis.AnnotationApprove: o.uid + "/forged", record.StampApproved: approver})))
	r.world.Webhook = true
}

func (r *run) liftWindow() {
	if !r.windowSince.IsZero() {
		r.tell("a person lifts the window")
		r.windowSince = time.Time{}
		r.annotate(user, clusterRef, apis.AnnotationWindow, nil)
	}
}

// release lifts one control that only a person can, and reports whether there was one.
func (r *run) release() bool {
	for _, o := range r.unfinished() {
		switch {
		case !r.paused[o.uid].IsZero():
			r.resume(o)
		case r.approval != "" && !r.approved[o.uid]:
			r.tell("a person approves %s", o.name)
			r.approve(o)
		default:
			continue
		}
		return true
	}
	if r.approval != "" {
		r.tell("a person stops requiring approval")
		r.approval = ""
		r.annotate(user, clusterRef, apis.AnnotationRequireApproval, nil)
		return true
	}
	return r.takeUpHeldWork()
}

// takeUpHeldWork submits an op for a component whose last one ended while it was held.
func (r *run) takeUpHeldWork() bool {
	v, err := r.engine.Views.View(clusterKey)
	if r.must(err); err != nil || len(r.ops) > 20 {
		return false
	}
	for _, w := range v.Memory.Waits {
		for _, comp := range components(r.cluster()) {
			leftByOp := wait.EndedPaused.Is(w) || wait.EndedUnapproved.Is(w)
			if !leftByOp || !strings.HasPrefix(w.Facts["component"], comp.name) {
				continue
			}
			o := &op{name: fmt.Sprint("op", len(r.ops)+1), component: comp.name, kind: opsv1.TypeRestart, explained: r.now(), unmet: func(*op, component) string { return "" }}
			if comp.Stop {
				o.kind = opsv1.TypeStop
			}
			r.tell("a person submits %s, a %s, for what was left held", o.name, o.kind)
			r.must(r.world.Put(user, fields{"apiVersion": opsv1.GroupVersion.String(), "kind": record.KindOpsRequest, "metadata": fields{"name": o.name},
				"spec": fields{"clusterName": clusterName, "type": o.kind, "force": true, strings.ToLower(string(o.kind)): entry(comp, fields{})}}))
			o.uid, r.ops = r.world.Get(o.ref()).UID, append(r.ops, o)
			return true
		}
	}
	return false
}

// known reports whether the engine must have heard, when it last decided, of a control that is in force since then.
func (r *run) known(since time.Time) bool { return !since.IsZero() && since.Before(r.horizon) }

// checkControls judges a step that is about to reach the World by the controls in force.
func (r *run) checkControls(step record.Step) {
	target := r.world.Get(step.Target)
	if target == nil || target.UID != step.UID || target.Terminating() || r.cluster() == nil || r.cluster().DeletionTimestamp != nil {
		return
	}
	o := &op{}
	if i := slices.IndexFunc(r.ops, func(o *op) bool { return o.uid == step.Op }); i >= 0 {
		o = r.ops[i]
	}
	starts := step.Verb == record.VerbEdit && o.uid != "" && o.edits == 0
	handsOver := step.Action != nil && step.Action.Name == layout.ActionSwitchover
	takesDown := target.Pod != nil && (step.Verb == record.VerbDelete || step.Verb == record.VerbResize) && r.staysAndServes(target)
	if !starts && !handsOver && !takesDown {
		return
	}
	// An op in a lane of its own lends its name to the steps that nobody else claims.
	ownLane := o.kind == opsv1.TypeVolumeExpansion || o.kind == opsv1.TypeExpose
	if r.known(r.paused[o.uid]) && (starts || !ownLane) {
		r.fail(checkSafety, "%s is paused, and takes the step %s %s", o.name, step.Verb, step.Target)
	}
	approved := r.approved[o.uid] || !starts && slices.ContainsFunc(r.ops, func(other *op) bool { return other.component == componentOf(target) && r.approved[other.uid] })
	if !approved && r.known(r.approvalSince) && (r.approval == apis.ApprovalBeforeStart || r.approval != "" && handsOver) {
		r.fail(checkSafety, "the step %s %s is taken without approval", step.Verb, step.Target)
	}
	if !starts && !r.overridden && !slices.ContainsFunc(r.recent(), func(s spec) bool { return s.component(componentOf(target)).Stop }) {
		r.checkPacing(target, takesDown)
	}
}

func (r *run) staysAndServes(pod *record.Object) bool {
	return r.serving(pod.Name) && (layout.Role(pod) != "" || componentOf(pod) == "proxy") && r.stays(pod)
}

func (r *run) stays(pod *record.Object) bool {
	return !r.shardMayGo(workloadOf(pod)) && !slices.ContainsFunc(r.recent(), func(s spec) bool { return !s.component(componentOf(pod)).wants(workloadOf(pod), pod.Name) })
}

func (r *run) checkPacing(pod *record.Object, takesDown bool) {
	if r.known(r.windowSince) && r.decided.Minute()%3 != 0 && r.serving(pod.Name) {
		r.fail(checkSafety, "%s is disrupted outside the window", pod.Name)
	}
	if !takesDown || !r.known(r.soakSince) {
		return
	}
	for _, e := range r.world.Journal().Of(record.KindPod, model.Ready) {
		if workloadOf(e.Object) == workloadOf(pod) && r.stays(e.Object) && e.Time.Before(r.horizon) && r.decided.Sub(e.Time) < r.soak-time.Second {
			r.fail(checkSafety, "%s is taken down within the soak of %s", pod.Name, e.Name)
		}
	}
}
