package model

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	core "github.com/opslog/opslog/executor/model"
)

// Orphan deletes a Cluster as kubectl delete --cascade=orphan does, and plays the garbage collector at once.
func (w *World) Orphan(writer string, cluster record.Ref) error {
	o := w.Get(cluster)
	if o == nil {
		return core.ErrNotFound
	}
	finalizers := func(list []string) error {
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"finalizers": list}})
		return errors.Join(err, w.Patch(writer, cluster, patch))
	}
	own := slices.Clone(o.Finalizers)
	if err := errors.Join(finalizers(append(own, metav1.FinalizerOrphanDependents)), w.Delete(writer, cluster)); err != nil {
		return err
	}
	for _, dependent := range slices.Concat(w.List(record.KindService), w.List(record.KindPod)) {
		if dependent.Key() == o.Key() {
			next := *dependent
			next.Ownerless = true
			w.Written(dependent.Ref).(metav1.Object).SetOwnerReferences(nil)
			w.Set(next)
		}
	}
	return finalizers(own)
}
