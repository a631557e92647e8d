package control

import (
	"errors"
	"fmt"
	"strings"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// Why an op has no approval.
var (
	ErrNotApproved      = errors.New("nobody has approved it")
	ErrUnknownRequester = errors.New("its requester is not verified, as it was submitted without the webhook or edited since, " +
		"so nobody can be shown to be another user")
)

// Approver returns who has approved an op, or why no approval counts. It goes
// only by seals, which fit one UID and one spec, and never by what an annotation says.
func Approver(op *record.Object) (string, error) {
	requester, approver := op.Stamps[record.StampSubmitted], op.Stamps[record.StampApproved]
	switch {
	case requester == "":
		return "", ErrUnknownRequester
	case strings.TrimSpace(op.Annotations[apis.AnnotationApprove]) == "":
		return "", ErrNotApproved
	case !record.Approves(op.Annotations, op.UID):
		return "", fmt.Errorf("%s does not name its UID, %s", apis.AnnotationApprove, op.UID)
	case approver == "":
		return "", errors.New("its approval does not count, as the webhook did not seal it for this op and spec")
	case record.SameUser(approver, requester):
		return "", fmt.Errorf("its approval does not count, as %s also submitted it", approver)
	}
	return approver, nil
}
