// Package server is the HTTP API of an engine or a hub.
//
// To add a route, write a method of server, list it in routes and describe it
// in openapi.yaml. A test holds the list and the description together. Behind a
// login it is for those who read every namespace, until tenantRoutes lists it.
package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/cmd/internal/server/auth"
	"github.com/opslog/opslog/cmd/internal/tails"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
)

// Options is what a handler serves. Only Views is required.
type Options struct {
	Views *store.Store
	// Ready says why the views may lag the cluster, or returns nil.
	Ready func() error
	// Stalled, if set, says whether and since when the log's writer has been cut off from Kubernetes or from its log.
	Stalled func() (since time.Time, stalled bool)
	// Kubernetes says which Kubernetes cluster an engine watches.
	Kubernetes kubeconfig.Identity
	// Role, if set, returns RoleActive or RoleStandby.
	Role func() string
	Now  func() time.Time
	// NowSource says where Now comes from. The default is explain.NowEngine.
	NowSource string
	// Snapshot says that the views were made from the last version of each object, and so hold no history.
	Snapshot bool
	Site     string
	Mode     record.Mode
	Version  string
	// Yielded says why an engine in operate mode only observes, or returns "".
	Yielded func() string
	// Damaged is called when a read finds that the views must be rebuilt.
	Damaged func(error)
	// Planner is the one that replays. The default is this release's.
	Planner replay.Planner
	// Signer signs and verifies the log behind Views. It is nil where there is none, as for a file.
	Signer *audit.Signer
	// Tails returns what is kept of the logs of a Cluster's pods. It is nil at a hub, and for a file.
	Tails func(record.Key) tails.Kept
}

type server struct {
	Options
	// tenant says that it answers a user who may not read every namespace. planChecks limit what they may plan.
	tenant     bool
	planChecks []dryrun.Check
	// atHub says that it has no log of its own. An audit then covers auditSites.
	atHub      bool
	auditSites []audit.Site
}

// routes holds handlers by "METHOD PATH".
type routes map[string]http.Handler

func (s *server) routes() routes {
	return routes{
		"GET /readyz":               http.HandlerFunc(s.readyz),
		"GET /api/v1/openapi.yaml":  http.HandlerFunc(serveOpenAPI),
		"GET /api/v1/status":        s.json(s.status),
		"GET /api/v1/viewer":        s.json(s.viewer),
		"GET /api/v1/clusters":      s.json(s.clusters),
		"GET /api/v1/opsrollouts":   s.json(s.opsRollouts),
		"GET /api/v1/sites":         s.json(s.sites),
		"GET /api/v1/why":           s.json(s.why),
		"GET /api/v1/timeline":      s.json(s.timeline),
		"GET /api/v1/lanes":         s.json(s.lanes),
		"GET /api/v1/logs":          s.json(s.logs),
		"GET /api/v1/report":        s.json(s.report),
		"GET /api/v1/replay":        s.json(s.replay),
		"GET /api/v1/moment":        s.json(s.moment),
		"POST /api/v1/what-if":      s.json(s.whatIf),
		"GET /api/v1/plan":          s.json(s.planOp),
		"POST /api/v1/plan":         s.json(s.planRequest),
		"GET /api/v1/undo":          s.json(s.undo),
		"GET /api/v1/records/{seq}": s.json(s.record),
		"GET /api/v1/audit":         s.json(s.auditPage),
		"GET /api/v1/audit.csv":     s.stream("text/csv; charset=utf-8", "opslog-audit.csv", s.auditCSV),
		"GET /api/v1/checkpoint":    s.json(s.checkpoint),
		"GET /api/v1/verify":        s.json(s.verify),
		"GET /api/v1/log":           s.stream("application/jsonl", "opslog-log.jsonl", s.log),
		"GET /api/v1/export":        s.stream("application/jsonl", "opslog.bundle", s.export),
		"POST /api/v1/commands":     s.json(refuseCommand),
		"GET /api/v1/delivery":      s.json(s.delivery),
		"GET /api/v1/objects":       s.json(s.objects),
	}
}

// NewHandler returns the API. It answers only requests that carry an auth.User
// or are addressed to a loopback name, so it stays closed if it is served unguarded.
func NewHandler(options Options) http.Handler {
	s := newServer(options)
	return s.handler(s.routes(), s.tenantRoutes)
}

func newServer(options Options) *server {
	s := &server{Options: options}
	s.NowSource = cmp.Or(s.NowSource, explain.NowEngine)
	if s.Now == nil {
		s.Now = time.Now
	}
	if s.Ready == nil {
		s.Ready = func() error { return nil }
	}
	if s.Yielded == nil {
		s.Yielded = func() string { return "" }
	}
	if s.Planner.Plan == nil {
		s.Planner = replay.Current()
	}
	return s
}

func (s *server) handler(all routes, forTenant func(*http.Request) routes) http.Handler {
	mux, methods, limits := http.NewServeMux(), map[string][]string{}, newLimits()
	for _, pattern := range slices.Sorted(maps.Keys(all)) {
		method, path, _ := strings.Cut(pattern, " ")
		mux.Handle(pattern, limits.limit(path, s.authorize(all[pattern], forTenant)))
		methods[path] = append(methods[path], method)
	}
	for path, allowed := range methods {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			client.WriteError(w, http.StatusMethodNotAllowed, fmt.Sprintf("%s takes %s", path, strings.Join(allowed, ", ")))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		client.WriteError(w, http.StatusNotFound, "no such route; /api/v1/openapi.yaml lists them")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if auth.UserOf(r.Context()) == nil && !auth.LoopbackHost(r.Host) {
			client.WriteError(w, http.StatusForbidden, auth.WrongHost)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// json serves what answer returns, or its error.
func (s *server) json(answer func(*query) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.Ready(); err != nil {
			w.Header().Set(client.HeaderNotReady, url.QueryEscape(err.Error()))
		}
		if s.Yielded() != "" {
			w.Header().Set(client.HeaderYielded, "true")
		}
		q := newQuery(r)
		var body any
		err := s.checkSite(q)
		if err == nil {
			body, err = answer(q)
		}
		if err != nil {
			s.fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // It fails only once the client has left.
	})
}

func (s *server) fail(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, store.ErrDamaged):
		status = http.StatusServiceUnavailable
		if s.Damaged != nil {
			s.Damaged(err)
		}
	case errors.Is(err, auth.ErrUnchecked), errors.Is(err, errUnavailable):
		status = http.StatusServiceUnavailable
	case errors.Is(err, audit.ErrForbidden):
		status = http.StatusForbidden
	case errors.Is(err, explain.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, explain.ErrInvalid), errors.Is(err, replay.ErrBadPatch):
		status = http.StatusBadRequest
	}
	client.WriteError(w, status, err.Error())
}
