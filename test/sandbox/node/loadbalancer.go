package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (n *Node) serviceChanged(service *corev1.Service, gone bool) {
	switch {
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
	case !gone:
		n.queue.Add(task{serviceTask, service.Namespace, service.Name})
	case len(service.Status.LoadBalancer.Ingress) > 0:
		n.mu.Lock()
		defer n.mu.Unlock()
		n.addresses.release(service.Status.LoadBalancer.Ingress[0].IP)
	}
}

// syncService gives a LoadBalancer an address. Nothing listens there.
func (n *Node) syncService(ctx context.Context, t task) error {
	service, err := n.services.Services(t.namespace).Get(t.name)
	if err != nil || service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return err
	}
	if n.lockAndCheck(NoAddress, service) {
		return n.warn(ctx, "Service", service, "service-controller", "SyncLoadBalancerFailed",
			"Error syncing load balancer: the provider has no address left")
	}
	n.mu.Lock()
	ip, err := n.addresses.take()
	n.mu.Unlock()
	if err != nil {
		return err
	}
	service = service.DeepCopy()
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ip}}
	if _, err = n.client.CoreV1().Services(t.namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{}); err != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.addresses.release(ip)
	}
	return err
}
