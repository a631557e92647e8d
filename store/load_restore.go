package store

import (
	"cmp"
	"slices"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// addRestoreSources adds what an op needs in order to fill members' volumes from Backups, or to put them on named nodes.
func (l *loader) addRestoreSources(op *record.Object, spec *opsv1.OpsRequestSpec) {
	for _, s := range spec.HorizontalScaling {
		if from, _ := s.ScaleOut.Backup(); from != nil {
			l.addBackup(cmp.Or(from.Namespace, op.Namespace), from.Name)
		}
	}
	var restored []string
	for _, r := range spec.RebuildFrom {
		for _, instance := range r.Instances {
			if instance.TargetNodeName != "" {
				l.addShared(record.KindNode, "", instance.TargetNodeName)
			}
			if r.BackupName != "" {
				restored = append(restored, instance.Name)
			}
		}
		if r.BackupName != "" {
			l.addBackup(op.Namespace, r.BackupName)
		}
	}
	if len(restored) > 0 {
		l.addVolumesOf(op.Key(), restored)
	}
	if len(spec.RebuildFrom)+len(spec.HorizontalScaling) > 0 {
		l.addReserved(op.Key())
	}
}

// addReserved adds the restored volumes that await a claim of the Cluster. No claim need lead to them any more.
func (l *loader) addReserved(cluster record.Key) {
	if seq := l.tx.getSeq(key(tableMembers, cluster.Namespace, cluster.Name, string(record.KindCluster), cluster.Name)); seq != 0 {
		owner := record.ReservationFor(l.tx.ObjectAt(seq).UID, "").Cluster
		l.basis.Objects = append(l.basis.Objects, l.tx.seqs(key(tableReserved, owner))...)
	}
}

func (l *loader) addBackup(namespace, name string) {
	if o := l.addShared(record.KindBackup, namespace, name); o != nil && o.Backup != nil && o.Backup.Method != nil {
		l.addShared(record.KindActionSet, "", o.Backup.Method.ActionSet)
	}
}

// addVolumesOf adds the volumes of some members, and those of the claims that are no member's, which Restores fill.
func (l *loader) addVolumesOf(cluster record.Key, members []string) {
	for _, seq := range l.tx.seqs(key(tableMembers, cluster.Namespace, cluster.Name, string(record.KindClaim))) {
		claim := l.tx.ObjectAt(seq)
		member := claim.Labels[apis.LabelPodName]
		if volume := uses(claim); volume.Kind != "" && (member == "" || slices.Contains(members, member)) {
			l.addShared(volume.Kind, "", volume.Name)
		}
	}
}
