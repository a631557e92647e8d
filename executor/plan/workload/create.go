package workload

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// stepsAtOnce bounds the pods that one decision makes or deletes, and so the size of its record.
const stepsAtOnce = 32

func provisionOrder(o *appsv1.TopologyOrders) []string { return o.Provision }
func updateOrder(o *appsv1.TopologyOrders) []string    { return o.Update }
func terminateOrder(o *appsv1.TopologyOrders) []string { return o.Terminate }

// createPods makes the pods that are missing. New members and those of a
// booting component come in order. A lost member is a repair and waits for nothing.
func (its *instanceSet) createPods() {
	its.retryEnv()
	starting, created := 0, 0
	for _, pod := range its.Pods {
		if !its.Available(its.d, pod) && !its.awaitsLaterPods(pod.Name) {
			starting++
		}
	}
	for i, instance := range its.Instances {
		name := instance.Name
		if pod := its.Pod(name); pod != nil {
			if !pod.Terminating() && its.readmit(name) {
				its.ensureClaims(name)
			}
			continue
		}
		why := "replace a pod that is gone"
		if its.memory.Booting || its.memory.Members[name] == record.StandingNew {
			why = "the spec yields this pod"
			if its.memory.Booting && its.behind(provisionOrder) {
				return
			}
			if !its.turnToStart(i, starting) || !its.mayProceed() {
				continue
			}
		}
		if created < stepsAtOnce && its.makePod(name, why) {
			starting, created = starting+1, created+1
		}
	}
}

// turnToStart reports whether the pod management policy lets the instance at an index start, while so many others are starting.
func (its *instanceSet) turnToStart(index, starting int) bool {
	if its.parallel() {
		return starting < its.concurrency()
	}
	// One that must leave first needs another to run. So does a newcomer, which only other newcomers wait for.
	established := !its.needsOthers(its.Instances[index].Name)
	passedOver := func(name string) bool { return its.mustLeave(name) || established && its.needsOthers(name) }
	for index > 0 && passedOver(its.Instances[index-1].Name) {
		index--
	}
	return index == 0 || its.serving(its.Instances[index-1].Name) || its.awaitsLaterPods(its.Instances[index-1].Name)
}

// needsOthers reports whether a member cannot serve until another has given it data, or let it join.
func (its *instanceSet) needsOthers(name string) bool {
	return its.needsData(name) || its.joining(name)
}

// readmit reports whether a member may get claims. One that a rebuild has emptied first leaves the database, and then joins as
// a new one: a database such as etcd takes no member back that has lost its data. Only another pod can run that action.
func (its *instanceSet) readmit(name string) bool {
	if !its.mustLeave(name) {
		return true
	}
	if old := its.ClaimsOf(name); len(old) == 0 {
		leave := record.Action{Name: layout.ActionMemberLeave, Subject: name}
		its.call(its.Component.Actions().MemberLeave, leave, "the member has lost its data, and must join anew")
	} else if its.Pod(name) == nil {
		its.wait(diagnose.Terminating(old[0]))
	}
	return false
}

// makePod makes a member's pod with what it mounts, and reports whether it could try.
func (its *instanceSet) makePod(name, why string) bool {
	if !its.varsAllow(name) || !its.readmit(name) || !its.ensureClaims(name) || !its.ensureKey(name) {
		return false
	}
	its.try(its.createPod(name, why))
	return true
}

func (its *instanceSet) allServing() bool {
	return !slices.ContainsFunc(its.Instances, func(i apis.Instance) bool { return !its.serving(i.Name) })
}

func (its *instanceSet) serving(name string) bool {
	return its.Stable(its.d, its.Pod(name)) && !its.joining(name)
}

func (its *instanceSet) parallel() bool {
	return its.Component.Def.Spec.PodManagementPolicy == appsv1.PodsParallel
}

func (its *instanceSet) concurrency() int {
	return its.share(its.Component.Spec.ParallelPodManagementConcurrency, max(len(its.Instances), len(its.Pods)))
}

// share turns a count or a percentage of the component's pods into a count of at least 1.
func (its *instanceSet) share(value *intstr.IntOrString, unset int) int {
	n, err := intstr.GetScaledValueFromIntOrPercent(value, len(its.Instances), false)
	if err != nil {
		n = unset
	}
	return max(n, 1)
}

