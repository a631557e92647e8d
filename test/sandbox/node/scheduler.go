package node

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

const (
	hostIP = "127.0.0.1"
	zones  = "abc"
)

// A demand is what pods ask of a machine.
type demand struct{ milliCPU, memory, pods int64 }

func demandOf(pod *corev1.Pod) demand {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	return demand{requests.Cpu().MilliValue(), requests.Memory().Value(), 1}
}

func (d demand) plus(o demand) demand {
	return demand{d.milliCPU + o.milliCPU, d.memory + o.memory, d.pods + o.pods}
}

func (d demand) minus(o demand) demand { return d.plus(demand{-o.milliCPU, -o.memory, -o.pods}) }

// shortage names the resource that machine has too little of, if any.
func (d demand) shortage(machine *corev1.Node) string {
	switch {
	case d.milliCPU > machine.Status.Allocatable.Cpu().MilliValue():
		return "Insufficient cpu"
	case d.memory > machine.Status.Allocatable.Memory().Value():
		return "Insufficient memory"
	}
	return ""
}

func (n *Node) createMachines(ctx context.Context) error {
	capacity := corev1.ResourceList{}
	for name, text := range map[corev1.ResourceName]string{"cpu": n.opts.CPU, "memory": n.opts.Memory, "pods": "10k"} {
		quantity, err := resource.ParseQuantity(text)
		if err != nil {
			return fmt.Errorf("%s %q: %w", name, text, err)
		}
		capacity[name] = quantity
	}
	for i := range n.opts.Machines {
		name := fmt.Sprintf("simulated-%d", i)
		_, err := n.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
				corev1.LabelHostname:       name,
				corev1.LabelOSStable:       "linux",
				corev1.LabelTopologyRegion: "sandbox",
				corev1.LabelTopologyZone:   fmt.Sprintf("sandbox-%c", zones[i%len(zones)]),
			}},
			Status: corev1.NodeStatus{
				Capacity:    capacity,
				Allocatable: capacity,
				Addresses:   []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: hostIP}},
				Conditions: []corev1.NodeCondition{{
					Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
					LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
				}},
			},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) machineChanged(*corev1.Node, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for t := range n.unscheduled {
		n.queue.Add(t)
	}
}

// schedule binds a pod to the emptiest machine that fits, or says why it cannot.
func (n *Node) schedule(ctx context.Context, m *member, pod *corev1.Pod) error {
	bound, obstacle, err := n.claimsBound(ctx, pod)
	if err != nil || (!bound && obstacle == "") {
		return err // the provisioner is about to bind it, which brings the pod back here
	}
	machines, err := n.machines.List(labels.Everything())
	if err != nil {
		return err
	}

	n.mu.Lock()
	if obstacle == "" && m.machine == "" && !m.deleted {
		obstacle = n.place(m, machines)
	}
	machine := m.machine
	if machine == "" && !m.deleted {
		n.unscheduled[m.task()] = true
	} else {
		delete(n.unscheduled, m.task())
	}
	n.mu.Unlock()

	if machine != "" {
		return n.client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: machine},
		}, metav1.CreateOptions{})
	}
	message := fmt.Sprintf("0/%d nodes are available: %s.", len(machines), obstacle)
	next := pod.DeepCopy()
	if obstacle == "" || !setCondition(next, corev1.PodScheduled, false, corev1.PodReasonUnschedulable, message) {
		return nil
	}
	if _, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{}); err != nil {
		return err
	}
	return n.warn(ctx, "Pod", pod, "default-scheduler", "FailedScheduling", message)
}

// claimsBound reports whether the pod's claims are bound and, if they will not
// be without help, why.
func (n *Node) claimsBound(ctx context.Context, pod *corev1.Pod) (bound bool, obstacle string, err error) {
	bound = true
	for _, name := range claimsOf(pod) {
		claim, err := n.claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil || claim.DeletionTimestamp != nil { // the cache may be behind
			claim, err = n.client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		}
		switch {
		case apierrors.IsNotFound(err):
			return false, fmt.Sprintf("persistentvolumeclaim %q not found", name), nil
		case err != nil:
			return false, "", err
		case claim.DeletionTimestamp != nil:
			return false, fmt.Sprintf("persistentvolumeclaim %q is being deleted", name), nil
		case claim.Status.Phase == corev1.ClaimBound:
		case n.provisioningObstacle(claim) != "":
			return false, "pod has unbound immediate PersistentVolumeClaims", nil
		default:
			bound = false
		}
	}
	return bound, "", nil
}

// place reserves a machine for m, or says why none will do. It knows requests,
// cordons, taints, node selectors and node affinity, but not pod affinity. The caller holds mu.
func (n *Node) place(m *member, machines []*corev1.Node) (obstacle string) {
	want, affinity := demandOf(m.pod), nodeaffinity.GetRequiredNodeAffinity(m.pod)
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	refusals := map[string]int{}
	best := ""
	slices.SortFunc(machines, func(a, b *corev1.Node) int { return byOrdinal(a.Name, b.Name) })
	for _, machine := range machines {
		shortage := n.reserved[machine.Name].plus(want).shortage(machine)
		selected, _ := affinity.Match(machine) // The API server has checked the terms.
		_, tainted := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), machine.Spec.Taints, m.pod.Spec.Tolerations, repels, false)
		switch {
		case machine.Spec.Unschedulable:
			refusals["node(s) were unschedulable"]++
		case tainted:
			refusals["node(s) had untolerated taint(s)"]++
		case !selected:
			refusals["node(s) didn't match Pod's node affinity/selector"]++
		case n.suffers(Unschedulable, m.pod):
			refusals["Insufficient cpu"]++
		case shortage != "":
			refusals[shortage]++
		case best == "" || n.reserved[machine.Name].pods < n.reserved[best].pods:
			best = machine.Name
		}
	}
	if best != "" {
		n.reserve(m, best, want)
		return ""
	}
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(refusals)) {
		reasons = append(reasons, fmt.Sprintf("%d %s", refusals[reason], reason))
	}
	return strings.Join(reasons, ", ")
}

// reserve replaces what m holds on a machine. The caller holds mu.
func (n *Node) reserve(m *member, machine string, want demand) {
	if m.machine != "" && (m.machine != machine || m.demand != want) {
		for t := range n.unscheduled {
			n.queue.Add(t)
		}
	}
	n.reserved[m.machine] = n.reserved[m.machine].minus(m.demand)
	m.machine, m.demand = machine, want
	n.reserved[machine] = n.reserved[machine].plus(want)
}
