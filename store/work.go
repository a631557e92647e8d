package store

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
)

// The tables of tasks, Jobs and their pods.
const (
	tableWork    = "work"    // kind, namespace and name of what it works for; stage, kind, time of creation, namespace, name
	tableWorking = "working" // kind, namespace, name: the version that tableWork holds
)

// The stages of work. A Cluster may have thousands of Backups, so a view must not have to read those that have ended.
const (
	stageOpen   = "open"
	stageFailed = "failed"
	stageDone   = "done"
)

func stageOf(o *record.Object) string {
	switch {
	case o.Terminating(), o.Task != nil && o.Task.Done(), o.Pod != nil && o.Pod.Phase == corev1.PodSucceeded:
		return stageDone
	case o.Task != nil && o.Task.Failed(), o.Pod != nil && o.Pod.Phase == corev1.PodFailed:
		return stageFailed
	}
	return stageOpen
}

func workPrefix(served record.Ref, stage string, kind record.Kind) string {
	return refKey(tableWork, served) + key(stage, string(kind))
}

func workKey(served record.Ref, o *record.Object) string {
	return workPrefix(served, stageOf(o), o.Kind) + key(seqPart(uint64(max(o.Created.Unix(), 0))), o.Namespace, o.Name)
}

// PutWork lists the latest version of an object under all that it works for, and returns the version that it replaces.
func (tx *Tx) PutWork(o *record.Object) *record.Object {
	old := &record.Object{}
	if seq := tx.getSeq(refKey(tableWorking, o.Ref)); seq != 0 {
		old = tx.ObjectAt(seq)
		tx.delete(refKey(tableWorking, o.Ref))
	}
	for _, served := range old.WorksFor {
		tx.delete(workKey(served, old))
	}
	if o.Gone || len(o.WorksFor) == 0 {
		return old
	}
	tx.setSeq(refKey(tableWorking, o.Ref), o.Seq)
	for _, served := range o.WorksFor {
		tx.setSeq(workKey(served, o), o.Seq)
	}
	return old
}

// work returns the newest objects of a kind and stage that work for another, newest first.
func (tx *Tx) work(served record.Ref, stage string, kind record.Kind, limit int) (objects []*record.Object) {
	var seqs []uint64
	prefix := workPrefix(served, stage, kind)
	for _, value := range tx.between(prefix, prefixEnd(prefix), true) {
		if seqs = append(seqs, tx.parseSeq(value)); len(seqs) == limit {
			break
		}
	}
	for _, seq := range seqs {
		objects = append(objects, tx.ObjectAt(seq))
	}
	return objects
}

// hasWork spares most views a look for each kind and stage.
func (tx *Tx) hasWork(served record.Ref) bool {
	for range tx.scan(refKey(tableWork, served)) {
		return true
	}
	return false
}
