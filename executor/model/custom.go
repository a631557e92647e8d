package model

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/custom"
	"github.com/opslog/opslog/store/view"
)

// customAPI lets the steps of Custom ops run on a World.
type customAPI struct{ w *World }

func (w *World) customRunner() custom.Runner {
	return custom.Runner{API: customAPI{w}, Partial: w.seeded}
}

func (a customAPI) Get(_ context.Context, ref record.Ref) (map[string]any, error) {
	content, typed := a.w.Stored(ref)
	if typed == nil {
		return content, nil
	}
	// The World schedules only a pod's summary.
	if pod, isPod := typed.DeepCopyObject().(*corev1.Pod); isPod {
		pod.Spec.NodeName, typed = a.w.Get(ref).Pod.Node, pod
	}
	return runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
}

func (a customAPI) Patch(_ context.Context, ref record.Ref, patch []byte) error {
	_, err := a.w.Send(view.Engine, record.Step{Verb: record.VerbEdit, Target: ref, Body: patch, Why: "apply a resourceModifier"})
	return err
}

func (a customAPI) HasEvents(_ context.Context, ref record.Ref) (bool, error) {
	last, found := a.w.lastEvents[ref]
	return found && a.w.now.Sub(last) < eventLife, nil
}

// doCustom takes a step that has no body.
func (w *World) doCustom(ctx context.Context, step record.Step) (object *record.Object, _ *record.Failure) {
	err := w.customRunner().Do(ctx, step)
	if err == nil && step.Target.Kind == record.KindCluster {
		object = w.read(step)
	}
	return object, failure(err)
}
