package summary

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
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

// taskStatus is the status of a Parameter, a Backup or a Restore.
type taskStatus struct {
	Phase         string      `json:"phase"`
	Message       string      `json:"message"`
	FailureReason string      `json:"failureReason"`
	Completed     metav1.Time `json:"completionTimestamp"`
	TimeRange     struct {
		Start metav1.Time `json:"start"`
		End   metav1.Time `json:"end"`
	} `json:"timeRange"`
	Conditions []metav1.Condition `json:"conditions"`
	Components []struct {
		Name      string           `json:"componentName"`
		Phase     string           `json:"phase"`
		Templates []templateStatus `json:"parameterStatus"`
	} `json:"componentReconfiguringStatus"`
}

// templateStatus is how far a Parameter has got with one configuration template of a component.
type templateStatus struct {
	Name    string `json:"name"`
	Phase   string `json:"phase"`
	Message string `json:"message"`
	Detail  struct {
		Error  string `json:"errMessage"`
		Result string `json:"execResult"`
	} `json:"reconcileDetail"`
}

// phaseRetrying is that of a Parameter, or of a part of one, whose controller has failed and will try again.
const phaseRetrying = "FailedAndRetry"

func readTask(u *unstructured.Unstructured) (taskStatus, error) {
	var task struct {
		Status taskStatus `json:"status"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &task)
	return task.Status, err
}

// setTask takes a message that is scrubbed. Only trouble is dated, or each write of the status would be a record.
func setTask(u *unstructured.Unstructured, o *record.Object, status taskStatus, message string) {
	cluster, _, _ := unstructured.NestedString(u.Object, "spec", "clusterName")
	o.Cluster = cmp.Or(redact.ScrubForms(cluster), o.Labels[apis.LabelInstance], o.Cluster)
	if o.Task = (&record.Task{Phase: status.Phase}); o.Task.Done() {
		return
	}
	if o.Task.Message = clip(message); message != "" || o.Task.Failed() {
		o.Task.Since = cmp.Or(status.Completed.UTC(), statusWritten(u))
	}
}

func statusWritten(u *unstructured.Unstructured) (last time.Time) {
	for _, entry := range u.GetManagedFields() {
		if entry.Subresource == "status" && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.UTC()
		}
	}
	return last
}

// Parameter summarizes a Parameter.
func Parameter(r *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	status, err := readTask(u)
	if err != nil {
		return err
	}
	// Its controller quotes the values that it turns down, and the op that had them may be gone.
	var message string
	o.Spec, message = r.Task(o, u.Object["spec"], status.parameterError())
	setTask(u, o, status, message)
	return nil
}

// parameterError returns the error that holds a Parameter up, or "".
func (s taskStatus) parameterError() string {
	var failing string
	templates, applying := 0, 0
	for _, component := range s.Components {
		if component.Phase == phaseRetrying {
			failing = cmp.Or(failing, fmt.Sprintf("component %s is %s", component.Name, phaseRetrying))
		}
		for _, t := range component.Templates {
			where, message := fmt.Sprintf("component %s, template %s", component.Name, t.Name), t.Message
			// In any other state errMessage holds a remark, such as "phase: created", that may be about the change before.
			if strings.Contains(component.Phase+t.Phase+t.Detail.Result, "Failed") {
				message = cmp.Or(t.Detail.Error, message)
			}
			switch templates++; {
			case message != "" && t.Phase != "Finished":
				return where + ": " + message
			case t.Phase == phaseRetrying:
				failing = where + " is " + phaseRetrying
			case slices.Contains([]string{"Merged", "Upgrading", "Finished"}, t.Phase):
				applying++
			}
		}
	}
	// The controller never clears its message, so one stays from a lost race or from an error that it has got past.
	lostRace := strings.Contains(s.Message, "the object has been modified")
	gotPast := templates > 0 && applying == templates
	if s.Phase == "Running" && (lostRace || gotPast) {
		return failing
	}
	if s.Phase == phaseRetrying {
		failing = cmp.Or(failing, "it gives no cause")
	}
	return cmp.Or(s.FailureReason, s.Message, failing)
}

// Restore summarizes a Restore.
func Restore(r *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	status, err := readTask(u)
	if err != nil {
		return err
	}
	message := cmp.Or(status.FailureReason, status.Message)
	for _, c := range status.Conditions {
		// A stage that is under way is False too.
		if c.Status == metav1.ConditionFalse && c.Reason != "Processing" {
			message = cmp.Or(c.Message, c.Reason)
		}
	}
	_, message = r.Task(o, u.Object["spec"], message)
	setTask(u, o, status, message)
	return nil
}

// Job summarizes a Job. Its phase is the condition that is true of it, or else Running.
func Job(r *redact.Redactor, job *batchv1.Job, o *record.Object) error {
	o.Task = &record.Task{Phase: "Running"}
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete:
			o.Task = &record.Task{Phase: string(c.Type)}
		case c.Type == batchv1.JobFailed, c.Type == batchv1.JobSuspended:
			message := clip(r.Scrub(strings.Trim(c.Reason+": "+c.Message, ": ")))
			o.Task = &record.Task{Phase: string(c.Type), Message: message, Since: c.LastTransitionTime.UTC()}
		}
	}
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
	password, redacted := r.Backup(o, u.Object["spec"], u.GetAnnotations()[annotationPassword], cluster)
	o.Backup = &record.Backup{From: status.TimeRange.Start.UTC(), Until: status.TimeRange.End.UTC(), Password: password}
	if cluster != nil {
		o.Backup.Cluster, _ = json.Marshal(redacted) // It is made of JSON.
	}
	setTask(u, o, status, r.Scrub(cmp.Or(status.FailureReason, status.Message)))
	return noteContents(u, o.Backup)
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
