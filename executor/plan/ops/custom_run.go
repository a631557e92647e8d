package ops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
)

// A Custom op keeps its course in its status, in the form that KubeBlocks does: one progress detail for each action of a
// component, which lists its tasks. So either can go on from where the other, or a log that is lost, left off.

// noteChecked holds the generations of the request and the definition whose parameters have passed.
var noteChecked = textNote("checked")

// The reasons for which a component fails whatever an action's failurePolicy says.
const (
	reasonPrecondition = "PreCheckFailed"
	reasonCannotStart  = "CannotStart"
)

// componentRun is the op's work on one component.
type componentRun struct {
	*customOp
	component *layout.Component
	status    opsv1.OpsComponentStatus
}

func runCustom(o *op) {
	c, err := newCustomOp(o)
	if err == nil {
		err = cmp.Or(checkCustomRequest(o), c.checkSameActions())
	}
	if err == nil {
		err = c.validate()
	}
	switch {
	case err == nil:
		c.run()
	// An addon's upgrade may take its definition away for a while, which is no reason to cut work short.
	case o.hasTaskAtWork():
		o.wait(wait.CustomOpOutdated.On(o.object, time.Time{}, wait.Facts{"error": err.Error()}))
	case o.confirmed(err):
		o.fail(fmt.Sprintf("The op cannot go on: %s.", err))
	}
	if !o.finished() && !o.abandoned() {
		o.timedOutWaiting()
	}
}

func (c *customOp) run() {
	var runs []*componentRun
	for _, entry := range c.request.Components {
		runs = append(runs, &componentRun{c, c.l.Component(entry.ComponentName), c.state.Status.Components[entry.ComponentName]})
	}
	untouched := !slices.ContainsFunc(runs, (*componentRun).acted)
	if err := c.checkTools(); err != nil && untouched {
		c.refuse(err.Error())
		return
	}
	if c.checked, c.misfit = c.parametersChecked(); c.misfit != "" && untouched {
		c.refuse(c.misfit)
		return
	}
	c.advance(runs)
	c.state.Status.Components = map[string]opsv1.OpsComponentStatus{}
	ended := 0
	for _, r := range runs {
		r.status.Phase = r.component.Phase
		c.state.Status.Components[r.component.Name] = r.status
		for _, detail := range r.status.ProgressDetails {
			if hasEnded(detail.Status) {
				ended++
			}
		}
	}
	c.state.Status.Progress = fmt.Sprintf("%d/%d", ended, len(runs)*len(c.def.Actions))
	if !slices.ContainsFunc(runs, func(r *componentRun) bool { return !r.over() }) {
		c.conclude(runs)
	}
}

// advance lets the components that have begun go on, and then as many begin as there is room for.
func (c *customOp) advance(runs []*componentRun) {
	room, _ := concurrency(c.request) // It has been checked.
	for _, begun := range []bool{true, false} {
		for _, r := range runs {
			if r.over() || r.begun() != begun || !begun && room <= 0 {
				continue
			}
			if r.advance(); !r.over() {
				room--
			}
		}
	}
}

func (c *customOp) refuse(problem string) {
	c.end(opsv1.OpsFailed, "Validated", "ValidateFailed", problem+"."+NothingChanged)
}

func (c *customOp) conclude(runs []*componentRun) {
	// The Jobs go with the op's end, and then only the status says how they did.
	if c.statusLags() {
		c.wait(wait.ProgressNotShown.On(c.object, time.Time{}, nil))
		return
	}
	var failures []string
	for _, r := range runs {
		if why := r.failure(); why != "" {
			failures = append(failures, fmt.Sprintf("Component %s: %s.", r.component.Name, strings.TrimSuffix(why, ".")))
		}
	}
	switch message := strings.Join(failures, " "); {
	case len(failures) == 0:
		c.end(opsv1.OpsSucceed, "Succeed", "OpsRequestProcessedSuccessfully", fmt.Sprintf("The actions of %s have run.", c.definition.Ref))
	case len(c.actionsBegun()) > 0:
		c.fail(message)
	default:
		c.fail(message + NothingChanged)
	}
}

