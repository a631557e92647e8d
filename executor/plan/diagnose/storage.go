package diagnose

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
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
		w = wait.ClaimUnbound.On(claim, claim.Created, nil)
	case capacity.Cmp(request) < 0:
		notice := cmp.Or(c.Resize, &record.Notice{})
		w = wait.ClaimResize.On(claim, notice.Since, wait.Facts{"capacity": capacity.String(), "request": request.String(), "notice": quote(notice)})
	default:
		return nil
	}
	return withWarning(w, lastWarning(v, claim, w.Since))
}
