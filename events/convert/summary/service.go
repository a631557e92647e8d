package summary

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// Service summarizes a Service.
func Service(_ *redact.Redactor, svc *corev1.Service, o *record.Object) error {
	o.Service, o.Ownerless = &record.Service{Type: svc.Spec.Type}, len(svc.OwnerReferences) == 0
	for _, ingress := range svc.Status.LoadBalancer.Ingress {
		for _, address := range []string{ingress.IP, ingress.Hostname} {
			if address != "" {
				o.Service.Addresses = append(o.Service.Addresses, address)
			}
		}
	}
	return nil
}
