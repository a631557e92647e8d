package projector

import (
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// references follows the serviceRefs of Clusters, and touches those that refer to the Cluster of an object which has changed.
func (f *fold) references(old, row store.ObjectRow, o *record.Object) {
	switch o.Kind {
	case record.KindCluster:
		var before, after *appsv1.Cluster
		if old.Seq != 0 {
			before = record.As[appsv1.Cluster](f.tx.ObjectAt(old.Seq))
		}
		if !o.Gone {
			after = record.As[appsv1.Cluster](o)
		}
		f.tx.PutReferences(record.Key{Namespace: o.Namespace, Name: o.Name}, before, after)
	case record.KindService, record.KindSecret, record.KindPod:
	default:
		return
	}
	for _, referrer := range f.tx.Referrers(row.Key()) {
		f.touch(referrer)
	}
}
