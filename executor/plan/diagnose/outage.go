package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// How long an outage may last that nothing but slowness explains.
const (
	// comingBack is for members that were replaced on purpose, as in the restart of a component with one.
	comingBack = 3 * time.Minute
	// electing is for members that are Ready. Some role probes run only once a minute.
	electing = 90 * time.Second
)

// A muster counts the members of a component.
type muster struct {
	members, ready, serving int
	// absent names those that do not serve.
	absent []string
}

// outage returns the wait of a component that has served, and now has no member that does, or no quorum.
// Others holds the waits that say what is wrong with each member.
func outage(d *draft.Draft, l *layout.Layout, its *layout.InstanceSet, others []record.Wait) []record.Wait {
	resting := its.Component.Spec.Stop || its.Surplus || len(its.Instances) == 0
	if resting || !d.View.Knows(record.KindPod) || notUpYet(l, its) {
		return nil
	}
	voting := votingRoles(l, its)
	m := count(l, its, voting)
	cause, enough, facts := wait.NoMemberServes, 1, wait.Facts{"cluster": l.Object.Name, "component": its.Name}
	switch {
	case m.members == 0:
		return nil
	case !slices.ContainsFunc(its.Pods, its.Serves):
	case len(voting) == 0:
		return nil
	case 2*m.ready <= m.members:
		cause, enough = wait.NoMajority, m.members/2+1
		facts["serving"], facts["members"] = fmt.Sprint(m.serving), fmt.Sprint(m.members)
	case len(its.Roles) > 1 && !hasLeader(its):
		cause = wait.NoneLeads
	default:
		return nil
	}
	w := cause.OnName(d.Ref(record.KindComponent, its.Workload), time.Time{}, facts, l.Object.Seq)
	if m.ready >= enough {
		return []record.Wait{WithTimeout(w, electing)}
	}
	// The outage began when one too many had gone.
	var gone []time.Time
	for _, name := range m.absent {
		gone = append(gone, downSince(d, its, name))
	}
	slices.SortFunc(gone, time.Time.Compare)
	w.Since = gone[min(m.members-enough, len(gone)-1)]
	for _, earlier := range d.View.Memory.Waits {
		if Outage(earlier.Reason) && earlier.Object == w.Object && earlier.Since.Before(w.Since) {
			w.Since = earlier.Since
		}
	}
	timeout := RuleOf(w.Reason).Timeout
	switch failed, failing := firstFailure(its, m.absent, others); {
	case !failing:
		w = WithTimeout(w, comingBack)
	case failed.After(w.Since):
		w = WithTimeout(w, min(failed.Sub(w.Since)+timeout, comingBack))
	}
	return []record.Wait{w}
}

var phasesBeforeServing = []appsv1.ComponentPhase{
	"", appsv1.ComponentCreating, appsv1.ComponentStarting, appsv1.ComponentStopping, appsv1.ComponentStopped,
}

// notUpYet reports whether a component is being created or started. A new shard shows that only in its own Component.
func notUpYet(l *layout.Layout, its *layout.InstanceSet) bool {
	phase := its.Component.Phase
	if own := l.View.Get(record.KindComponent, its.Workload); own != nil && its.Component.Sharding != nil {
		phase = appsv1.ComponentPhase(own.Workload.Phase)
	}
	return slices.Contains(phasesBeforeServing, phase)
}

// hasLeader also counts one that the spec no longer yields, which leads until it has handed over.
func hasLeader(its *layout.InstanceSet) bool {
	return slices.ContainsFunc(its.Pods, func(pod *record.Object) bool { return its.Serves(pod) && its.Leads(pod) })
}

// votingRoles returns the roles that count toward a quorum, or nothing if the component has none.
func votingRoles(l *layout.Layout, its *layout.InstanceSet) (roles []string) {
	if def := its.Component.Def; def != nil {
		for _, role := range def.Spec.Roles {
			if role.ParticipatesInQuorum {
				roles = append(roles, role.Name)
			}
		}
	} else if set := l.View.Get(record.KindInstanceSet, its.Workload); set != nil {
		roles = set.Workload.Voting
	}
	return roles
}

