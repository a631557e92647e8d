package convert

import (
	"cmp"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

const (
	annotationSnapshot      = "kubeblocks.io/cluster-snapshot"
	annotationPassword      = "dataprotection.kubeblocks.io/connection-password"
	annotationDefaultPolicy = "dataprotection.kubeblocks.io/is-default-policy"
)

// delegated projects a Parameter, a Backup or a BackupPolicy.
func (cv *Converter) delegated(kind record.Kind, u *unstructured.Unstructured) (*record.Object, error) {
	var d struct {
		Spec struct {
			BackupMethods []struct {
				Name            string `json:"name"`
				SnapshotVolumes bool   `json:"snapshotVolumes"`
			} `json:"backupMethods"`
		} `json:"spec"`
		Status struct {
			Phase         string `json:"phase"`
			Message       string `json:"message"`
			FailureReason string `json:"failureReason"`
			TimeRange     struct {
				Start metav1.Time `json:"start"`
				End   metav1.Time `json:"end"`
			} `json:"timeRange"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &d); err != nil {
		return nil, fmt.Errorf("project %s/%s: %w", kind, u.GetName(), err)
	}
	o := summaryHeader(kind, u)
	o.Cluster = o.Labels[apis.LabelInstance]
	r := &redactor{converter: cv, kind: record.KindOpsRequest, found: secrets{}}
	switch kind {
	case record.KindBackupPolicy:
		o.BackupPolicy = &record.BackupPolicy{Default: u.GetAnnotations()[annotationDefaultPolicy] == "true", Available: d.Status.Phase == "Available"}
		for _, method := range d.Spec.BackupMethods {
			if o.BackupPolicy.Methods = append(o.BackupPolicy.Methods, method.Name); method.SnapshotVolumes {
				o.BackupPolicy.DefaultMethod = method.Name
			}
		}
		return o, nil
	case record.KindBackup:
		o.Backup = cv.backup(o, u.GetAnnotations())
		o.Backup.From, o.Backup.Until = d.Status.TimeRange.Start.UTC(), d.Status.TimeRange.End.UTC()
	case record.KindParameter:
		// Its controller quotes the values that it turns down, and the op that held them may be gone.
		r.value(u.Object["spec"], place{})
		cv.remember(o, r.found)
	}
	o.Task = &record.Task{Phase: d.Status.Phase, Message: clip(r.scrub(cmp.Or(d.Status.FailureReason, d.Status.Message)))}
	return o, nil
}

// backup keeps the Cluster that a Backup carries. One that cannot be read is left out, so no restore is made from it.
func (cv *Converter) backup(o *record.Object, annotations map[string]string) *record.Backup {
	r := &redactor{converter: cv, kind: record.KindCluster, found: secrets{}}
	b := &record.Backup{Password: r.text(annotations[annotationPassword], place{hidden: true, secret: true})}
	var cluster map[string]any
	if kjson.Unmarshal([]byte(annotations[annotationSnapshot]), &cluster) == nil && cluster != nil {
		delete(cluster, "status")
		b.Cluster, _ = json.Marshal(r.manifest(cluster)) // It is made of JSON.
	}
	cv.remember(o, r.found)
	return b
}

// restoreAnnotation fills the one text that holds JSON within JSON, where a value must be escaped twice.
func (f *filler) restoreAnnotation(text string) any {
	hidden := place{hidden: true}
	var document any
	if json.Unmarshal([]byte(text), &document) != nil {
		return f.text(text, hidden)
	}
	filled, _ := json.Marshal(f.value(document, hidden)) // It is made of JSON.
	return string(filled)
}
