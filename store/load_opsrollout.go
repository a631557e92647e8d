package store

import (
	"slices"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// addOpsRollout adds an OpsRollout, the Clusters of its latest batch, and the earlier ones that are unwell.
// Only the view from which it fixes its targets holds them all.
func (l *loader) addOpsRollout(k record.Key, ref record.Ref) {
	row, _ := l.tx.Object(ref)
	o, state := l.add(row.Seq), l.tx.LastDecision(k).Memory.OpsRollout
	if o == nil || state == nil {
		return
	}
	if rollout := record.As[opslogv1.OpsRollout](o); rollout != nil && state.Cleared && !state.Fixed && !state.Phase.Final() {
		l.addSelected(rollout)
	}
	index, _ := l.tx.OpsRollout(k)
	l.basis.Targets = index.Targets
	targets := l.tx.Targets(index)
	if state.Over() || len(targets) < state.Next {
		return
	}
	for _, t := range state.Batch {
		cluster := targets[t.Index].Key
		l.addTarget(cluster)
		op, made := l.tx.Op(cluster, t.OpUID)
		if !made {
			op, made = l.tx.OpNamed(cluster.Namespace, view.OpOf(k, state.UID, cluster).Name)
		}
		if made {
			l.addOp(op)
		}
		for _, other := range l.tx.UnfinishedOpsOf(cluster) {
			l.addOp(other)
		}
	}
	passed, room := opslogv1.ResumedPast(o.Annotations), opslogv1.MaxBatch
	for _, i := range rows[int](l.tx, key(tableUnwell, k.Namespace, k.Name)) {
		updated := i < state.BatchStart() && state.Target(i).Phase == opslogv1.TargetSucceed
		if updated && room > 0 && !slices.Contains(passed, targets[i].String()) {
			l.addTarget(targets[i].Key)
			room--
		}
	}
}

func (l *loader) addTarget(cluster record.Key) {
	row, _ := l.tx.Object(record.Ref{Kind: record.KindCluster, Namespace: cluster.Namespace, Name: cluster.Name})
	l.add(row.Seq)
	if seq := l.tx.Decided(cluster).Seq; seq != 0 {
		l.basis.Others = append(l.basis.Others, seq)
	}
}

// addSelected stops at one Cluster too many, which is enough to refuse the OpsRollout.
func (l *loader) addSelected(rollout *opslogv1.OpsRollout) {
	scope, selects, epoch, room := rollout.Scope(), view.Selects(rollout), l.tx.Epoch(), opslogv1.MaxTargets+1
	for _, row := range l.tx.Objects(record.KindCluster) {
		if room == 0 || !view.InScope(scope, row.Ref.Namespace) || !view.Watches(epoch, row.Ref.Namespace) {
			continue
		}
		if cluster := l.tx.ObjectAt(row.Seq); selects(cluster) && !cluster.Terminating() {
			l.add(row.Seq)
			room--
		}
	}
}
