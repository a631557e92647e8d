package workload

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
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
func (c *component) createPods() {
	starting, created := 0, 0
	for _, pod := range c.Pods {
		if !c.Available(c.d, pod) {
			starting++
		}
	}
	for i, instance := range c.Instances {
		name := instance.Name
		if pod := c.Pod(name); pod != nil {
			if !pod.Terminating() {
				c.ensureClaims(name)
			}
			continue
		}
		why := "replace a pod that is gone"
		if c.memory.Booting || c.memory.Members[name] == record.StandingNew {
			why = "the spec yields this pod"
			if c.memory.Booting && c.behind(provisionOrder) {
				return
			}
			if c.parallel() && starting >= c.concurrency() || !c.parallel() && i > 0 && !c.serving(c.Instances[i-1].Name) {
				continue
			}
			if !c.mayProceed() {
				continue
			}
		}
		if created < stepsAtOnce && c.ensureClaims(name) && c.ensureKey(name) {
			c.try(c.createPod(name, why))
			starting, created = starting+1, created+1
		}
	}
}

func (c *component) serving(name string) bool {
	return c.Available(c.d, c.Pod(name)) && !c.joining(name)
}

func (c *component) parallel() bool {
	return c.Group.Def.Spec.PodManagementPolicy == appsv1.PodsParallel
}

func (c *component) concurrency() int {
	return c.share(c.Group.Spec.ParallelPodManagementConcurrency, max(len(c.Instances), len(c.Pods)))
}

// share turns a count or a percentage of the component's pods into a count of at least 1.
func (c *component) share(value *intstr.IntOrString, unset int) int {
	n, err := intstr.GetScaledValueFromIntOrPercent(value, len(c.Instances), false)
	if err != nil {
		n = unset
	}
	return max(n, 1)
}

// behind reports whether an order of the topology puts an unfinished group first, and waits for it.
func (c *component) behind(order func(*appsv1.TopologyOrders) []string) bool {
	for _, g := range c.p.l.Before(c.Group, order) {
		if g.Phase != appsv1.ComponentRunning && g.Phase != appsv1.ComponentStopped {
			c.queuedBehind(apis.WorkloadName(c.p.l.Cluster.Name, g.Name), "the topology puts it before "+c.Name)
			return true
		}
	}
	return false
}

func (c *component) queuedBehind(workload, detail string) {
	c.wait(record.Wait{Reason: record.ReasonQueued, Object: "Component/" + workload, Detail: detail,
		Evidence: []uint64{c.p.l.Object.Seq}, Next: "continues once that component is done"})
}

// ensureClaims makes a pod's claims, and reports whether the pod can use them.
func (c *component) ensureClaims(pod string) bool {
	usable := true
	for _, template := range c.blueprintOf(pod).claims {
		switch claim := c.d.View.Get(record.KindClaim, apis.ClaimName(template.Name, pod)); {
		case claim == nil:
			before := len(c.waits)
			c.try(c.createClaim(pod, template))
			usable = usable && len(c.waits) == before
		case claim.Terminating() && c.Pod(pod) == nil:
			c.wait(diagnose.Terminating(claim))
			usable = false
		}
	}
	return usable
}

// growClaims raises each claim to its template's size. It never lowers one.
func (c *component) growClaims() {
	for _, claim := range c.Claims {
		pod := layout.PodOfClaim(claim)
		if !c.Wants(pod) || claim.Terminating() || claim.Claim.Phase != corev1.ClaimBound {
			continue
		}
		templates := c.blueprintOf(pod).claims
		i := slices.IndexFunc(templates, func(t appsv1.VolumeClaimTemplate) bool { return apis.ClaimName(t.Name, pod) == claim.Name })
		if i < 0 {
			continue
		}
		if size := templates[i].Spec.Resources.Requests.Storage(); size.Cmp(claim.Claim.Request) > 0 {
			fields := draft.Fields{"spec": draft.Fields{"resources": draft.Fields{"requests": draft.Fields{"storage": size}}}}
			step := draft.Patch(record.VerbPatch, claim, fields, fmt.Sprintf("grow the claim to %s", size))
			step.Op = c.demand.Op
			c.volumeWaits = append(c.volumeWaits, c.d.Try(step)...)
		}
		c.volumeWaits = append(c.volumeWaits, diagnose.Claim(c.d.View, claim)...)
	}
}

// labelPods brings labels and annotations up to date in place. Those that others added stay.
func (c *component) labelPods() {
	for _, pod := range c.Pods {
		if pod.Terminating() || !c.Wants(pod.Name) {
			continue
		}
		b := c.blueprintOf(pod.Name)
		labels, annotations := map[string]string{}, draft.Fields{}
		// A pod that is about to be replaced keeps what says that it is the old one.
		if pod.Annotations[annotationApplied] != b.applied && c.difference(pod) != otherRevision {
			labels, annotations[annotationApplied] = b.labels, b.applied
			for key, value := range b.annotations {
				annotations[key] = value
			}
		}
		if pod.Annotations[annotationJoining] != "" && !c.joining(pod.Name) {
			annotations[annotationJoining] = nil
		}
		if pod.Annotations[annotationFounder] != "" && !c.founding {
			annotations[annotationFounder] = nil
		}
		if len(annotations) > 0 {
			c.try(draft.Patch(record.VerbPatch, pod, draft.Fields{"metadata": draft.Fields{"labels": labels, "annotations": annotations}}, "update labels and annotations"))
		}
	}
}
