package store

import (
	"cmp"
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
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
	for _, root := range view.WorkRoots(op) {
		l.addWorkFor(root, op.UID)
	}
	l.addRestoreSources(op, &request.Spec)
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
	case spec.Type == opsv1.TypeCustom:
		l.addCustom(op, request)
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

// maxWork bounds how many objects of one kind and stage a view takes of those that work for another.
const maxWork = 50

var workKinds = []record.Kind{record.KindParameter, record.KindBackup, record.KindRestore, record.KindJob, record.KindPod}

// addClusterWork adds the Cluster's tasks that are under way, and those that have failed and that no later one makes up for.
func (l *loader) addClusterWork(key record.Key) {
	cluster := record.Ref{Kind: record.KindCluster, Namespace: key.Namespace, Name: key.Name}
	if !l.tx.hasWork(cluster) {
		return
	}
	for _, kind := range workKinds {
		objects := l.tx.work(cluster, stageOpen, kind, maxWork)
		switch kind {
		case record.KindRestore:
			// Each component has its own.
			objects = append(objects, l.tx.work(cluster, stageFailed, kind, maxWork)...)
		case record.KindParameter, record.KindBackup:
			failed, done := l.tx.work(cluster, stageFailed, kind, 1), l.tx.work(cluster, stageDone, kind, 1)
			if madeUp := len(failed) > 0 && len(done) > 0 && done[0].Created.After(failed[0].Created); !madeUp {
				objects = append(objects, failed...)
			}
		}
		for _, o := range objects {
			if o.Namespace == key.Namespace {
				l.addWork(o)
			}
		}
	}
}

// addWorkFor adds all that works for an object.
func (l *loader) addWorkFor(served record.Ref, uid string) {
	if !l.tx.hasWork(served) {
		return
	}
	for _, stage := range []string{stageOpen, stageFailed, stageDone} {
		for _, kind := range workKinds {
			for _, o := range l.tx.work(served, stage, kind, maxWork) {
				if o.Namespace == served.Namespace || l.troubledAbroad(o, uid) {
					l.addWork(o)
				}
			}
		}
	}
}

func (l *loader) addWork(o *record.Object) {
	l.add(o.Seq)
	if stageOf(o) == stageDone {
		return
	}
	if l.addEvents(o.UID); o.Kind != record.KindPod {
		l.addWorkFor(o.Ref, o.UID)
	}
}

// troubledAbroad admits a Job or a pod that KubeBlocks runs in its own namespace. Anyone can write labels, so its name must
// have the start of the UID of what it works for, as KubeBlocks' names do. It must also be in trouble: a bundle that
// needs a record of another namespace is refused to a tenant.
func (l *loader) troubledAbroad(o *record.Object, uid string) bool {
	const shown = 8
	if len(uid) < shown || !strings.Contains(o.Name, uid[:shown]) {
		return false
	}
	if len(l.tx.seqs(key(tableEvents, o.UID))) > 0 {
		return true
	}
	if o.Pod == nil {
		return false
	}
	return o.Pod.Unschedulable != nil || slices.ContainsFunc(o.Pod.Containers, func(c record.Container) bool {
		return c.Crash != nil || cmp.Or(c.Waiting, &record.Notice{}).Message != ""
	})
}
