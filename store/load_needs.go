package store

import (
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Needs returns the shared objects that a view would hold for an unfinished op, which need not be in the log.
func (tx *Tx) Needs(op *record.Object) (objects []*record.Object) {
	l := loader{tx: tx}
	l.addDelegated(op)
	l.addComponentDefinitions(view.RequestedDefinitions(op))
	l.addByScope(op.Namespace)
	for _, seq := range l.basis.Objects {
		if o := tx.object(seq); o != nil {
			objects = append(objects, o)
		}
	}
	return objects
}

// addByScope adds what any op of a namespace may depend on, such as its quotas and the storage classes.
func (l *loader) addByScope(namespace string) {
	for _, row := range kinds.All() {
		if row.View != kinds.ByScope {
			continue
		}
		scope := namespace
		if row.ClusterScoped {
			scope = ""
		}
		l.basis.Objects = append(l.basis.Objects, l.tx.seqs(key(tableShared, string(row.Kind), scope))...)
	}
}