// behind reports whether an order of the topology puts an unfinished component first, and waits for it.
func (its *instanceSet) behind(order func(*appsv1.TopologyOrders) []string) bool {
	for _, c := range its.p.l.Before(its.Component, order) {
		if c.Phase != appsv1.ComponentRunning && c.Phase != appsv1.ComponentStopped {
			its.waitOnComponent(wait.TopologyOrder, apis.WorkloadName(its.p.l.Cluster.Name, c.Name), wait.Facts{"component": its.Name})
			return true
		}
	}
	return false
}

// waitOnComponent has the Cluster as its evidence, since there is no Component object in standalone mode.
func (its *instanceSet) waitOnComponent(cause wait.Cause, workload string, facts wait.Facts) {
	its.wait(cause.OnName(its.d.Ref(record.KindComponent, workload), time.Time{}, facts, its.p.l.Object.Seq))
}

// ensureClaims makes a pod's claims, and reports whether the pod can use them.
func (its *instanceSet) ensureClaims(pod string) bool {
	usable := true
	for _, template := range its.podTemplateOf(pod).claims {
		switch claim := its.d.View.Get(record.KindClaim, its.ClaimName(template.Name, pod)); {
		case claim == nil:
			before := len(its.waits)
			its.try(its.createClaim(pod, template))
			usable = usable && len(its.waits) == before
		case claim.Terminating() && its.Pod(pod) == nil:
			its.wait(diagnose.Terminating(claim))
			usable = false
		}
	}
	return usable
}

// growClaims raises each claim to its template's size. It never lowers one.
func (its *instanceSet) growClaims() {
	for _, claim := range its.Claims {
		pod := layout.PodOfClaim(claim)
		if !its.Wants(pod) || claim.Terminating() || claim.Claim.Phase != corev1.ClaimBound {
			continue
		}
		templates := its.podTemplateOf(pod).claims
		i := slices.IndexFunc(templates, func(t appsv1.VolumeClaimTemplate) bool { return its.ClaimName(t.Name, pod) == claim.Name })
		if i < 0 {
			continue
		}
		if size := templates[i].Spec.Resources.Requests.Storage(); size.Cmp(claim.Claim.Request) > 0 {
			fields := draft.Fields{"spec": draft.Fields{"resources": draft.Fields{"requests": draft.Fields{"storage": size}}}}
			step := draft.Patch(record.VerbPatch, claim, fields, fmt.Sprintf("grow the claim to %s", size))
			step.Op = its.demand.Op
			its.volumeWaits = append(its.volumeWaits, its.d.Try(step)...)
		}
		its.volumeWaits = append(its.volumeWaits, diagnose.Claim(its.d.View, claim)...)
	}
}

// labelPods brings labels and annotations up to date in place. Those that others added stay.
func (its *instanceSet) labelPods() {
	for _, pod := range its.Pods {
		if pod.Terminating() || !its.Wants(pod.Name) {
			continue
		}
		pt := its.podTemplateOf(pod.Name)
		labels, annotations := map[string]string{}, draft.Fields{}
		// A pod that is about to be replaced keeps what says that it is the old one.
		if pod.Annotations[annotationApplied] != pt.applied && its.difference(pod) != otherRevision {
			labels, annotations[annotationApplied] = pt.labels, pt.applied
			for key, value := range pt.annotations {
				annotations[key] = value
			}
		}
		// A pod that was resized in place must not look outdated when the LimitRange changes.
		if its.hasDefaults(pod) && pod.Annotations[annotationResources] != resourcesHash(pt.resources) {
			annotations[annotationResources] = resourcesHash(pt.resources)
		}
		if pod.Annotations[annotationJoining] != "" && !its.joining(pod.Name) {
			annotations[annotationJoining] = nil
		}
		if pod.Annotations[annotationFounder] != "" && !its.founding {
			annotations[annotationFounder] = nil
		}
		if len(annotations) > 0 {
			metadata := draft.Fields{"labels": labels, "annotations": annotations}
			its.try(draft.Patch(record.VerbPatch, pod, draft.Fields{"metadata": metadata}, "update labels and annotations"))
		}
	}
}
