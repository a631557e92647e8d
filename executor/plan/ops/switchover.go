package ops

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// switchoverDeadline bounds the op: a role that has not moved by then will not.
const switchoverDeadline = 5 * time.Minute

// switchover hands one pod's role to another. It makes no edit, and calls the action itself.
var switchover = opType{
	condition: "Switchover", reason: "SwitchoverStarted",
	phases: up, needsPods: true,

	componentNames: func(o *op) []string {
		return names(o.spec.Switchover, func(s opsv1.Switchover) string {
			if its := switchedComponent(o, s); its != nil {
				return its.Component.Name
			}
			return cmp.Or(s.ComponentName, s.ComponentObjectName)
		})
	},

	check: func(o *op) error {
		_, err := apis.ReadFilledIn(o.object.Annotations)
		return err
	},

	validate: func(o *op) error {
		return firstError(o.spec.Switchover, func(s opsv1.Switchover) error {
			its := switchedComponent(o, s)
			if its == nil {
				return fmt.Errorf("%s is not a pod of %s", s.InstanceName, s.ComponentName)
			}
			if its.Component.Actions().Switchover == nil || len(its.Roles) == 0 {
				return fmt.Errorf("the definition of component %s has no roles, or no switchover action", its.Component.Name)
			}
			if leader := leaderInPlaceOf(o, s); leader != "" {
				if s.InstanceName = leader; leader == s.CandidateName {
					return nil // What was ahead of it has done its work.
				}
			}
			if err := checkPod(o, its, "instance", s.InstanceName); err != nil {
				return err
			}
			role := layout.Role(its.Pod(s.InstanceName))
			switch {
			case role == "":
				return fmt.Errorf("the instance %s has no role to hand over", s.InstanceName)
			case len(its.Instances) < 2 && s.CandidateName == "":
				return fmt.Errorf("component %s has no other pod to hand over to", its.Name)
			case s.CandidateName == s.InstanceName:
				return errors.New("the candidate is the instance itself")
			case s.CandidateName == "" && !its.Leads(its.Pod(s.InstanceName)):
				return fmt.Errorf("the instance %s has the role %s, and not %s; name a candidate to hand that over", s.InstanceName, role, its.Roles[0])
			case its.Pod(s.CandidateName) != nil && layout.Role(its.Pod(s.CandidateName)) == role:
				return fmt.Errorf("the candidate %s already has the role %s", s.CandidateName, role)
			case s.CandidateName != "":
				return checkPod(o, its, "candidate", s.CandidateName)
			}
			return nil
		})
	},

	save: func(o *op) {
		for _, s := range o.spec.Switchover {
			its := switchedComponent(o, s)
			leader := leaderInPlaceOf(o, s)
			holder := cmp.Or(leader, s.InstanceName)
			if leader != "" && leader != s.CandidateName {
				o.note(noteLeader+s.InstanceName, leader)
				s.InstanceName = leader
			}
			o.note("role/"+s.InstanceName, layout.Role(its.Pod(holder)))
		}
	},

	expect: func(o *op) (targets []target) {
		for _, s := range Switchovers(o.spec, &o.state) {
			if !o.finished() {
				targets = append(targets, switched(o, s))
			}
		}
		return targets
	},
}

// noteLeader, before a filled-in instanceName, holds the pod that led when the op started.
const noteLeader = "leader/"

// leaderInPlaceOf returns the pod that leads now, if the entry's instance was filled in as the leader and no longer is.
func leaderInPlaceOf(o *op, s opsv1.Switchover) string {
	filled, _ := apis.ReadFilledIn(o.object.Annotations) // check has refused one that cannot be read.
	its := switchedComponent(o, s)
	if named := its.Pod(s.InstanceName); filled.Leader != s.InstanceName || named != nil && its.Leads(named) {
		return ""
	}
	if i := slices.IndexFunc(its.Pods, its.Leads); i >= 0 {
		return its.Pods[i].Name
	}
	return ""
}

// Switchovers returns the entries of an op that has started, each with the pod that was to hand over its role.
func Switchovers(spec *opsv1.OpsRequestSpec, state *record.OpState) []opsv1.Switchover {
	entries := slices.Clone(spec.Switchover)
	for i, s := range entries {
		entries[i].InstanceName = cmp.Or(state.Notes[noteLeader+s.InstanceName], s.InstanceName)
	}
	return entries
}

// switchedComponent returns the component or shard that an entry is about, or nil.
func switchedComponent(o *op, s opsv1.Switchover) *layout.InstanceSet {
	if o.l == nil {
		return nil
	}
	for _, its := range o.l.InstanceSets() {
		if its.Workload == s.ComponentObjectName || its.Name == s.ComponentName || its.Component.Name == s.ComponentName && its.Wants(s.InstanceName) {
			return its
		}
	}
	return nil
}

func checkPod(o *op, its *layout.InstanceSet, what, name string) error {
	if !its.Wants(name) {
		return fmt.Errorf("the %s %s is not a pod of component %s", what, name, its.Name)
	}
	if its.Pod(name) == nil {
		return fmt.Errorf("the %s cannot take part: %w", what, layout.AbsentError{Ref: o.d.Ref(record.KindPod, name)})
	}
	return nil
}

