package dryrun

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/custom"
	"github.com/opslog/opslog/store"
)

// checkParameters judges those of a Custom op before most become digests. Any other fault is the planner's to find.
func checkParameters(tx *store.Tx, manifest *unstructured.Unstructured) error {
	var op opsv1.OpsRequest
	if runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &op) != nil || op.Spec.Type != opsv1.TypeCustom {
		return nil
	}
	request, err := op.Spec.CustomOps()
	if err != nil {
		return nil
	}
	row, found := tx.Object(record.Ref{Kind: record.KindOpsDefinition, Name: request.OpsDefinitionName})
	if !found || row.Gone {
		return nil
	}
	if definition := record.As[opsv1.OpsDefinition](tx.ObjectAt(row.Seq)); definition != nil {
		return custom.CheckParameters(definition, request)
	}
	return nil
}
