package store

import (
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Needs returns the shared objects that a view would hold for an unfinished op, which need not be in the log.
func (tx *Tx) Needs(op *record.Object) (objects []*record.Object) {
	l := loader{tx: tx}
	l.addDelegated(op)
	l.addComponentDefinitions(view.RequestedDefinitions(op))
	l.addLimits(op.Namespace)
	for _, seq := range l.basis.Objects {
		if o := tx.object(seq); o != nil {
			objects = append(objects, o)
		}
	}
	return objects
}

// addLimits adds what can keep an op from getting its pods or volumes.
func (l *loader) addLimits(namespace string) {
	l.basis.Objects = append(l.basis.Objects, l.tx.seqs(key(tableShared, string(record.KindStorageClass)))...)
	l.basis.Objects = append(l.basis.Objects, l.tx.seqs(key(tableShared, string(record.KindQuota), namespace))...)
}
