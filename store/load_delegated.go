package store

import (
	"cmp"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// addDelegated adds what an unfinished op needs of KubeBlocks' other
// controllers. A Cluster may have thousands of Backups, so they are no members of its view.
func (l *loader) addDelegated(op *record.Object) {
	request := record.As[opsv1.OpsRequest](op)
	if request == nil {
		return
	}
	named := func(kind record.Kind, namespace, name string) {
		if o := l.addShared(kind, cmp.Or(namespace, op.Namespace), name); o != nil {
			l.addEvents(o.UID)
		}
	}
	where := func(kind record.Kind, keep func(*record.Object) bool) {
		for _, seq := range l.tx.seqs(key(tableShared, string(kind), op.Namespace)) {
			if o := l.tx.object(seq); o != nil && o.Cluster == op.Cluster && keep(o) {
				named(kind, o.Namespace, o.Name)
			}
		}
	}
	switch spec := request.Spec; {
	case spec.Type == opsv1.TypeReconfiguring:
		named(record.KindParameter, "", op.Name)
	case spec.Type == opsv1.TypeRestore && spec.Restore != nil:
		named(record.KindBackup, spec.Restore.BackupNamespace, spec.Restore.BackupName)
	case spec.Type == opsv1.TypeBackup:
		where(record.KindBackupPolicy, func(*record.Object) bool { return true })
		where(record.KindBackup, func(o *record.Object) bool { return o.Labels[apis.LabelOpsName] != "" && !o.Created.Before(op.Created) })
		if b := spec.Backup; b != nil {
			named(record.KindBackupPolicy, "", b.BackupPolicyName)
			named(record.KindBackup, "", b.BackupName)
			named(record.KindBackup, "", b.ParentBackupName)
		}
	}
}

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
