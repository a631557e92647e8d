package workload

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
)

// Each pod that a roll has updated is on trial until the roll is over, in all
// the shards of its component. One that restarts or loses readiness stops the roll.

// How long a pod has to serve undisturbed, beside minReadySeconds.
const (
	// recoveryTime lets a roll go on after a setback, and clears the pod if the roll lasts longer.
	recoveryTime = layout.LongRun
	// retryTime is for the pod that replaces one which ended or failed with the same spec.
	retryTime = time.Minute
	// lessMemoryTime is for the first member whose memory limit is lowered, since an OOM kill comes some time after Ready.
	lessMemoryTime = 20 * time.Second
)

// judgeTrials brings a component's trials up to date, and ends them all once nothing is left to update or to prove.
func (p *Planner) judgeTrials(c *layout.Component) {
	if c.Problem != nil {
		return
	}
	var sets []*instanceSet
	for _, its := range p.of(c) {
		if c.Spec.Stop || p.l.Deleting() || its.memory.Shard == record.StandingLeft {
			its.memory.Outdated, its.memory.Trials, its.memory.Lowered = nil, nil, nil
		} else {
			sets = append(sets, its)
		}
	}
	rolling := slices.ContainsFunc(sets, (*instanceSet).lagsBehindSpec)
	over := true
	for _, its := range sets {
		its.syncTrials(rolling)
		over = its.awaitTrials() && over && len(its.memory.Outdated) == 0
	}
	if over {
		for _, its := range sets {
			its.memory.Outdated, its.memory.Trials, its.memory.Lowered = nil, nil, nil
		}
	}
}

// lagsBehindSpec leaves out the pods that only the engine's settings make outdated. Those put no other on trial.
func (its *instanceSet) lagsBehindSpec() bool {
	return slices.ContainsFunc(its.Pods, func(pod *record.Object) bool { return its.needsUpdate(pod) && !its.stuckOnOldSettings(pod) })
}

// syncTrials begins the trials of the pods that have been updated, and carries on the others.
func (its *instanceSet) syncTrials(rolling bool) {
	outdated, trials := map[string]string{}, map[string]record.Trial{}
	var lowered []string
	for _, instance := range its.Instances {
		name, pod := instance.Name, its.Pod(instance.Name)
		was := its.memory.Outdated[name]
		trial, tried := its.memory.Trials[name]
		switch {
		case pod != nil && its.needsUpdate(pod):
			outdated[name] = pod.UID
		case was != "" && (pod == nil || pod.Terminating()):
			outdated[name] = was
		}
		switch {
		case pod == nil || pod.Terminating():
		case tried && trial.UID == pod.UID:
			trial = its.judge(pod, trial)
		case outdated[name] != "":
			tried = false
		case was != "" && was != pod.UID:
			trial, tried = its.judge(pod, record.Trial{UID: pod.UID}), true
		case tried:
			trial = its.judge(pod, its.retrial(pod, trial))
		case rolling && was == "" && its.madeFromThisSpec(pod):
			trial, tried = its.judge(pod, its.lateTrial(pod)), true
		}
		if tried {
			trials[name] = trial
		}
		loses := slices.Contains(its.memory.Lowered, name)
		if pod != nil && its.needsUpdate(pod) {
			loses = its.hasMoreMemory(pod, pod.Name)
		}
		if loses {
			lowered = append(lowered, name)
		}
	}
	its.memory.Outdated, its.memory.Trials, its.memory.Lowered = outdated, trials, lowered
}

func (its *instanceSet) madeFromThisSpec(pod *record.Object) bool {
	if its.held != nil {
		return its.madeForHeldRoll(pod)
	}
	return pod.Annotations[annotationGeneration] == its.p.generation()
}

// retrial is for a pod that replaces another of the same spec. One eviction may be the node's fault. A second is not excused.
func (its *instanceSet) retrial(pod *record.Object, before record.Trial) record.Trial {
	suspect := before.Retry || before.Setback != ""
	trial := record.Trial{UID: pod.UID, Retry: suspect || before.Ended}
	if suspect && before.Ended {
		trial.Failed, trial.Setback = cmp.Or(before.Failed, its.d.Now), record.SetbackEnded
	}
	return trial
}

