package admission

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/control"
)

// checkControls refuses a control that is misspelt, or that would be ignored. It
// judges only what this write sets, so that an old mistake blocks no other write.
func checkControls(mode record.Mode, kind record.Kind, old, u *unstructured.Unstructured) error {
	set := u.GetAnnotations()
	if old != nil {
		before := old.GetAnnotations()
		maps.DeleteFunc(set, func(key, value string) bool { return before[key] == value })
	}
	if err := control.Check(kind, set); err != nil {
		return err
	}
	phase, _, _ := unstructured.NestedString(u.Object, "status", "phase")
	opsType, _, _ := unstructured.NestedString(u.Object, "spec", "type")
	running := old != nil && (phase == string(opsv1.OpsRunning) || phase == string(opsv1.OpsCancelling))
	switch {
	case mode == record.ModeObserve && slices.ContainsFunc(record.Controls(kind), func(c record.Control) bool { return c.Value(set) != "" }):
		return errors.New("opslog only observes here, and KubeBlocks' own ops controller ignores pauses, approvals, windows and soaks; they need --mode operate or standalone, with that controller off")
	case mode == record.ModeOperate && record.Paused(set) && running && opsType != string(opsv1.TypeSwitchover):
		return fmt.Errorf("%s cannot be honoured: in operate mode KubeBlocks does the work of a running op, so only one that has not started can be paused", apis.AnnotationPaused)
	}
	return nil
}
