package diagnose

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Service returns why a Service cannot be reached yet, or nothing if it can.
func Service(v *view.View, service *record.Object) []record.Wait {
	if service.Terminating() {
		return []record.Wait{Terminating(service)}
	}
	if service.Service.Type != corev1.ServiceTypeLoadBalancer || len(service.Service.Addresses) > 0 {
		return nil
	}
	w := About(service, record.ReasonAddressPending, service.Created, "the load balancer has no address", "continues once the provider gives it one; see "+describe(service))
	withWarning(v, service, time.Time{}, &w)
	return []record.Wait{w}
}