// lateTrial is for a pod that was not seen to be updated: a new member, or any after the log was lost.
func (its *instanceSet) lateTrial(pod *record.Object) record.Trial {
	exitedLately := func(c record.Container) bool {
		return c.LastRun != nil && its.d.Now.Sub(c.LastRun.Ended) < recoveryTime
	}
	if slices.ContainsFunc(its.ownPart(pod).Pod.Containers, exitedLately) {
		return record.Trial{UID: pod.UID}
	}
	return record.Trial{UID: pod.UID, Restarts: its.restarts(pod)}
}

// beginResizeTrial excuses the restart that a resizePolicy asks for.
func (its *instanceSet) beginResizeTrial(pod *record.Object, wanted corev1.ResourceRequirements) {
	trial, has := record.Trial{UID: pod.UID, Restarts: its.restarts(pod), WasReady: true}, layout.MainContainer(pod).Resources
	restartsFor := func(p corev1.ContainerResizePolicy) bool {
		name := p.ResourceName
		unchanged := has.Limits[name].Equal(wanted.Limits[name]) && has.Requests[name].Equal(wanted.Requests[name])
		return p.RestartPolicy == corev1.RestartContainer && !unchanged
	}
	if slices.ContainsFunc(its.Component.Def.Spec.Runtime.Containers[0].ResizePolicy, restartsFor) {
		trial.Restarts++
	} else if pod.Pod.Ready {
		trial.Ready = pod.Pod.ReadyChanged
	}
	trial.Resized, trial.Mending = its.d.Now, its.failedTrial(pod) || !its.Stable(its.d, pod)
	its.memory.Trials[pod.Name] = trial
}

func (its *instanceSet) judge(pod *record.Object, t record.Trial) record.Trial {
	if t.Cleared {
		return t
	}
	restarts := its.restarts(pod)
	lapsed := !t.Ready.IsZero() && (!pod.Pod.Ready || !pod.Pod.ReadyChanged.Equal(t.Ready))
	restarted := restarts > t.Restarts
	switch {
	case layout.Ended(pod):
		t.Ended = true
	case t.Mending, restarted && !t.WasReady && its.exitedOnceAtStart(pod):
	case restarted:
		t.Setback = record.SetbackRestarted
	case lapsed && !its.lacksMajority(pod):
		t.Setback = cmp.Or(t.Setback, record.SetbackUnready)
	}
	if t.Restarts = max(t.Restarts, restarts); t.Setback != "" {
		t.Failed = cmp.Or(t.Failed, its.d.Now)
	}
	t.Ready, t.WasReady = time.Time{}, t.WasReady || pod.Pod.Ready
	// Until the restart that a resize asks for has come, a lapse is expected.
	if pod.Pod.Ready && restarts == t.Restarts {
		t.Ready = pod.Pod.ReadyChanged
	}
	if lapsed || restarted || layout.Ended(pod) || layout.Resizing(pod) {
		t.Well = time.Time{}
	}
	if t.Well.IsZero() && its.Serves(pod) && !layout.Resizing(pod) {
		t.Well, t.Mending = its.d.Now, false
	}
	if its.wellFor(t, recoveryTime) {
		t.Setback, t.Failed, t.Cleared = "", time.Time{}, its.wellFor(t, its.MinReady())
	}
	return t
}

// ownPart returns a pod without the containers that admission added. One of those that matters shows in the pod's readiness.
func (its *instanceSet) ownPart(pod *record.Object) *record.Object {
	names := []string{apis.AgentContainer}
	for _, c := range its.Component.Def.Spec.Runtime.Containers {
		names = append(names, c.Name)
	}
	return withOnly(pod, names...)
}

func (its *instanceSet) restarts(pod *record.Object) (n int32) {
	for _, c := range its.ownPart(pod).Pod.Containers {
		n += c.Restarts
	}
	return n
}

