// Package convert turns a Kubernetes object into what the log holds of it: the
// full manifest or a summary, as its row in events/kinds says. Nothing here does
// I/O or reads a clock, and no argument is changed.
//
// It is not a supported API.
package convert

import (
	"fmt"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/attest"
	"github.com/opslog/opslog/events/convert/summary"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// Converter makes records of objects. Its Redactor learns their secrets on the way, and its Stamper
// checks who wrote them. It is safe for concurrent use.
type Converter struct {
	*redact.Redactor
	*attest.Stamper
}

// New returns a Converter that makes digests and checks seals with key.
func New(key []byte) *Converter { return &Converter{redact.New(key), attest.New(key)} }

// Object converts a typed object of a built-in kind, or an unstructured one of
// any recorded kind. It returns nil for an Event of a sort that is not recorded.
func (cv *Converter) Object(obj runtime.Object) (*record.Object, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return cv.unstructured(u)
	}
	row, recorded := kinds.OfTyped(obj)
	if !recorded {
		return nil, fmt.Errorf("convert a %T: it is not a recorded kind", obj)
	}
	return cv.summary(row, obj)
}

func (cv *Converter) unstructured(u *unstructured.Unstructured) (*record.Object, error) {
	row, recorded := kinds.Find(u.GetAPIVersion(), u.GetKind())
	switch {
	case !recorded:
		return nil, fmt.Errorf("convert a %q of %q: it is not a recorded kind", u.GetKind(), u.GetAPIVersion())
	case u.GetName() == "" && u.GetGenerateName() == "":
		return nil, fmt.Errorf("convert a %s: it has no name", row.Kind)
	case row.Conversion.Full:
		return cv.manifest(row, u)
	case !row.BuiltIn():
		return cv.summary(row, u)
	}
	typed := kinds.NewTyped(row.Kind)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed); err != nil {
		return nil, fmt.Errorf("convert %s/%s: %w", row.Kind, u.GetName(), err)
	}
	return cv.summary(row, typed)
}

func (cv *Converter) summary(row kinds.Row, obj runtime.Object) (*record.Object, error) {
	if event, ok := obj.(*corev1.Event); ok && !summary.Recorded(event) {
		return nil, nil
	}
	m := obj.(metav1.Object)
	o := Metadata(row, m)
	o.Labels, o.Annotations = filter(m.GetLabels(), plannersReadLabel), filter(m.GetAnnotations(), plannersReadAnnotation)
	if o.Annotations[record.AnnotationApplied] != "" {
		o.Owners = append(o.Owners, m.GetOwnerReferences()...)
		o.Ownerless = len(o.Owners) == 0
	}
	cv.Metadata(o)
	if err := row.Conversion.Summarize(cv.Redactor, obj, o); err != nil {
		return nil, fmt.Errorf("convert %s: %w", o.Ref, err)
	}
	if u, custom := obj.(*unstructured.Unstructured); custom && o.Spec != nil {
		o.Managers, o.Stamps = managers(row.Kind, u.GetManagedFields()), cv.Verified(row.Kind, u)
	}
	summary.LinkWork(m, o)
	return o, nil
}

// manifest converts an object of a kind that is recorded in full.
func (cv *Converter) manifest(row kinds.Row, u *unstructured.Unstructured) (*record.Object, error) {
	o, entries := Metadata(row, u), u.GetManagedFields()
	o.Writer, o.Managers = redact.ScrubForms(SpecWriter(entries)), managers(row.Kind, entries)
	o.Stamps, o.Redaction = cv.Verified(row.Kind, u), redact.Version

	content := maps.Clone(u.Object)
	if fields, ok := content["metadata"].(map[string]any); ok {
		fields = maps.Clone(fields)
		delete(fields, "managedFields")
		if annotations, ok := fields["annotations"].(map[string]any); ok && row.Kind == record.KindOpsRollout {
			annotations = maps.Clone(annotations)
			delete(annotations, record.AnnotationAuthor)
			fields["annotations"] = annotations
		}
		content["metadata"] = fields
	}
	redacted := cv.Manifest(o, content)
	switch row.Kind {
	case record.KindCluster:
		_, o.Written, o.WriterTied = lastSpecWrite(entries)
		o.Cluster = o.Name
	case record.KindOpsRequest:
		o.Cluster, _, _ = unstructured.NestedString(redacted.Object, "spec", "clusterName")
		o.StockWrote = kubeBlocksWrote(entries)
		// A clusterName is free text, and must not pass for the key of an OpsRollout.
		if o.Key().IsOpsRollout() {
			o.Cluster = strconv.Quote(o.Cluster)
		}
	case record.KindOpsRollout:
		o.Cluster = record.OpsRolloutKey(o.Namespace, o.Name).Name
	}

	var err error
	if o.Manifest, err = json.Marshal(redacted.Object); err != nil {
		return nil, fmt.Errorf("convert %s: %w", o.Ref, err)
	}
	all := func(string) bool { return true }
	o.Labels, o.Annotations = filter(redacted.GetLabels(), all), filter(redacted.GetAnnotations(), all)
	o.Parse()
	return o, nil
}
