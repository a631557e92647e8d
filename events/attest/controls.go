package attest

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// controlActs returns the acts of setting and of clearing each control.
func controlActs() (all []act) {
	for _, kind := range []record.Kind{record.KindOpsRequest, record.KindCluster, record.KindOpsRollout} {
		for _, c := range record.Controls(kind) {
			value := func(u *unstructured.Unstructured) any { return c.Value(u.GetAnnotations()) }
			set := act{stamp: c.Set.Stamp(), kind: kind, subject: value, trigger: value}
			if c.Clear != c.Set {
				set.subject = func(u *unstructured.Unstructured) any {
					if value(u) == "" {
						return nil
					}
					// The spec is in the seal and not in the trigger: whoever edits it voids an approval, and gives none.
					if c.Set == record.CommandApprove {
						return approved(u, value(u))
					}
					return true
				}
				all = append(all, act{stamp: c.Clear.Stamp(), kind: kind, trigger: value, subject: func(u *unstructured.Unstructured) any {
					if value(u) != "" {
						return nil
					}
					return true
				}})
			}
			all = append(all, set)
		}
	}
	return all
}

// approved is what an approval is for: the request and, if it is scheduled, its time.
func approved(u *unstructured.Unstructured, approval any) []any {
	subject := []any{approval, request(u)}
	if at := u.GetAnnotations()[apis.AnnotationNotBefore]; at != "" {
		subject = append(subject, at)
	}
	return subject
}

// checkApproval refuses a new approval that could not count. The planner judges it again, since the webhook can be down.
func (s *Stamper) checkApproval(old, u *unstructured.Unstructured, user string) error {
	given := u.GetAnnotations()[apis.AnnotationApprove]
	// One that comes along with a copy of a manifest names another UID, and is harmless.
	if old == nil || given == "" || given == old.GetAnnotations()[apis.AnnotationApprove] {
		return nil
	}
	switch requester := s.Verified(record.KindOpsRequest, old)[record.StampSubmitted]; {
	case !record.Approves(u.GetAnnotations(), string(old.GetUID())):
		return fmt.Errorf("%s must be the op's UID, %s", apis.AnnotationApprove, old.GetUID())
	case requester == "":
		return fmt.Errorf("op %s cannot be approved: it was submitted without the webhook or edited since, "+
			"so its requester is not verified; submit it again", old.GetName())
	case record.SameUser(requester, user):
		return fmt.Errorf("%s submitted op %s, so another user has to approve it", requester, old.GetName())
	}
	return nil
}
