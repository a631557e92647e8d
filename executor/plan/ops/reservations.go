package ops

import (
	"fmt"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// checkNotReserved refuses to have a member's claims made while Kubernetes would bind one to a volume that another op has restored.
func (o *op) checkNotReserved(its *layout.InstanceSet, member string) error {
	for _, template := range its.Component.ClaimTemplates(its.TemplateOf(member)) {
		claim := apis.ClaimNameOf(template, its.Workload, member)
		reservation := record.ReservationFor(o.l.Object.UID, claim)
		leftOver := func(v *record.Object) bool {
			return v.Volume != nil && v.Volume.Awaits == reservation && v.Volume.ReservedBy != o.state.UID && !v.Terminating()
		}
		if volume := find(o.d.View.All(record.KindVolume), leftOver); volume != nil {
			return fmt.Errorf("%s would start on the volume %s, which another rebuild has restored and reserved for the claim %s; "+
				"delete that volume", member, volume.Name, claim)
		}
	}
	return nil
}
