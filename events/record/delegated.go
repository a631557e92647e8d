package record

import (
	"slices"
	"time"

	"github.com/opslog/opslog/events/json"
)

// Task is how far a controller has got with a Parameter, a Backup, a Restore or a Job.
type Task struct {
	Phase string `json:"phase,omitempty"`
	// Message is the error that its controller reports.
	Message string `json:"message,omitempty"`
	// Since is when that was reported, or when the task failed. It is zero if the object does not say.
	Since time.Time `json:"since,omitzero"`
}

// Done reports whether nothing more is expected of the task, and it has not failed.
func (t *Task) Done() bool {
	return slices.Contains([]string{"Finished", "Completed", "Complete", "AsDataSource", "Deleting"}, t.Phase)
}

// Failed reports whether its controller has given the task up.
func (t *Task) Failed() bool {
	return slices.Contains([]string{"Failed", "MergeFailed", "FailedAndPause"}, t.Phase)
}

// WorksForTask reports whether a Job or a pod is known to do the work of a task or an op.
func (o *Object) WorksForTask() bool {
	return slices.ContainsFunc(o.WorksFor, func(ref Ref) bool { return ref.Kind.Task() || ref.Kind == KindOpsRequest })
}

// Backup is what a restore needs of a Backup.
type Backup struct {
	// From and Until bound the moments that a continuous backup can restore.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Cluster is the manifest of the Cluster as it was backed up, with digests for secrets.
	Cluster json.RawMessage `json:"cluster,omitempty"`
	// Password is a digest.
	Password string `json:"password,omitempty"`
	// Method and Targets are set once it has begun.
	Method  *BackupMethod  `json:"method,omitempty"`
	Targets []BackupTarget `json:"targets,omitempty"`
}

// BackupPolicy is the summary of a BackupPolicy.
type BackupPolicy struct {
	Default   bool     `json:"default,omitempty"`
	Available bool     `json:"available,omitempty"`
	Methods   []string `json:"methods,omitempty"`
	// DefaultMethod is the last method that snapshots volumes, if any does.
	DefaultMethod string `json:"defaultMethod,omitempty"`
}
