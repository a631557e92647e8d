package workload

// A claim goes only if a person's request names or counts it, its member has
// left, and a member that held the data before still does; or if its Cluster is
// deleted under a policy that says so. Every deletion of a claim is decided here,
// except that of a member which is rebuilt in place: see ops/rebuild_in_place.go.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// fate is what becomes of a claim that the spec no longer yields.
type fate int

const (
	// retained stays in silence, since a policy asks for that.
	retained fate = iota
	// kept stays, marked and with a wait, since it may be the last copy of some data.
	kept
	// deferred is a copy of what another member holds, and stays until that member is seen to serve.
	deferred
	deleted
)

// Why a claim is kept. The mark on the claim holds one of these, so that the wait outlives the log. wait.ClaimsKept words them.
const (
	keptComponentGone = "ComponentRemoved"
	keptNotDrained    = "ShardNotDrained"
	keptTemplateGone  = "ClaimTemplateRemoved"
	keptNotRequested  = "NotRequested"
	keptNoHandOver    = "NoHandOver"
	keptNoOlderMember = "NoOlderMember"
)

// fateOf is the guard. The reason goes with kept.
func (its *instanceSet) fateOf(claim *record.Object) (_ fate, reason string) {
	if its.p.l.Deleting() {
		return its.fateWithCluster(), ""
	}
	if reason := claim.Annotations[apis.AnnotationKept]; reason != "" {
		return kept, reason
	}
	if its.Component == nil {
		// A shard that is gone had its claims judged when it left.
		if its.p.l.Component(claim.Labels[apis.LabelSharding]) != nil {
			return retained, ""
		}
		return kept, keptComponentGone
	}
	if retain, _ := its.Component.Retention(); retain {
		return retained, ""
	}
	if its.memory.Shard == record.StandingLeft {
		if !its.memory.Drained {
			return kept, keptNotDrained
		}
		return deleted, ""
	}
	return its.fateWithMember(claim)
}

func (its *instanceSet) fateWithCluster() fate {
	retain := its.memory.KeepClaims
	if its.Component != nil {
		_, retain = its.Component.Retention()
	}
	policy := its.p.l.Cluster.Spec.TerminationPolicy
	policyDeletes := policy == appsv1.Delete || policy == appsv1.WipeOut
	if policyDeletes && !retain && its.p.Cascades() {
		return deleted
	}
	return retained
}

func (its *instanceSet) fateWithMember(claim *record.Object) (_ fate, reason string) {
	member := layout.PodOfClaim(claim)
	removal, holders := its.memory.Removals[member], its.holders()
	switch {
	case its.memory.Members[member] != record.StandingLeft:
		return retained, ""
	case !removal.Requested:
		return kept, keptNotRequested
	case !slices.Contains(its.volumesOf(member), claim.Labels[apis.LabelClaimTemplate]):
		return kept, keptTemplateGone
	case its.mayHaveLed(member):
		return kept, keptNoHandOver
	case len(holders) == 0:
		return kept, keptNoOlderMember
	case !removal.Unjoined && !slices.ContainsFunc(holders, its.serving):
		return deferred, ""
	}
	return deleted, ""
}

// mayHaveLed reports whether a member may hold writes that no other has. Until a leader has been seen, any may.
func (its *instanceSet) mayHaveLed(member string) bool {
	if len(its.memory.Led) == 0 {
		return len(its.Roles) > 1 && !its.memory.Removals[member].Unjoined
	}
	return slices.Contains(its.memory.Led, member)
}

// holders returns the members that stay, and had joined before any removal that is under way was asked for.
func (its *instanceSet) holders() (names []string) {
	for _, instance := range its.Instances {
		if name := instance.Name; its.isMember(name) && !slices.Contains(its.memory.Newcomers, name) {
			names = append(names, name)
		}
	}
	return names
}

// releaseClaims gives each claim its fate, and reports whether that is done.
func (its *instanceSet) releaseClaims(claims []*record.Object, why string) (done bool) {
	var going []*record.Object
	done = true
	for _, claim := range claims {
		switch fate, reason := its.fateOf(claim); {
		case fate == deleted:
			going = append(going, claim)
		case claim.Terminating():
		case fate == kept && claim.Annotations[apis.AnnotationKept] == "":
			why := "keep the claim, which may hold the last copy of some data: " + reason
			its.try(draft.Annotate(claim, draft.Fields{apis.AnnotationKept: reason}, why))
			done = false
		case fate == deferred:
			its.wait(wait.LastGoodCopy.On(claim, time.Time{}, nil))
			done = false
		}
	}
	return !its.deleteAll(going, why) && done
}

