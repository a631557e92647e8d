package admission

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/ops"
)

// ModeIn returns the mode of the engine that acts in a namespace, or observe if none is known to.
type ModeIn func(ctx context.Context, namespace string) record.Mode

// checkControls refuses a control that is misspelt, or that would not be kept.
func (h handler) checkControls(ctx context.Context, namespace string, kind record.Kind, old, u *unstructured.Unstructured) error {
	change := ops.ControlChange{After: u.GetAnnotations()}
	if old != nil {
		change.Before = old.GetAnnotations()
	}
	if kind == record.KindOpsRequest {
		change.Op = ops.ReadRequest(u.Object)
		// The API server drops the status of a new object.
		if old == nil {
			change.Op.Status = opsv1.OpsRequestStatus{}
		}
	}
	mode := record.ModeObserve
	if change.SetsControl() {
		mode = h.mode(ctx, namespace)
	}
	return change.Check(mode)
}
