package ops

import (
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/layout"
)

// checkFields refuses an op that could end in Succeed with a part of its request dropped.
// Where KubeBlocks makes the pods, it also acts on fields of the Cluster that we would overlook.
func (o *op) checkFields() error {
	if err := layout.CheckFields[opsv1.OpsRequest](o.object); err != nil || o.l == nil || o.p.workload != nil {
		return err
	}
	return layout.CheckFields[appsv1.Cluster](o.l.Object)
}
