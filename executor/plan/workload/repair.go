package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// The time between two replacements of a pod doubles within these bounds, and
// is forgotten once the pod has stayed Ready. They are the kubelet's for a container.
const (
	shortestBackOff = 10 * time.Second
	longestBackOff  = 5 * time.Minute
	backOffReset    = 10 * time.Minute
)

// repair replaces the members' pods that have ended. Such a pod serves nobody
// and never will, so no update strategy and no control holds this back.
func (c *component) repair() {
	for _, name := range slices.Sorted(maps.Keys(c.memory.Members)) {
		if !c.Wants(name) && c.memory.Members[name] != record.StandingMember || c.hasStepFor(name) {
			continue
		}
		switch pod := c.Pod(name); {
		case pod == nil && c.repairing(name):
			c.makePod(name, "replace a pod that has ended")
		case pod != nil && !pod.Terminating() && layout.Ended(pod):
			c.deleteEnded(pod, "it has ended, and will not run again")
		}
	}
}

// makePod makes a member's pod, with what it mounts.
func (c *component) makePod(name, why string) {
	if c.ensureClaims(name) && c.ensureKey(name) {
		c.try(c.createPod(name, why))
	}
}

// hasStepFor reports whether this decision already acts on the pod or on one of its claims.
func (c *component) hasStepFor(pod string) bool {
	return slices.ContainsFunc(c.d.Steps, func(s record.Step) bool {
		ofClaim := s.Target.Kind == record.KindClaim && strings.HasSuffix(s.Target.Name, "-"+pod)
		return ofClaim || s.Target == c.d.Ref(record.KindPod, pod)
	})
}

// repairing reports whether a pod was deleted because it had ended, and its replacement has yet to be seen.
func (c *component) repairing(name string) bool { return c.memory.Repairs[name].UID != "" }

// deleteEnded makes way for a new pod. During the back-off the old one stays, with its logs.
func (c *component) deleteEnded(pod *record.Object, why string) {
	last := c.memory.Repairs[pod.Name]
	if last.UID != pod.UID {
		// A change to the spec may be the cure.
		if due := last.At.Add(backOff(last.Count)); last.Count > 0 && c.difference(pod) == same && !c.d.Reached(due) {
			c.wait(diagnose.About(pod, record.ReasonCrashLoop, last.Since,
				fmt.Sprintf("the pod is in phase %s, and has ended %d times in a row", pod.Pod.Phase, last.Count+1),
				fmt.Sprintf("it is replaced at %s, after a back-off of %s; see kubectl describe pod -n %s %s",
					due.UTC().Format(time.RFC3339), backOff(last.Count), pod.Namespace, pod.Name)))
			return
		}
		c.memory.Repairs[pod.Name] = record.Repair{UID: pod.UID, Count: last.Count + 1, Since: cmp.Or(last.Since, c.d.Now), At: c.d.Now}
	}
	c.try(draft.Delete(pod, why))
}

func backOff(replacements int) time.Duration {
	wait := shortestBackOff
	for i := 1; i < replacements && wait < longestBackOff; i++ {
		wait *= 2
	}
	return min(wait, longestBackOff)
}

// recallRepairs keeps the repairs of members whose pods have yet to stay well.
func (c *component) recallRepairs() {
	repairs := map[string]record.Repair{}
	for name, repair := range c.memory.Repairs {
		pod := c.Pod(name)
		if pod != nil && pod.UID != repair.UID {
			repair.UID = ""
		}
		well := pod != nil && pod.Pod.Ready && !layout.Ended(pod) && c.d.Reached(pod.Pod.ReadyChanged.Add(backOffReset))
		if standing := c.memory.Members[name]; !well && standing != "" && standing != record.StandingLeft {
			repairs[name] = repair
		}
	}
	c.memory.Repairs = repairs
}
