package node

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (n *Node) syncPod(ctx context.Context, t task) error {
	cached, err := n.pods.Pods(t.namespace).Get(t.name)
	if err != nil {
		return err
	}
	n.mu.Lock()
	m := n.members[cached.UID]
	if m == nil { // podChanged is yet to see it, and will queue it
		n.mu.Unlock()
		return nil
	}
	pod, def := m.pod, m.definition
	n.mu.Unlock()

	switch {
	case pod.Spec.NodeName != "" && n.opts.Elsewhere != nil && n.opts.Elsewhere(pod):
		return nil
	case pod.DeletionTimestamp != nil:
		return n.finishDeletion(ctx, pod)
	case pod.Spec.NodeName == "":
		return n.schedule(ctx, m, pod)
	case beingEvicted(pod):
		return n.report(ctx, terminated(pod), warning{})
	case ended(pod):
		return nil
	case def == nil:
		if def, err = n.definitionOf(ctx, pod); err != nil {
			return err
		}
	}
	next, trouble, err := n.runPod(m, pod, def)
	if err != nil {
		return err
	}
	if equality.Semantic.DeepEqual(pod.Status, next.Status) {
		return n.reportRole(ctx, m, pod)
	}
	return n.report(ctx, next, trouble)
}

// report writes a pod's status, and the warning if there is one.
func (n *Node) report(ctx context.Context, pod *corev1.Pod, trouble warning) error {
	if _, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
		return err
	}
	if trouble.reason != "" {
		return n.warn(ctx, "Pod", pod, "kubelet", trouble.reason, trouble.message)
	}
	return nil
}

func (n *Node) finishDeletion(ctx context.Context, pod *corev1.Pod) error {
	finished := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0 // only finalizers remain
	switch {
	case finished || n.lockAndCheck(StuckTerminating, pod):
		return nil
	case ended(pod):
	case conditionTrue(pod, corev1.PodReady) && pod.Spec.Containers[0].ReadinessProbe != nil:
		return n.report(ctx, shuttingDown(pod), probeFailed)
	default:
		return n.report(ctx, terminated(pod), warning{})
	}
	return n.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      &metav1.Preconditions{UID: &pod.UID},
	})
}

// runPod returns the pod with the status that it should have next.
func (n *Node) runPod(m *member, pod *corev1.Pod, def *definition) (*corev1.Pod, warning, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if m.deleted {
		return pod, warning{}, nil
	}
	m.definition = def
	if m.ip == "" {
		if err := n.connect(m); err != nil {
			return nil, warning{}, err
		}
		m.startAt = time.Now().Add(n.opts.StartDelay)
	}
	m.noRole = n.suffers(NoRole, pod)
	n.elect(m.db)

	state := podState{
		ip:         m.ip,
		starting:   time.Now().Before(m.startAt),
		imagePull:  n.suffers(ImagePull, pod),
		crashLoop:  n.suffers(CrashLoop, pod),
		neverReady: n.suffers(NeverReady, pod),
		resize:     n.admitResize(m, pod),

		outOfMemory:   n.suffers(OutOfMemory, pod) && lacksMemory(pod.Spec.Containers[0]),
		nodeLost:      n.suffers(NodeLost, pod),
		missingSecret: n.suffers(MissingSecret, pod),
		evicted:       n.suffers(Evicted, pod),
	}
	if state.outOfMemory {
		n.queue.AddAfter(m.task(), timeToKill/4)
	}
	if state.starting {
		n.queue.AddAfter(m.task(), time.Until(m.startAt))
	}
	state.starting = state.starting || !n.loadData(m)
	next, trouble := state.step(pod)
	return next, trouble, nil
}

// admitResize reserves what the pod's spec asks for, or says why it cannot. The
// caller holds mu.
func (n *Node) admitResize(m *member, pod *corev1.Pod) (refusal warning) {
	want := demandOf(pod)
	if machine, err := n.machines.Get(pod.Spec.NodeName); err == nil && resizing(pod) {
		if shortage := want.shortage(machine); shortage != "" {
			return warning{corev1.PodReasonInfeasible, "Node didn't have enough capacity: " + shortage}
		}
		if n.suffers(ResizeDeferred, pod) || n.reserved[m.machine].minus(m.demand).plus(want).shortage(machine) != "" {
			n.queue.AddAfter(m.task(), time.Second)
			return warning{corev1.PodReasonDeferred, "Node didn't have enough free resources"}
		}
	}
	n.reserve(m, pod.Spec.NodeName, want)
	return warning{}
}

func resizing(pod *corev1.Pod) bool {
	for _, c := range pod.Spec.Containers {
		if s := containerStatus(pod, c.Name); s.Resources != nil && !equality.Semantic.DeepEqual(s.Resources, applied(c.Resources)) {
			return true
		}
	}
	return false
}
