package ops

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// A pod's wait is made with no regard to ops. This adds what is true only of one: that it is paused, and how to take its change back.

// advise returns the op's waits with those facts.
func (o *op) advise(waits []record.Wait) []record.Wait {
	paused := slices.ContainsFunc(waits, func(w record.Wait) bool { return wait.Paused.Is(w) && w.Object == o.object.String() })
	waits = slices.Clone(waits)
	for i, w := range waits {
		// Other ops and the Cluster share the map.
		facts := maps.Clone(w.Facts)
		delete(facts, wait.FactPaused)
		if paused && diagnose.RuleOf(w.Reason).Health != diagnose.Unrelated && facts["namespace"] != "" {
			facts[wait.FactPaused] = o.state.Name
		}
		if wait.UpdateFailed.Is(w) && o.spec.Type == opsv1.TypeReconfiguring {
			facts["parameters"] = "true"
		}
		switch {
		case o.opType == nil || o.opType.causes == nil || !o.running() || o.spec.Cancel || !o.opType.causes(o, w, waits):
		case o.cancellable():
			facts["giveUp"], facts["op"] = "cancel", o.state.Name
		case o.opType.undo.whileRunning && !o.observed():
			facts["undo"] = o.state.Name
		}
		waits[i].Facts = facts
	}
	return waits
}

// cancellable reports whether a request to cancel would roll the op back.
func (o *op) cancellable() bool {
	if o.opType.rollback == nil || o.cancelling() || o.l == nil {
		return false
	}
	_, possible := o.opType.rollback(o)
	return possible
}

func hasCause(w record.Wait, causes ...wait.Cause) bool {
	return slices.ContainsFunc(causes, func(c wait.Cause) bool { return c.Is(w) })
}

var computeResource = regexp.MustCompile(`\b(cpu|memory)\b`)

// fromResources reports whether new cpu or memory may have brought a wait about.
func fromResources(_ *op, w record.Wait, all []record.Wait) bool {
	switch facts := w.Facts; {
	case hasCause(w, wait.TooLittleMemory, wait.ResizeInfeasible, wait.ResizeFails):
		return true
	case hasCause(w, wait.Crashes, wait.Flaps):
		return facts["was"] != ""
	case hasCause(w, wait.Unschedulable):
		return computeResource.MatchString(facts["short"])
	case hasCause(w, wait.VolumePinned):
		return slices.ContainsFunc(all, func(own record.Wait) bool { return own.Object == "Pod/"+facts["pod"] && own.Facts["short"] != "" })
	case hasCause(w, wait.OverQuota):
		return computeResource.MatchString(facts["resource"])
	case hasCause(w, wait.PodRefused, wait.WriteRefused):
		// A minimum is more often missed by a sidecar, which the op does not touch.
		refusal := facts["warning"] + facts["error"]
		overMaximum := facts["by"] == "limitRange" && strings.Contains(refusal, "max")
		return (facts["by"] == "quota" || overMaximum) && computeResource.MatchString(refusal)
	}
	return false
}

// fromImages reports whether a new version may have brought a wait about.
func fromImages(_ *op, w record.Wait, _ []record.Wait) bool {
	return hasCause(w, wait.ImagePull, wait.CannotStart, wait.Crashes, wait.Flaps)
}

// ofNewMember reports whether a wait is a fault of a pod that the op adds, or of such a pod's claim.
func ofNewMember(o *op, w record.Wait, _ []record.Wait) bool {
	if !fromImages(o, w, nil) && !hasCause(w, wait.Unschedulable, wait.VolumePinned, wait.NoVolumeFits, wait.ClaimMissing,
		wait.PodRefused, wait.ClaimRefused, wait.WriteRefused, wait.OverQuota) {
		return false
	}
	for c, s := range each(o, o.spec.HorizontalScaling, resizedComponent) {
		if s.Shards != nil {
			continue
		}
		before, after := journey(o, c, s)
		for _, its := range c.Staying() {
			added, _ := before.difference(after, its.Workload)
			if slices.ContainsFunc(added, func(pod string) bool { return isOfPod(w.Object, pod) }) {
				return true
			}
		}
	}
	return false
}

func isOfPod(object, pod string) bool {
	ofClaim := strings.HasPrefix(object, string(record.KindClaim)+"/") && strings.HasSuffix(object, "-"+pod)
	return ofClaim || object == "Pod/"+pod
}
