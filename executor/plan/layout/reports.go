package layout

import (
	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Authentic reports whether a report of a role is the pod's own, as far as that can be
// told: a sidecar that was made without a key signs nothing. A pod without one has no reports.
func Authentic(v *view.View, pod *record.Object, report *record.Event) bool {
	if !pod.Pod.AgentKeyed {
		return pod.Pod.AgentPort != 0 && report.Signer == ""
	}
	secret := v.Get(record.KindSecret, apis.AgentKeyName(pod.Name))
	return secret != nil && report.Signer != "" && report.Signer == secret.PublicKey
}
