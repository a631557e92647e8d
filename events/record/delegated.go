package record

import (
	"time"

	"github.com/opslog/opslog/events/json"
)

// Task is how far a controller has got with a Parameter or a Backup.
type Task struct {
	Phase   string `json:"phase,omitempty"`
	Message string `json:"message,omitempty"`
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
}

// BackupPolicy is the summary of a BackupPolicy.
type BackupPolicy struct {
	Default   bool     `json:"default,omitempty"`
	Available bool     `json:"available,omitempty"`
	Methods   []string `json:"methods,omitempty"`
	// DefaultMethod is the last method that snapshots volumes, if any does.
	DefaultMethod string `json:"defaultMethod,omitempty"`
}
