package diagnose

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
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
	return withWarning(wait.NoAddress.On(service, service.Created, nil), lastWarning(v, service, time.Time{}))
}
