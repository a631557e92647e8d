package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  users: [system:apiserver, ` + nodeUser + `]
- level: Request
  verbs: [create, update, patch, delete, deletecollection]
`

// A Write is one request to change something, whether or not it succeeded.
type Write struct {
	Time                  time.Time
	User, UserAgent       string
	Verb                  string
	Resource, Subresource string
	Namespace, Name       string
	Code                  int             // HTTP status
	Body                  json.RawMessage // the object or patch that was sent
}

func (w Write) String() string {
	return fmt.Sprintf("%s %s %s (%d)", w.Verb, path.Join(w.Resource, w.Subresource), path.Join(w.Namespace, w.Name), w.Code)
}

// OnLease reports whether the write is to a Lease, which an engine renews by the clock whatever else it does.
func (w Write) OnLease() bool { return w.Resource == "leases" }

// Writes reads the audit log, which leaves out the node and the API server
// itself. It needs Options.Audit. A request is logged just after its response.
func (s *Sandbox) Writes() ([]Write, error) {
	text, err := os.ReadFile(s.auditLogPath())
	if err != nil {
		return nil, fmt.Errorf("read the audit log (is Options.Audit set?): %w", err)
	}
	var writes []Write
	// The last line may be half written.
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var e struct {
			Verb, UserAgent          string
			RequestReceivedTimestamp time.Time
			User                     struct{ Username string }
			ObjectRef                struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus           struct{ Code int }
			RequestObject            json.RawMessage
		}
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		// Asking what one may do is sent as a create, and stores nothing.
		if e.ObjectRef.Resource == "selfsubjectaccessreviews" {
			continue
		}
		writes = append(writes, Write{
			Time: e.RequestReceivedTimestamp, User: e.User.Username, UserAgent: e.UserAgent, Verb: e.Verb,
			Resource: e.ObjectRef.Resource, Subresource: e.ObjectRef.Subresource,
			Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name,
			Code: e.ResponseStatus.Code, Body: e.RequestObject,
		})
	}
	return writes, nil
}

func (s *Sandbox) auditPolicyPath() string { return filepath.Join(s.Dir, "audit-policy.yaml") }
func (s *Sandbox) auditLogPath() string    { return filepath.Join(s.Dir, "audit.log") }
