package ops

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
)

// switchoverDeadline bounds the op: a role that has not moved by then will not.
const switchoverDeadline = 5 * time.Minute

// switchover hands one pod's role to another. It makes no edit, and calls the action itself.
var switchover = opType{
	condition: "Switchover", reason: "SwitchoverStarted",
	phases: up, needsPods: true, leaderFirst: true,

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
		return firstError(o.spec.Switchover, func(s opsv1.Switchover) error { return checkSwitchover(o, s) })
	},

	save: func(o *op) {
		for _, s := range o.spec.Switchover {
			its := switchedComponent(o, s)
			leader := leaderInPlaceOf(o, s)
			holder := cmp.Or(leader, s.InstanceName)
			if leader != "" && leader != s.CandidateName {
				noteLeader.of(s.InstanceName).set(o, leader)
				s.InstanceName = leader
			}
			noteRole.of(s.InstanceName).set(o, layout.Role(its.Pod(holder)))
		}
	},

	movesRoles: func(o *op) map[string]string {
		roles := map[string]string{}
		for _, s := range switchovers(o) {
			its := switchedComponent(o, s)
			if from, to := its.Pod(s.InstanceName), its.Pod(s.CandidateName); from != nil && to != nil && !its.Leads(to) {
				roles[from.Name], roles[to.Name] = layout.Role(to), layout.Role(from)
			}
		}
		return roles
	},

	expect: func(o *op) (targets []target) {
		for _, s := range switchovers(o) {
			if !o.finished() {
				targets = append(targets, switched(o, s))
			}
		}
		return targets
	},

	undo: undo{inverse: switchBack},
}

// Each of these notes is kept for an entry's instanceName.
var (
	// noteLeader holds the pod that led when the op started, if the instance was filled in as the leader and no longer was.
	noteLeader = textNote("leader")
	// noteRole holds the role that is handed over, and noteCalled says that the action has answered.
	noteRole, noteCalled = textNote("role"), flagNote("called")
)

func checkSwitchover(o *op, s opsv1.Switchover) error {
	its := switchedComponent(o, s)
	if its == nil {
		return fmt.Errorf("%s is not a pod of %s", s.InstanceName, s.ComponentName)
	}
	cannotSwitch := its.Component.Actions().Switchover == nil || len(its.Roles) == 0
	defined := its.Component.Def != nil || o.d.View.Knows(record.KindComponentDefinition)
	if cannotSwitch && defined {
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
	case s.CandidateName == "" && !its.Leads(its.Pod(s.InstanceName)):
		return fmt.Errorf("the instance %s has the role %s, and not %s; name a candidate to hand that over",
			s.InstanceName, role, its.Roles[0])
	case its.Pod(s.CandidateName) != nil && layout.Role(its.Pod(s.CandidateName)) == role:
		return fmt.Errorf("the candidate %s already has the role %s", s.CandidateName, role)
	case s.CandidateName != "":
		return checkPod(o, its, "candidate", s.CandidateName)
	}
	return nil
}

// heirOf returns the pod that has the role as an entry asks, or nil.
func heirOf(its *layout.InstanceSet, s opsv1.Switchover, role string) *record.Object {
	return find(its.Pods, func(pod *record.Object) bool {
		asked := s.CandidateName == "" || pod.Name == s.CandidateName
		return asked && pod.Name != s.InstanceName && hasRole(pod, role)
	})
}

func hasRole(pod *record.Object, role string) bool {
	return !pod.Terminating() && layout.Role(pod) == role
}

// leaderInPlaceOf returns the pod that leads now, if the entry's instance was filled in as the leader and no longer is.
func leaderInPlaceOf(o *op, s opsv1.Switchover) string {
	filled, _ := apis.ReadFilledIn(o.object.Annotations) // check has refused one that cannot be read.
	its := switchedComponent(o, s)
	named, leader := its.Pod(s.InstanceName), find(its.Pods, its.Leads)
	stillLeads := named != nil && its.Leads(named)
	if filled.Leader != s.InstanceName || stillLeads || leader == nil {
		return ""
	}
	return leader.Name
}

// switchovers returns the entries of an op that has started, each with the pod that was to hand over its role.
func switchovers(o *op) []opsv1.Switchover {
	entries := slices.Clone(o.spec.Switchover)
	for i, s := range entries {
		entries[i].InstanceName = cmp.Or(noteLeader.of(s.InstanceName).get(o), s.InstanceName)
	}
	return entries
}