func count(l *layout.Layout, its *layout.InstanceSet, voting []string) (m muster) {
	oldest := map[string]time.Time{}
	for _, claim := range its.Claims {
		if pod := layout.PodOfClaim(claim); oldest[pod].IsZero() || claim.Created.Before(oldest[pod]) {
			oldest[pod] = claim.Created
		}
	}
	for _, instance := range its.Instances {
		name, pod := instance.Name, its.Pod(instance.Name)
		onlyWatches := pod != nil && len(voting) > 0 && layout.Role(pod) != "" && !slices.Contains(voting, layout.Role(pod))
		if onlyWatches || !isMember(l, its, name, oldest[name]) {
			continue
		}
		m.members++
		if pod != nil && pod.Pod.Ready && !pod.Terminating() && !layout.Ended(pod) {
			m.ready++
		} else {
			m.absent = append(m.absent, name)
		}
		if its.Serves(pod) {
			m.serving++
		}
	}
	return m
}

// isMember is false of a newcomer, which the database does not miss. Claimed is when its first claim was made, or zero.
func isMember(l *layout.Layout, its *layout.InstanceSet, name string, claimed time.Time) bool {
	if state, known := l.Memory()[its.Name].Members[name]; known && l.View.Epoch.Mode == record.ModeStandalone {
		return state == record.StandingMember || state == record.StandingLeaving
	}
	if set := l.View.Get(record.KindInstanceSet, its.Workload); set != nil {
		if _, unjoined := slices.BinarySearch(set.Workload.Unjoined, name); unjoined {
			return false
		}
	}
	pod := its.Pod(name)
	if pod == nil {
		return !claimed.IsZero() || l.View.Deletion(record.KindPod, name) != nil
	}
	// A first pod is made together with its claims. Without any, only the component's age tells it from a replacement.
	born := cmp.Or(claimed, l.Object.Created)
	replaces := pod.Created.Sub(born) > 2*time.Second
	return replaces || pod.Pod.Ready || lostReadiness(pod) || layout.Role(pod) != ""
}

// lostReadiness reports whether a pod that is not Ready has been. One that never was has not changed since it started.
func lostReadiness(pod *record.Object) bool {
	started := latest(pod.Created, pod.Pod.Started)
	return !pod.Pod.Ready && pod.Pod.Phase != corev1.PodPending && pod.Pod.ReadyChanged.Sub(started) > time.Second
}

// downSince returns since when a member is known not to have served.
func downSince(d *draft.Draft, its *layout.InstanceSet, name string) time.Time {
	switch pod := its.Pod(name); {
	case pod == nil:
		return d.Now
	case pod.Pod.Ready && pod.Terminating():
		return pod.Deleting
	case pod.Pod.Ready || pod.Pod.ReadyChanged.IsZero() && pod.Created.IsZero():
		return d.Now
	default:
		return latest(pod.Created, pod.Pod.ReadyChanged)
	}
}

// firstFailure returns when the first of some members met a fault or lost its readiness, as against being replaced on purpose.
func firstFailure(its *layout.InstanceSet, absent []string, waits []record.Wait) (first time.Time, failing bool) {
	var times []time.Time
	for _, name := range absent {
		if pod := its.Pod(name); pod != nil && !pod.Terminating() && lostReadiness(pod) && !restartedOnPurpose(pod) {
			times = append(times, pod.Pod.ReadyChanged)
		}
	}
	for _, w := range waits {
		pod, ofPod := strings.CutPrefix(w.Object, "Pod/")
		ofOtherPod := ofPod && !its.Wants(pod)
		if RuleOf(w.Reason).Fault() && OfMembers(w.Reason) && !ofOtherPod {
			times = append(times, w.Since)
		}
	}
	if len(times) == 0 {
		return first, false
	}
	return slices.MinFunc(times, time.Time.Compare), true
}

// restartedOnPurpose reports whether a pod lost its readiness to a clean exit, as in an update in place.
func restartedOnPurpose(pod *record.Object) bool {
	return slices.ContainsFunc(pod.Pod.Containers, func(c record.Container) bool {
		run := c.LastRun
		clean := run != nil && (run.ExitCode == 0 || run.ExitCode == layout.ExitTerminated)
		return clean && run.Ended.Sub(pod.Pod.ReadyChanged).Abs() < time.Minute
	})
}
