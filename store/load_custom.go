package store

import (
	"slices"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// addCustom adds a Custom op's definition, and each of its Jobs and pods or, since none may run twice, its deletion.
func (l *loader) addCustom(op *record.Object, request *opsv1.OpsRequest) {
	if custom, err := request.Spec.CustomOps(); err == nil {
		l.addShared(record.KindOpsDefinition, "", custom.OpsDefinitionName)
	}
	// An engine that only explains has no need of these, and would keep a tenant from the op's bundle.
	if l.tx.Epoch().Mode == record.ModeObserve {
		return
	}
	for _, ref := range view.Tasks(op, &request.Status) {
		row, known := l.tx.Object(ref)
		if !known {
			continue
		}
		if o := l.tx.ObjectAt(row.Seq); o.Gone {
			l.add(o.Seq)
		} else if slices.Contains(o.WorksFor, op.Ref) {
			l.addWork(o)
		}
	}
}