// deletesAny reports whether releaseClaims would delete one of the claims.
func (its *instanceSet) deletesAny(claims []*record.Object) bool {
	return slices.ContainsFunc(claims, func(claim *record.Object) bool {
		fate, _ := its.fateOf(claim)
		return fate == deleted
	})
}

// unmarkClaims takes the mark off the kept claims whose member is back and serves. One that cannot rejoin stays protected.
func (its *instanceSet) unmarkClaims() {
	if its.Surplus || its.shardUnjoined() {
		return
	}
	for _, claim := range its.Claims {
		if claim.Annotations[apis.AnnotationKept] != "" && its.yields(claim) && its.serving(layout.PodOfClaim(claim)) {
			its.try(draft.Annotate(claim, draft.Fields{apis.AnnotationKept: nil}, "its member serves again"))
		}
	}
}

// yields reports whether the spec has the claim's pod, and gives it that claim.
func (its *instanceSet) yields(claim *record.Object) bool {
	pod := layout.PodOfClaim(claim)
	if its.Component == nil || its.Surplus || !its.Wants(pod) {
		return false
	}
	return slices.Contains(its.volumesOf(pod), claim.Labels[apis.LabelClaimTemplate])
}

// volumesOf names the claim templates of a pod.
func (its *instanceSet) volumesOf(pod string) []string {
	return its.Component.Volumes(its.TemplateOf(pod))
}

// namesAtMost bounds the claims that one wait names. The rest follow as those go.
const namesAtMost = 12

// keptWaits are the Cluster's own, and hold up no op.
func (p *Planner) keptWaits() (waits []record.Wait) {
	if p.l.Deleting() {
		return nil
	}
	for _, its := range slices.Concat(p.l.InstanceSets(), p.l.Orphans) {
		waits = append(waits, p.instanceSets[its.Name].keptWaits()...)
	}
	return waits
}

// keptWaits says, once for each reason, which claims are kept and how to delete them on purpose.
func (its *instanceSet) keptWaits() (waits []record.Wait) {
	var reasons []string
	byReason := map[string][]*record.Object{}
	for _, claim := range its.Claims {
		reason := claim.Annotations[apis.AnnotationKept]
		if reason == "" || claim.Terminating() || its.yields(claim) {
			continue
		}
		if byReason[reason] == nil {
			reasons = append(reasons, reason)
		}
		byReason[reason] = append(byReason[reason], claim)
	}
	for _, reason := range reasons {
		claims := byReason[reason]
		var names []string
		for _, claim := range claims[:min(len(claims), namesAtMost)] {
			names = append(names, claim.Name)
		}
		facts := wait.Facts{"component": its.Name, "mark": reason, "claims": strings.Join(names, " ")}
		waits = append(waits, wait.ClaimsKept.On(claims[0], time.Time{}, facts))
	}
	return waits
}

// KeptClaims names the claims of a pod, or with an empty name of the component, that outlast its removal against the policy.
func (p *Planner) KeptClaims(component, pod string) (names []string) {
	its := p.instanceSets[component]
	if its == nil {
		return nil
	}
	for _, claim := range its.Claims {
		if asked := pod == "" || layout.PodOfClaim(claim) == pod; asked && claim.Annotations[apis.AnnotationKept] != "" {
			names = append(names, claim.Name)
		}
	}
	return names
}

// checkVolumes refuses to make pods with an empty folder where their data was.
func (its *instanceSet) checkVolumes() error {
	for _, claim := range its.Claims {
		volume, pod := claim.Labels[apis.LabelClaimTemplate], layout.PodOfClaim(claim)
		mounts := func(container corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
		}
		inUse := slices.ContainsFunc(its.Component.Def.Spec.Runtime.Containers, mounts) && its.Wants(pod) && !claim.Terminating()
		if inUse && !slices.Contains(its.volumesOf(pod), volume) {
			return fmt.Errorf("it has no claim template %s any more, so %s would start without the data on %s; "+
				"put the template back, or delete its claims on purpose", volume, pod, claim.Name)
		}
	}
	return nil
}