// switchedComponent returns the component or shard that an entry is about, or nil.
func switchedComponent(o *op, s opsv1.Switchover) *layout.InstanceSet {
	if o.l == nil {
		return nil
	}
	return find(o.l.InstanceSets(), func(its *layout.InstanceSet) bool {
		shardOfInstance := its.Component.Name == s.ComponentName && its.Wants(s.InstanceName)
		return its.Workload == s.ComponentObjectName || its.Name == s.ComponentName || shardOfInstance
	})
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
	t := target{component: key, object: "Switchover/" + key, group: noteRole.of(s.InstanceName).get(o), status: opsv1.ProgressProcessing}
	its, called := switchedComponent(o, s), noteCalled.of(s.InstanceName)
	if candidateLeft := its != nil && s.CandidateName != "" && !its.Wants(s.CandidateName); its == nil || candidateLeft {
		o.fail(fmt.Sprintf("%s was removed from the component.", cmp.Or(s.CandidateName, s.InstanceName)))
		return t
	}
	for _, detail := range o.state.Status.Components[key].ProgressDetails {
		// KubeBlocks calls the action of a Pending entry, and never that of one that is further.
		if t.group = cmp.Or(t.group, detail.Group); o.adopted() && !o.observed() && detail.Status != opsv1.ProgressPending {
			called.set(o, true)
		}
	}
	if t.group == "" && len(its.Roles) > 0 {
		t.group = its.Roles[0]
	}
	role, to := t.group, cmp.Or(s.CandidateName, "another pod")
	t.of, t.message = its, fmt.Sprintf("Moving the role %s from %s to %s.", role, s.InstanceName, to)
	from, heir := its.Pod(s.InstanceName), heirOf(its, s, role)
	switch {
	case heir != nil && heir.Pod.Ready && probedSinceReturn(o, its, heir) && steppedDown(its, from, role):
		return t.is(opsv1.ProgressSucceed, fmt.Sprintf("%s has the role %s.", heir.Name, role))
	case o.observed():
	case o.overdue(switchoverDeadline):
		o.fail(fmt.Sprintf("The role %s was not seen to move from %s to %s within %s.", role, s.InstanceName, to, switchoverDeadline))
		return t
	case heir == nil && !called.get(o):
		if failure := callSwitchover(o, its, s, &t); failure != nil {
			o.fail(fmt.Sprintf("The switchover action for %s failed: %s", s.InstanceName, failure.Message))
			return t
		}
		if !called.get(o) {
			if o.mode.traits().sharesOps {
				t.status = opsv1.ProgressPending
			}
			return t
		}
	}
	facts := wait.Facts{"role": role, "from": s.InstanceName, "limit": switchoverDeadline.String()}
	t.waits = append(t.waits, wait.RoleNotMoved.On(cmp.Or(its.Pod(s.CandidateName), from, o.l.Object), time.Time{}, facts))
	return t
}

// steppedDown reports whether the pod that handed over is down or has its new role.
// Until then the next op would find the Cluster unsettled.
func steppedDown(its *layout.InstanceSet, pod *record.Object, role string) bool {
	if pod == nil || !pod.Pod.Ready {
		return true
	}
	stillLeads := hasRole(pod, role) && its.Leads(pod)
	return layout.Role(pod) != "" && !stillLeads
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
	// Until the op has started, an attempt with this key is an earlier op's.
	begun := o.before != nil && !o.before.Started.IsZero()
	switch unmet := o.l.CheckPrecondition(o.d, def.PreCondition, []*layout.InstanceSet{its}, layout.EveryPodServes); {
	case err != nil:
		t.waits = []record.Wait{noHost(o, its, def, action, err)}
	case begun && o.d.Succeeded(step):
		noteCalled.of(s.InstanceName).set(o, true)
	case begun && o.d.Refused(step) != nil && outOfRetries(o, def, step):
		return o.d.Refused(step)
	case unmet != nil:
		facts := wait.Facts{"action": action.Name, "condition": string(def.PreCondition), "error": unmet.Error()}
		t.waits = []record.Wait{wait.ActionNotYet.OnName(step.Target, time.Time{}, facts, o.l.Object.Seq)}
	case o.blocked():
	case s.CandidateName != "" && !its.Stable(o.d, its.Pod(s.CandidateName)):
	case o.announced(opsv1.OpsRunning):
		o.try(step)
	}
	return nil
}

func outOfRetries(o *op, def *appsv1.Action, step record.Step) bool {
	attempt, _ := o.d.Attempt(step)
	return def.RetryPolicy == nil || attempt.Failures > def.RetryPolicy.MaxRetries
}

// noHost says why no pod can run an action.
func noHost(o *op, its *layout.InstanceSet, def *appsv1.Action, action record.Action, err error) record.Wait {
	facts := wait.Facts{"action": action.Name, "error": err.Error()}
	selector, role := layout.Selector(def)
	host := cmp.Or(its.Pod(action.Subject), o.l.Object)
	if selector == appsv1.TargetRole {
		holder := find(its.Pods, func(pod *record.Object) bool { return hasRole(pod, role) })
		if holder == nil {
			return wait.NoPodHasRole.On(host, time.Time{}, facts)
		}
		host = holder
	}
	if host.Pod != nil && host.Pod.Ready && host.Pod.IP == "" {
		return wait.PodHasNoAddress.On(host, time.Time{}, facts)
	}
	return wait.NoPodForAction.On(host, time.Time{}, facts)
}

func switchBack(p *Past, inverse *Inverse) error {
	if phase := p.State.Status.Phase; phase != opsv1.OpsSucceed {
		return fmt.Errorf("it ended %s, so the role is not known to have moved", phase)
	}
	o, sets := &op{spec: p.Spec, state: p.State}, p.Now.InstanceSets()
	for _, s := range switchovers(o) {
		its := find(sets, func(its *layout.InstanceSet) bool { return its.Wants(s.InstanceName) && len(its.Roles) > 0 })
		if its == nil {
			return fmt.Errorf("a later change conflicts: %s is no longer a member", s.InstanceName)
		}
		role := cmp.Or(noteRole.of(s.InstanceName).get(o), its.Roles[0])
		heir := heirOf(its, s, role)
		if heir == nil {
			expected := cmp.Or(s.CandidateName, "another pod than "+s.InstanceName)
			return fmt.Errorf("a later change conflicts: the role %s is no longer with %s", role, expected)
		}
		s.InstanceName, s.CandidateName = heir.Name, s.InstanceName
		if role == its.Roles[0] && len(p.Spec.Switchover) == 1 {
			inverse.Filled.Leader = s.InstanceName
		}
		inverse.Spec.Switchover = append(inverse.Spec.Switchover, s)
	}
	return nil
}
