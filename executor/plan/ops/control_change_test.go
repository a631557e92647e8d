package ops

import (
	"testing"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

func TestOperateTakesControlsOnARunningRebuildOnlyInPlace(t *testing.T) {
	controls := map[string]string{
		apis.AnnotationPaused: "true", apis.AnnotationSoak: "1m", apis.AnnotationRequireApproval: apis.ApprovalBeforeLeader,
	}
	for key, value := range controls {
		for _, inPlace := range []bool{true, false} {
			op := &opsv1.OpsRequest{Status: opsv1.OpsRequestStatus{Phase: opsv1.OpsRunning}}
			op.Spec.Type, op.Spec.Force, op.Spec.RebuildFrom = opsv1.TypeRebuildInstance, true, []opsv1.RebuildInstance{{InPlace: inPlace}}
			change := ControlChange{Op: op, After: map[string]string{key: value}}
			if err := change.Check(record.Enforcer{Mode: record.ModeOperate, HoldsRolls: true}); (err == nil) != inPlace {
				t.Errorf("%s, with inPlace %t: %v", key, inPlace, err)
			}
		}
	}
}
