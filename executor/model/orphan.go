package model

import (
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/events/record"
)

// Orphan deletes a Cluster as kubectl delete --cascade=orphan does, and plays the garbage collector at once.
func (w *World) Orphan(writer string, cluster record.Ref) error {
	o := w.objects[cluster]
	if o == nil {
		return errNotFound
	}
	finalizers := func(list []string) error {
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"finalizers": list}})
		return errors.Join(err, w.Patch(writer, cluster, patch))
	}
	own := slices.Clone(o.Finalizers)
	if err := errors.Join(finalizers(append(own, metav1.FinalizerOrphanDependents)), w.Delete(writer, cluster)); err != nil {
		return err
	}
	for _, dependent := range slices.Concat(w.byKind[record.KindService], w.byKind[record.KindPod]) {
		if dependent.Key() == o.Key() {
			next := *dependent.Object
			next.Ownerless = true
			dependent.typed.(metav1.Object).SetOwnerReferences(nil)
			w.commit(dependent, next)
		}
	}
	return finalizers(own)
}
