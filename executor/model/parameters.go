package model

import (
	"maps"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/events/record"
)

// The model has no files and no schemas. It accepts every parameter, and takes any change of the overrides for one of the files.

// noteParameters raises the edition of a Secret whose overrides a step changes, or of a ConfigMap that it renders with other ones.
func (w *World) noteParameters(o *object, step record.Step) {
	if step.Content == nil || o.typed == nil {
		return
	}
	var now map[string]string
	switch change, overrides := step.Content.Parameters, step.Content.Overrides; {
	case change != nil:
		now = map[string]string{}
		maps.Copy(now, o.parameters)
		for _, p := range change.Parameters {
			if p.Value != nil {
				now[p.Key] = "=" + *p.Value
			} else if delete(now, p.Key); w.seeded {
				now[p.Key] = "removed" // A view does not show what there was to remove.
			}
		}
	case overrides != nil:
		if secret := w.objects[record.Ref{Kind: record.KindSecret, Namespace: o.Namespace, Name: overrides.Secret}]; secret != nil {
			now = secret.parameters
		}
	}
	unchanged := maps.Equal(now, o.parameters) || o.Kind == record.KindConfigMap && step.Verb == record.VerbCreate
	if o.parameters = now; unchanged {
		return
	}
	edition, _ := strconv.Atoi(o.Annotations[record.AnnotationEdition])
	next, meta := *o.Object, o.typed.(metav1.Object)
	next.Annotations = mergeStrings(o.Annotations, map[string]*string{record.AnnotationEdition: new(strconv.Itoa(max(edition, 1) + 1))})
	meta.SetAnnotations(maps.Clone(next.Annotations))
	w.commit(o, next)
}
