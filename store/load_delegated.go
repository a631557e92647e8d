package store

import (
	"cmp"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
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
			if o := l.tx.ObjectAt(seq); o.Cluster == op.Cluster && keep(o) {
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