// checkSameActions refuses to go on with a definition whose actions are not those that the op began with.
func (c *customOp) checkSameActions() error {
	actions := names(c.def.Actions, func(a opsv1.OpsAction) string { return a.Name })
	listed := names(c.request.Components, func(e opsv1.CustomComponent) string { return e.ComponentName })
	for _, name := range slices.Sorted(maps.Keys(c.state.Status.Components)) {
		began := names(c.state.Status.Components[name].ProgressDetails, func(d opsv1.ProgressDetail) string { return d.ActionName })
		switch {
		case len(began) == 0:
		case !slices.Contains(listed, name):
			return fmt.Errorf("component %s was taken out of the request", name)
		case !slices.Equal(began, actions):
			return fmt.Errorf("%s no longer has the actions that the op began with", c.definition.Ref)
		}
	}
	return nil
}

// step returns one whose content the executor takes from the live request and definition.
func (c *customOp) step(verb record.Verb, target record.Ref, custom record.CustomStep, why string) record.Step {
	custom.Op, custom.Generation = c.object.Ref, c.object.Generation
	custom.Definition, custom.DefinitionGeneration = c.definition.Name, c.definition.Generation
	step := record.Step{Verb: verb, Target: target, Op: c.state.UID, Why: why, Content: &record.Content{Custom: &custom}}
	if target == c.object.Ref {
		step.UID = c.object.UID
	}
	return step
}

// verdict returns the failure of a step's last try, if it is of a class.
func (c *customOp) verdict(step record.Step, class record.FailureClass) (message string, at time.Time, given bool) {
	if a, _ := c.d.Attempt(step); a.Failure != nil && a.Failure.Class == class {
		return a.Failure.Message, a.Last, true
	}
	return "", time.Time{}, false
}

func (c *customOp) parametersChecked() (passed bool, problem string) {
	step := c.step(record.VerbCheck, c.object.Ref, record.CustomStep{Check: record.CheckParameters}, "check the parameters")
	if key := step.Custom().Key(); noteChecked.get(c.op) == key || c.d.Succeeded(step) {
		noteChecked.set(c.op, key)
		return true, ""
	}
	problem, _, invalid := c.verdict(step, record.FailureInvalid)
	if !invalid {
		c.try(step)
	}
	return false, problem
}

func hasEnded(status opsv1.ProgressStatus) bool {
	return status == opsv1.ProgressSucceed || status == opsv1.ProgressFailed
}

func (r *componentRun) begun() bool { return len(r.status.ProgressDetails) > 0 }

// acted reports whether any action may have run.
func (r *componentRun) acted() bool {
	return slices.ContainsFunc(r.status.ProgressDetails, func(d opsv1.ProgressDetail) bool { return d.StartTime != nil })
}

// failure says why the component's actions do not go on, or is empty.
func (r *componentRun) failure() string {
	for i, detail := range r.status.ProgressDetails {
		if detail.Status == opsv1.ProgressFailed && r.def.Actions[i].FailurePolicy != opsv1.FailureIgnore {
			return cmp.Or(r.status.Message, "action "+detail.ActionName+" failed: "+detail.Message)
		}
	}
	if r.status.Reason != "" {
		return cmp.Or(r.status.Message, r.status.Reason)
	}
	return ""
}

func (r *componentRun) over() bool {
	has := func(status opsv1.ProgressStatus) bool {
		return slices.ContainsFunc(r.status.ProgressDetails, func(d opsv1.ProgressDetail) bool { return d.Status == status })
	}
	return !has(opsv1.ProgressProcessing) && (r.failure() != "" || r.begun() && !has(opsv1.ProgressPending))
}

// giveUp keeps the component's later actions from running.
func (r *componentRun) giveUp(reason, message string) {
	if r.status.Reason == "" {
		r.status.Reason, r.status.Message = reason, record.ClipMessage(message)
	}
}

