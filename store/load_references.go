package store

import (
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// tableReferrers holds the Clusters that have a serviceRef to another.
const tableReferrers = "referrer" // namespace and name of the other; namespace, name

// PutReferences notes whom a Cluster refers to. Either version of it may be nil.
func (tx *Tx) PutReferences(cluster record.Key, before, after *appsv1.Cluster) {
	rowKey := func(to record.Key) string {
		return key(tableReferrers, to.Namespace, to.Name, cluster.Namespace, cluster.Name)
	}
	for _, ref := range view.References(before) {
		tx.delete(rowKey(ref.Cluster))
	}
	for _, ref := range view.References(after) {
		tx.setRow(rowKey(ref.Cluster), cluster)
	}
}

// Referrers returns the Clusters that have a serviceRef to one.
func (tx *Tx) Referrers(cluster record.Key) []record.Key {
	return rows[record.Key](tx, key(tableReferrers, cluster.Namespace, cluster.Name))
}

// addReferenced adds as much of other Clusters as the serviceRefs select. Only standalone mode resolves them.
func (l *loader) addReferenced(cluster *appsv1.Cluster) {
	references := view.References(cluster)
	if len(references) == 0 || !l.standalone() {
		return
	}
	add := func(seqs ...uint64) {
		for _, seq := range seqs {
			if seq != 0 {
				l.basis.Referenced = append(l.basis.Referenced, seq)
			}
		}
	}
	for _, ref := range references {
		members := func(kind record.Kind) string {
			return key(tableMembers, ref.Cluster.Namespace, ref.Cluster.Name, string(kind))
		}
		other := l.tx.getSeq(members(record.KindCluster) + key(ref.Cluster.Name))
		add(other)
		if service := ref.Selector.Service; service != nil && other != 0 {
			add(l.tx.seqs(members(record.KindService))...)
			if spec := view.ComponentSpec(record.As[appsv1.Cluster](l.tx.ObjectAt(other)), service.Component); spec != nil {
				add(l.tx.getSeq(key(tableShared, string(record.KindComponentDefinition), "", spec.ComponentDef)))
			}
		}
		if pods := ref.Selector.PodFQDNs; pods != nil && pods.Role != "" {
			add(l.tx.seqs(members(record.KindPod))...)
		}
		if ref.Selector.Credential != nil && ref.Cluster.Namespace == cluster.Namespace {
			add(l.tx.getSeq(members(record.KindSecret) + key(view.AccountSecret(ref.Selector))))
		}
	}
}

func (l *loader) standalone() bool {
	if l.basis.Epoch == 0 {
		return false
	}
	r, err := l.tx.Record(l.basis.Epoch)
	l.tx.check(err)
	return err == nil && r.Epoch.Mode == record.ModeStandalone
}
