package process

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// refreshPeriod is how often mounted objects are read again. A kubelet takes up to a minute.
const refreshPeriod = 2 * time.Second

type pod struct {
	node               *Node
	object             atomic.Pointer[corev1.Pod]
	ip, localhost, dir string
	inits, containers  []*runner
	// join is the start of a command line that runs the rest in the pod's network.
	join []string
	// terminating is closed once the pod's deletion has been asked for.
	terminating chan struct{}
	terminate   func()

	// mu guards the containers' statuses, and is held while they are published.
	mu sync.Mutex
}

func newPod(n *Node, object *corev1.Pod, ip, localhost string) *pod {
	p := &pod{node: n, ip: ip, localhost: localhost, terminating: make(chan struct{})}
	p.dir = filepath.Join(n.dir, "pods", time.Now().Format("150405.000-")+object.Name)
	p.terminate = sync.OnceFunc(func() { close(p.terminating) })
	for _, spec := range object.Spec.InitContainers {
		p.inits = append(p.inits, newRunner(p, spec, true))
	}
	for _, spec := range object.Spec.Containers {
		p.containers = append(p.containers, newRunner(p, spec, false))
	}
	return p
}

func (p *pod) fullName() string {
	o := p.object.Load()
	return fmt.Sprintf("%s.%s.%s.svc.cluster.local", o.Spec.Hostname, o.Spec.Subdomain, o.Namespace)
}

func (p *pod) hostIP() string {
	if p.node.network != nil {
		return NodeAddress
	}
	return "127.0.0.1"
}

// run keeps the containers up until the pod is deleted, and then confirms the deletion.
func (p *pod) run(ctx context.Context) {
	if p.node.network != nil {
		unplug, err := p.plugIn()
		if err != nil {
			slog.Error("the process node cannot give a pod its network", "pod", p.object.Load().Name, "error", err)
			return
		}
		defer unplug()
	}
	p.publish(ctx, func() {})
	var running sync.WaitGroup
	running.Go(func() {
		for p.pause(ctx, refreshPeriod) {
			_ = p.fillVolumes(ctx) // The old files stay, as under a kubelet.
		}
	})
	for _, c := range p.inits {
		c.keep(ctx)
	}
	for _, c := range p.containers {
		running.Go(func() { c.keep(ctx) })
	}
	running.Wait()
	p.node.held.RLock()
	defer p.node.held.RUnlock()
	o := p.object.Load()
	p.complain(ctx, p.node.box.Clientset.CoreV1().Pods(o.Namespace).Delete(ctx, o.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &o.UID},
	}))
}

// pause waits, and reports whether the pod should still run.
func (p *pod) pause(ctx context.Context, span time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-p.terminating:
	case <-time.After(span):
	}
	select {
	case <-p.terminating:
		return false
	default:
		return ctx.Err() == nil
	}
}

func (p *pod) complain(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		slog.Warn("the process node cannot write a pod", "pod", p.object.Load().Name, "error", err)
	}
}

// publish changes containers' statuses, and writes the pod's.
func (p *pod) publish(ctx context.Context, change func()) {
	p.node.held.RLock()
	defer p.node.held.RUnlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	o := p.object.Load()
	pods := p.node.box.Clientset.CoreV1().Pods(o.Namespace)
	p.complain(ctx, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := pods.Get(ctx, o.Name, metav1.GetOptions{})
		if err == nil && live.UID == o.UID {
			p.describe(&live.Status)
			_, err = pods.UpdateStatus(ctx, live, metav1.UpdateOptions{})
		}
		return err
	}))
}

func (p *pod) describe(status *corev1.PodStatus) {
	status.PodIP, status.PodIPs = p.ip, []corev1.PodIP{{IP: p.ip}}
	status.HostIP, status.HostIPs = p.hostIP(), []corev1.HostIP{{IP: p.hostIP()}}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range p.inits {
		status.InitContainerStatuses = append(status.InitContainerStatuses, c.status)
	}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	status.Phase = corev1.PodRunning
	for _, c := range p.containers {
		status.ContainerStatuses = append(status.ContainerStatuses, c.status)
		if !c.status.Ready {
			ready.Status = corev1.ConditionFalse
		}
		if c.status.ContainerID == "" {
			status.Phase = corev1.PodPending
		}
	}
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == ready.Type }); i < 0 {
		status.Conditions = append(status.Conditions, ready)
	} else if status.Conditions[i].Status != ready.Status {
		status.Conditions[i] = ready
	}
}