// mayStart reports whether the parameters and the controls let the component's next action start.
func (r *componentRun) mayStart() bool {
	if r.misfit != "" {
		r.giveUp(reasonCannotStart, r.misfit)
	}
	return r.checked && !r.blocked()
}

func (r *componentRun) advance() {
	// Preconditions are judged when the first action could start.
	if !r.begun() {
		if !r.mayStart() || !r.preconditionsHold() {
			return
		}
		for _, action := range r.def.Actions {
			r.status.ProgressDetails = append(r.status.ProgressDetails,
				opsv1.ProgressDetail{ActionName: action.Name, Status: opsv1.ProgressPending})
		}
	}
	for i, action := range r.def.Actions {
		a := &actionRun{r, action, &r.status.ProgressDetails[i]}
		if a.detail.Status == opsv1.ProgressPending && !r.over() && r.mayStart() {
			a.start()
		}
		if a.detail.Status == opsv1.ProgressProcessing && isModifier(action) {
			a.followPatch()
		} else if a.detail.Status == opsv1.ProgressProcessing {
			a.followTasks()
		}
		if !hasEnded(a.detail.Status) {
			return
		}
	}
}

func (r *componentRun) preconditionsHold() bool {
	if !slices.ContainsFunc(r.def.PreConditions, func(p opsv1.PreCondition) bool { return p.Rule != nil }) {
		return true
	}
	check := record.CustomStep{Check: record.CheckPreconditions, Component: r.component.Name}
	for _, its := range r.component.Staying() {
		if r.d.View.Get(record.KindComponent, its.Workload) != nil {
			check.Workloads = append(check.Workloads, its.Workload)
		}
	}
	step := r.step(record.VerbCheck, r.object.Ref, check, "check the preconditions for component "+r.component.Name)
	if r.spec.Force || r.d.Succeeded(step) {
		r.status.PreCheck = &opsv1.PreCheck{Pass: true}
		return true
	}
	problem, _, invalid := r.verdict(step, record.FailureInvalid)
	message, at, unmet := r.verdict(step, record.FailureUnmet)
	if !invalid && !unmet {
		r.try(step)
		return false
	}
	r.status.PreCheck = &opsv1.PreCheck{Message: problem + message}
	seconds := r.spec.PreConditionDeadlineSeconds
	deadline := r.state.Started.Add(time.Duration(seconds)*time.Second + r.state.Halted)
	switch {
	case invalid:
		r.giveUp(reasonPrecondition, problem)
	case seconds <= 0 || !at.Before(deadline):
		r.giveUp(reasonPrecondition, "a precondition does not hold: "+message)
	default:
		r.poll(step, at.Add(pollPeriod))
		facts := wait.Facts{"definition": r.definition.Name, "component": r.component.Name, "message": message, "seconds": fmt.Sprint(seconds)}
		r.wait(wait.PreconditionUnmet.On(r.l.Object, time.Time{}, facts))
	}
	return false
}

// pollPeriod is the least time between two checks of a precondition. The longer one fails, the less often it is checked.
const pollPeriod = 2 * time.Second

// poll repeats a check that did not pass, once that is due. Its caller has the wait.
func (c *customOp) poll(step record.Step, due time.Time) {
	if c.d.Reached(due) {
		c.d.Try(step)
	}
}

// actionRun is one action on one component.
type actionRun struct {
	*componentRun
	action opsv1.OpsAction
	detail *opsv1.ProgressDetail
}

// key names the action in notes.
func (a *actionRun) key() string { return actionKey(a.component.Name, a.action.Name) }

func actionKey(component, action string) string { return component + "/" + action }

func (a *actionRun) start() {
	if isModifier(a.action) || a.listTasks() {
		a.detail.Status, a.detail.StartTime, a.detail.Message = opsv1.ProgressProcessing, a.now(), "Under way."
	}
}

func (a *actionRun) finish(status opsv1.ProgressStatus, message string) {
	a.detail.Status, a.detail.EndTime, a.detail.Message = status, a.now(), record.ClipMessage(message)
}
