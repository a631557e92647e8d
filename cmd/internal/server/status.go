package server

import (
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

//go:embed openapi.yaml
var openAPI string

func (s *server) status(*query) (any, error) {
	status := client.Status{Site: s.Site, Mode: s.Mode, Version: s.Version, Planner: s.Planner.Version, Ready: s.Ready() == nil}
	status.Kubernetes, status.StaleSince = s.Kubernetes, s.staleSince()
	if status.Yielded = s.Yielded(); status.Yielded != "" {
		status.Mode = record.ModeObserve
	}
	if s.Role != nil {
		status.Role = s.Role()
	}
	end, err := s.Views.Cursor()
	status.Head, status.Log = end.Seq, end.Log
	return status, err
}

// staleSince returns when the views ceased to follow Kubernetes, or zero. A standby is not ready either, and its views are current.
func (s *server) staleSince() time.Time {
	if s.Ready() != nil && s.Stalled != nil {
		if since, stalled := s.Stalled(); stalled {
			return since.UTC()
		}
	}
	return time.Time{}
}

func (s *server) readyz(w http.ResponseWriter, _ *http.Request) {
	if err := s.Ready(); err != nil {
		client.WriteError(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "ok\n")
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = io.WriteString(w, openAPI)
}

func (s *server) sites(*query) (any, error) { return explain.Sites{Items: []explain.Site{}}, nil }

// checkSite refuses a question that is meant for another site.
func (s *server) checkSite(q *query) error {
	if site := q.values.Get("site"); !s.atHub && site != "" && site != s.Site {
		return fmt.Errorf("site %q %w: this is no hub, and has only the log of site %q", site, explain.ErrNotFound, s.Site)
	}
	return nil
}
