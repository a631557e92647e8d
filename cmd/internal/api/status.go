package api

import (
	_ "embed"
	"io"
	"net/http"

	"github.com/opslog/opslog/cmd/internal/kubeconfig"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

//go:embed openapi.yaml
var openAPI string

// Status says which log an engine serves, and how far.
type Status struct {
	// Head is the last record in the views.
	Head    uint64      `json:"head"`
	Site    string      `json:"site"`
	Mode    record.Mode `json:"mode"`
	Version string      `json:"version"`
	Log     string      `json:"log"`
	Planner int         `json:"planner"`
	Ready   bool        `json:"ready"`
	Role    string      `json:"role,omitempty"`
	// Yielded says why Mode is observe, though the engine was asked to operate.
	Yielded string `json:"yielded,omitempty"`
	// Kubernetes is absent at a hub and for a file.
	Kubernetes kubeconfig.Identity `json:"kubernetes,omitzero"`
}

// The roles of an engine. A standby serves reads and writes nothing.
const (
	RoleActive  = "active"
	RoleStandby = "standby"
)

func (s *server) status(*query) (any, error) {
	status := Status{Site: s.Site, Mode: s.Mode, Version: s.Version, Planner: s.Planner.Version, Ready: s.Ready() == nil}
	status.Kubernetes = s.Kubernetes
	if status.Yielded = s.Yielded(); status.Yielded != "" {
		status.Mode = record.ModeObserve
	}
	if s.Role != nil {
		status.Role = s.Role()
	}
	err := s.Views.Read(func(tx *store.Tx) error {
		cursor := tx.Cursor()
		status.Head, status.Log = cursor.Seq, cursor.Log
		return nil
	})
	return status, err
}

func (s *server) readyz(w http.ResponseWriter, _ *http.Request) {
	if err := s.Ready(); err != nil {
		writeError(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "ok\n")
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = io.WriteString(w, openAPI)
}