// switched is done when the role is seen on the other pod and no longer on the first.
func switched(o *op, s opsv1.Switchover) target {
	key := cmp.Or(s.ComponentName, s.ComponentObjectName)
	t := target{component: key, object: "Switchover/" + key, group: o.state.Notes["role/"+s.InstanceName], status: opsv1.ProgressProcessing}
	giveUp := func(message string) target {
		if !o.state.Observed {
			o.fail(message)
		}
		return t
	}
	its := switchedComponent(o, s)
	if its == nil || s.CandidateName != "" && !its.Wants(s.CandidateName) {
		return giveUp(fmt.Sprintf("%s was removed from the component.", cmp.Or(s.CandidateName, s.InstanceName)))
	}
	for _, detail := range o.state.Status.Components[key].ProgressDetails {
		// KubeBlocks calls the action of a Pending entry, and never that of one that is further.
		if t.group = cmp.Or(t.group, detail.Group); o.adopted() && !o.state.Observed && detail.Status != opsv1.ProgressPending {
			o.note("called/"+s.InstanceName, "true")
		}
	}
	if t.group == "" && len(its.Roles) > 0 {
		t.group = its.Roles[0]
	}
	t.of, t.message = its, fmt.Sprintf("Moving the role %s from %s to %s.", t.group, s.InstanceName, cmp.Or(s.CandidateName, "another pod"))
	holds := func(pod *record.Object) bool { return pod != nil && !pod.Terminating() && layout.Role(pod) == t.group }
	from := its.Pod(s.InstanceName)
	heir := slices.IndexFunc(its.Pods, func(pod *record.Object) bool {
		return holds(pod) && pod != from && (s.CandidateName == "" || pod.Name == s.CandidateName)
	})
	// The next op finds a settled Cluster only once the old holder has its new role.
	if heir >= 0 && its.Pods[heir].Pod.Ready && probedSinceReturn(o, its, its.Pods[heir]) && (from == nil || !from.Pod.Ready || layout.Role(from) != "" && (!holds(from) || !its.Leads(from))) {
		return t.is(opsv1.ProgressSucceed, fmt.Sprintf("%s has the role %s.", its.Pods[heir].Name, t.group))
	}
	if o.overdue(switchoverDeadline) && !o.state.Observed {
		return giveUp(fmt.Sprintf("The role %s was not seen to move from %s to %s within %s.", t.group, s.InstanceName, cmp.Or(s.CandidateName, "another pod"), switchoverDeadline))
	}
	if heir < 0 && !o.state.Observed && o.state.Notes["called/"+s.InstanceName] == "" {
		if failure := callSwitchover(o, its, s, &t); failure != nil {
			return giveUp(fmt.Sprintf("The switchover action for %s failed: %s", s.InstanceName, failure.Message))
		}
		if o.state.Notes["called/"+s.InstanceName] == "" {
			if o.d.Mode() == record.ModeOperate {
				t.status = opsv1.ProgressPending
			}
			return t
		}
	}
	subject := cmp.Or(its.Pod(s.CandidateName), from, o.l.Object)
	t.waits = append(t.waits, diagnose.About(subject, record.ReasonNoRole, time.Time{}, fmt.Sprintf("the role %s has not been seen to move from %s", t.group, s.InstanceName),
		fmt.Sprintf("continues once the pods report their new roles, and fails %s after its start", switchoverDeadline)))
	return t
}

// probedSinceReturn gives a pod that became Ready during the op the time to report: it kept its label while it was down.
func probedSinceReturn(o *op, its *layout.InstanceSet, pod *record.Object) bool {
	probe, back := its.Component.Actions().RoleProbe, pod.Pod.ReadyChanged
	// Kubernetes cuts that time to the second.
	return probe == nil || !back.After(o.state.Started) || o.d.Reached(back.Add(time.Second+probe.Period()))
}

// callSwitchover calls the action until it has answered, and returns its refusal if it gave one.
func callSwitchover(o *op, its *layout.InstanceSet, s opsv1.Switchover, t *target) *record.Failure {
	def := its.Component.Actions().Switchover
	if def == nil {
		return &record.Failure{Message: "the definition no longer has one"}
	}
	action := record.Action{Name: layout.ActionSwitchover, Subject: s.InstanceName, Role: t.group, Candidate: s.CandidateName}
	step, err := o.l.ActionStep(its, def, action, "hand over the role "+t.group)
	switch {
	case err != nil:
		t.waits = []record.Wait{diagnose.About(cmp.Or(its.Pod(s.InstanceName), o.l.Object), record.ReasonNotReady, time.Time{}, "the switchover action cannot run: "+err.Error(), "continues once a pod can run it")}
	case o.before != nil && !o.before.Started.IsZero() && o.d.Succeeded(step):
		o.note("called/"+s.InstanceName, "true")
	case o.before != nil && !o.before.Started.IsZero() && o.d.Refused(step) != nil:
		return o.d.Refused(step)
	case o.held():
	case (s.CandidateName == "" || its.Available(o.d, its.Pod(s.CandidateName))) && o.announced(opsv1.OpsRunning):
		o.try(step)
	}
	return nil
}
