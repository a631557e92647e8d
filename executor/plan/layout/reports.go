package layout

import (
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Report returns the latest signed report of a pod's sidecar on an action other than the role probe, or nil.
func Report(v *view.View, pod *record.Object, action string) *record.Object {
	for _, e := range v.NormalEvents(pod) {
		if e.Event.Reason == action && pod.Pod.AgentKeyed && Authentic(v, pod, e.Event) {
			return e
		}
	}
	return nil
}