// exitedOnceAtStart reports whether a pod's only exit came before it was Ready, and was no OOM kill. A proxy may not have been up yet.
func (its *instanceSet) exitedOnceAtStart(pod *record.Object) bool {
	excusable := func(c record.Container) bool {
		// A container that has restarted and is down has exited twice.
		if c.Restarts != 1 || c.LastRun == nil || c.Waiting != nil {
			return false
		}
		beforeReady := !pod.Pod.Ready || !c.LastRun.Ended.After(pod.Pod.ReadyChanged)
		return beforeReady && c.LastRun.Reason != "OOMKilled"
	}
	return its.restarts(pod) == 1 && slices.ContainsFunc(its.ownPart(pod).Pod.Containers, excusable)
}

func (its *instanceSet) wellFor(t record.Trial, span time.Duration) bool {
	return !t.Well.IsZero() && its.d.Reached(t.Well.Add(span))
}

// provingTime returns how long a pod with no setback has to serve, and the facts that say why.
func (its *instanceSet) provingTime(t record.Trial) (time.Duration, wait.Facts) {
	if t.Retry && retryTime > its.MinReady() {
		return retryTime, wait.Facts{"time": retryTime.String(), "after": "failure"}
	}
	return its.MinReady(), wait.Facts{"time": its.MinReady().String()}
}

// awaitTrials reports whether every pod on trial has proved itself, and says why not where the pod does not show it.
func (its *instanceSet) awaitTrials() (passed bool) {
	passed = true
	for _, instance := range its.Instances {
		pod := its.Pod(instance.Name)
		if _, tried := its.memory.Trials[instance.Name]; !tried || its.proven(pod) {
			continue
		}
		passed = false
		switch trial, tried := its.trialOf(pod); {
		case !tried:
		case trial.Setback != "" && !its.needsUpdate(pod):
			its.wait(its.withEnding(pod, its.updateFailed(pod, trial))...)
		case trial.Setback == "" && !trial.Well.IsZero() && its.Available(its.d, pod):
			_, facts := its.provingTime(trial)
			its.wait(its.withEnding(pod, wait.MinReadySeconds.On(pod, trial.Well, facts))...)
		}
	}
	return passed
}

func (its *instanceSet) updateFailed(pod *record.Object, trial record.Trial) record.Wait {
	w := diagnose.UpdateFailed(its.d.View, its.InstanceSet, its.ownPart(pod), trial, recoveryTime)
	if its.short(pod) == 0 && !its.Leads(pod) {
		w.Facts["dispensable"] = "true"
	}
	if its.d.View.Get(record.KindBudget, its.budgetName()) != nil {
		w.Facts["budget"] = its.budgetName()
	}
	return w
}

// trialOf returns the trial of this very pod, which may be nil, unless it is being deleted.
func (its *instanceSet) trialOf(pod *record.Object) (record.Trial, bool) {
	if pod == nil || pod.Terminating() || its.memory.Trials[pod.Name].UID != pod.UID {
		return record.Trial{}, false
	}
	return its.memory.Trials[pod.Name], true
}

func (its *instanceSet) failedTrial(pod *record.Object) bool {
	trial, _ := its.trialOf(pod)
	return trial.Setback != ""
}

// passesTrial is true of a pod that has none.
func (its *instanceSet) passesTrial(pod *record.Object) bool {
	trial, tried := its.trialOf(pod)
	span, _ := its.provingTime(trial)
	return !tried || trial.Setback == "" && its.wellFor(trial, span)
}

// proven reports whether a pod, which may be nil, can be counted on while another is taken.
func (its *instanceSet) proven(pod *record.Object) bool {
	return its.Available(its.d, pod) && !layout.Resizing(pod) && !its.settling(pod) && its.passesTrial(pod)
}

// Proven reports whether a pod serves, has done so for long enough, and has had no setback since its update.
func (p *Planner) Proven(its *layout.InstanceSet, pod *record.Object) bool {
	return p.instanceSets[its.Name].proven(pod)
}
