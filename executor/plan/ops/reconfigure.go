package ops

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// reconfigure changes database parameters through a Parameter, which KubeBlocks' parameters controller applies.
// Standalone mode has reconfigureFiles in its place.
var reconfigure = opType{
	condition: "Reconfigure", reason: "ReconfigureStarted",
	phases:         append(slices.Clip(up), appsv1.ClusterUpdating),
	componentNames: func(o *op) []string { return names(o.spec.Reconfigures, reconfigured) },

	check: func(o *op) error {
		return firstError(o.spec.Reconfigures, func(r opsv1.Reconfigure) error {
			if len(r.Parameters) == 0 {
				return fmt.Errorf("the request gives component %s no parameter", r.ComponentName)
			}
			return noRepeats("the parameter", names(r.Parameters, func(p opsv1.ParameterPair) string { return p.Key }))
		})
	},
	validate: buildable,

	delegation: &delegation{
		needs: []record.Kind{record.KindParameter},
		made: func(o *op) *record.Object {
			if parameter := o.d.View.Get(record.KindParameter, o.state.Name); o.madeByName(parameter) {
				return parameter
			}
			return nil
		},
		build: buildParameter,
	},

	expect: func(o *op) []target {
		t := o.task(record.KindParameter, o.state.Name, "Finished")
		if len(t.waits) > 0 {
			t.waits = append(t.waits, restartWaits(o)...)
		}
		return []target{t}
	},

	undo: undo{impossible: "the log does not hold the parameters' earlier values"},
}

// restartWaits returns the waits of the pods that a change may restart. Whether one is due to, only the Parameter's controller knows.
func restartWaits(o *op) (waits []record.Wait) {
	for _, c := range o.components() {
		waits = append(waits, o.mode.podWaits(o, c.InstanceSets)...)
	}
	return slices.DeleteFunc(waits, func(w record.Wait) bool { return w.Reason == record.ReasonControllerSilent })
}

func buildParameter(o *op) (draft.Fields, record.Ref, error) {
	ref := o.d.Ref(record.KindParameter, o.state.Name)
	if o.d.View.Get(ref.Kind, ref.Name) != nil {
		return nil, ref, fmt.Errorf("%s exists already, and is not this op's; give the op another name", ref)
	}
	labels, err := o.labelsBack()
	var components []draft.Fields
	for _, r := range o.spec.Reconfigures {
		values := map[string]*string{}
		for _, p := range r.Parameters {
			values[p.Key] = p.Value
		}
		components = append(components, draft.Fields{"componentName": r.ComponentName, "parameters": values})
	}
	return draft.Fields{
		"apiVersion": "parameters.kubeblocks.io/v1alpha1", "kind": ref.Kind,
		"metadata": metav1.ObjectMeta{
			Name: ref.Name, Labels: labels, Annotations: map[string]string{annotationOp: o.state.UID},
			// KubeBlocks' ops controller, if it returns, is woken through this.
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: opsv1.GroupVersion.String(), Kind: string(record.KindOpsRequest),
				Name: o.state.Name, UID: types.UID(o.state.UID), Controller: new(true),
			}},
		},
		"spec": draft.Fields{"clusterName": o.spec.ClusterName, "componentParameters": components},
	}, ref, err
}
