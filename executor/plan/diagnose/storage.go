package diagnose

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Claim returns why a claim does not have the storage that it requests, or nothing if it has.
func Claim(v *view.View, claim *record.Object) []record.Wait {
	c := claim.Claim
	capacity, request := c.Capacity, c.Request // Cmp and String write to their receiver, and the claim is shared.
	var w record.Wait
	switch {
	case claim.Terminating():
		return []record.Wait{Terminating(claim)}
	case c.Phase != corev1.ClaimBound:
		w = About(claim, record.ReasonVolumePending, claim.Created, "the claim is not bound", "continues once a volume is provisioned; see "+describe(claim))
	case capacity.Cmp(request) < 0:
		w = About(claim, record.ReasonResizePending, time.Time{}, fmt.Sprintf("the volume has %s of %s", &capacity, &request),
			"continues once the volume has grown; see "+describe(claim))
		if c.Resize != nil {
			w.Since, w.Detail = c.Resize.Since, w.Detail+": "+words(c.Resize)
		}
	default:
		return nil
	}
	withWarning(v, claim, w.Since, &w)
	return []record.Wait{w}
}
