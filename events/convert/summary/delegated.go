package summary

import (
	"cmp"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

const (
	annotationSnapshot      = "kubeblocks.io/cluster-snapshot"
	annotationPassword      = "dataprotection.kubeblocks.io/connection-password"
	annotationDefaultPolicy = "dataprotection.kubeblocks.io/is-default-policy"
)

// taskStatus is the status of a Parameter or a Backup.
type taskStatus struct {
	Phase         string `json:"phase"`
	Message       string `json:"message"`
	FailureReason string `json:"failureReason"`
	TimeRange     struct {
		Start metav1.Time `json:"start"`
		End   metav1.Time `json:"end"`
	} `json:"timeRange"`
}

func readTask(u *unstructured.Unstructured) (taskStatus, error) {
	var task struct {
		Status taskStatus `json:"status"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &task)
	return task.Status, err
}

// Parameter summarizes a Parameter.
func Parameter(r *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	status, err := readTask(u)
	if err != nil {
		return err
	}
	// Its controller quotes the values that it turns down, and the op that had them may be gone.
	message := r.Message(o, u.Object["spec"], cmp.Or(status.FailureReason, status.Message))
	o.Cluster, o.Task = o.Labels[apis.LabelInstance], &record.Task{Phase: status.Phase, Message: clip(message)}
	return nil
}

// Backup summarizes a Backup. A Cluster in it that cannot be read is left out, so no restore is made from it.
func Backup(r *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	status, err := readTask(u)
	if err != nil {
		return err
	}
	var cluster map[string]any
	if kjson.Unmarshal([]byte(u.GetAnnotations()[annotationSnapshot]), &cluster) != nil {
		cluster = nil
	}
	delete(cluster, "status")
	password, redacted := r.Backup(o, u.GetAnnotations()[annotationPassword], cluster)
	o.Backup = &record.Backup{From: status.TimeRange.Start.UTC(), Until: status.TimeRange.End.UTC(), Password: password}
	if cluster != nil {
		o.Backup.Cluster, _ = json.Marshal(redacted) // It is made of JSON.
	}
	message := r.Scrub(cmp.Or(status.FailureReason, status.Message))
	o.Cluster, o.Task = o.Labels[apis.LabelInstance], &record.Task{Phase: status.Phase, Message: clip(message)}
	return nil
}

// BackupPolicy summarizes a BackupPolicy.
func BackupPolicy(_ *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	var policy struct {
		Spec struct {
			BackupMethods []struct {
				Name            string `json:"name"`
				SnapshotVolumes bool   `json:"snapshotVolumes"`
			} `json:"backupMethods"`
		} `json:"spec"`
		Status struct {
			Phase string `json:"phase"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &policy); err != nil {
		return err
	}
	p := &record.BackupPolicy{Default: u.GetAnnotations()[annotationDefaultPolicy] == "true", Available: policy.Status.Phase == "Available"}
	for _, method := range policy.Spec.BackupMethods {
		if p.Methods = append(p.Methods, method.Name); method.SnapshotVolumes {
			p.DefaultMethod = method.Name
		}
	}
	o.Cluster, o.BackupPolicy = o.Labels[apis.LabelInstance], p
	return nil
}
