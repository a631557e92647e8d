package control

import (
	"testing"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

func TestNobodyApprovesTheirOwnOp(t *testing.T) {
	for users, counts := range map[[2]string]bool{
		{"alice", "alice"}: false, {"hub:alice", "alice"}: false, {"hub:Alice", "alice"}: false, {"alice", "bob"}: true, {"hub:alice", "bob"}: true,
	} {
		op := &record.Object{UID: "uid", Annotations: map[string]string{apis.AnnotationApprove: "uid"},
			Stamps: map[string]string{record.StampSubmitted: users[0], record.StampApproved: users[1]}}
		if _, err := Approver(op); (err == nil) != counts {
			t.Errorf("%s submits and %s approves: %v", users[0], users[1], err)
		}
	}
}
