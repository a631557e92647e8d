package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/server/auth"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

var (
	errForbidden = audit.ErrForbidden
	// errNotReady stands in for the real reason, which can name a namespace.
	errNotReady = errors.New("the engine is not ready")
)

// forTenants says how each route answers a tenant: a user who may not read every
// namespace. A route that is not listed refuses them, so a new one starts closed.
func (s *server) forTenants() map[string]http.Handler {
	t := &server{Options: s.Options}
	t.planChecks = []dryrun.Check{staysInNamespace, t.notOfFormerCluster}
	t.Ready = func() error {
		if s.Ready() != nil {
			return errNotReady
		}
		return nil
	}
	// The cause may name another tenant's op.
	t.Yielded = func() string {
		if s.Yielded() != "" {
			return "KubeBlocks' ops controller is on"
		}
		return ""
	}
	audits := auditor{t, t.tenantNamespaces}.byPath()
	return map[string]http.Handler{
		"GET /readyz":               http.HandlerFunc(t.readyz),
		"GET /api/v1/openapi.yaml":  http.HandlerFunc(serveOpenAPI),
		"GET /api/v1/status":        t.json(t.status),
		"GET /api/v1/viewer":        t.json(t.viewer),
		"GET /api/v1/sites":         t.json(t.sites),
		"GET /api/v1/clusters":      t.json(t.tenantClusters),
		"GET /api/v1/why":           t.json(t.tenantWhy),
		"GET /api/v1/timeline":      t.json(t.inNamespace(t.timeline)),
		"GET /api/v1/lanes":         t.json(t.inNamespace(t.lanes)),
		"GET /api/v1/replay":        t.json(t.inNamespace(t.replay)),
		"GET /api/v1/moment":        t.json(t.inNamespace(t.tenantMoment)),
		"GET /api/v1/plan":          t.json(t.inNamespace(t.planOp)),
		"POST /api/v1/plan":         t.json(t.inNamespace(t.planRequest)),
		"GET /api/v1/undo":          t.json(t.inNamespace(t.undo)),
		"GET /api/v1/records/{seq}": t.json(t.tenantRecord),
		"GET /api/v1/audit":         audits["/api/v1/audit"],
		"GET /api/v1/audit.csv":     audits["/api/v1/audit.csv"],
		"GET /api/v1/checkpoint":    audits["/api/v1/checkpoint"],
		"GET /api/v1/verify":        audits["/api/v1/verify"],
		"GET /api/v1/export":        audits["/api/v1/export"],
	}
}

func (a auditor) byPath() map[string]http.Handler {
	handlers := map[string]http.Handler{}
	for _, r := range a.routes() {
		handlers[r.path] = r.handler
	}
	return handlers
}

// authorize gives a request to the route's own handler or, if a tenant made it, to the one for tenants.
func (s *server) authorize(r route, forTenants http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch all, err := readsAll(request); {
		case err != nil:
			s.fail(w, err)
		case all:
			r.handler.ServeHTTP(w, request)
		case forTenants != nil:
			forTenants.ServeHTTP(w, request)
		default:
			s.fail(w, fmt.Errorf("%w: %s is only for those who may list OpsRequests in every namespace", errForbidden, r.path))
		}
	})
}

// Unavailable answers every request with 503. Only those who read every namespace are told the cause.
func Unavailable(cause func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		told := errNotReady
		if all, _ := readsAll(r); all {
			told = cause()
		}
		client.WriteError(w, http.StatusServiceUnavailable, told.Error())
	})
}

func readsAll(r *http.Request) (bool, error) {
	if user := auth.UserOf(r.Context()); user != nil {
		return user.Reads(r.Context(), "")
	}
	return true, nil
}

// Viewer says who is asking, and what they are shown.
type Viewer struct {
	// User is empty where there is no login.
	User          string `json:"user"`
	AllNamespaces bool   `json:"allNamespaces"`
	// Namespaces, unless the user reads all, are those that have a history and that they may read.
	Namespaces []string `json:"namespaces"`
	explain.Clock
}

func (s *server) viewer(q *query) (any, error) {
	viewer := Viewer{Namespaces: []string{}, Clock: q.clock(s)}
	var err error
	if user := q.user(); user != nil {
		viewer.User = user.Name()
	}
	if viewer.AllNamespaces, err = readsAll(q.request); err == nil && !viewer.AllNamespaces {
		viewer.Namespaces, err = s.readable(q)
	}
	return viewer, cmp.Or(err, q.err)
}

func (q *query) user() *auth.User { return auth.UserOf(q.request.Context()) }

func (s *server) readable(q *query) ([]string, error) {
	namespaces, err := store.Get(s.Views, func(tx *store.Tx) ([]string, error) { return tx.Namespaces(), nil })
	if err != nil {
		return nil, err
	}
	return q.user().Readable(q.request.Context(), namespaces)
}

// scope returns the namespace that a tenant asked for, or all of theirs.
func (s *server) scope(q *query) ([]string, error) {
	namespace := q.values.Get("namespace")
	if namespace == "" {
		return s.readable(q)
	}
	allowed, err := q.user().Reads(q.request.Context(), namespace)
	if err == nil && !allowed {
		err = fmt.Errorf("%w: %s may not list OpsRequests in namespace %q", errForbidden, q.user().Name(), namespace)
	}
	return []string{namespace}, err
}

// tenantNamespaces is never nil, which would mean all.
func (s *server) tenantNamespaces(q *query) (audit.Namespaces, error) {
	namespaces, err := s.readable(q)
	return append(audit.Namespaces{}, namespaces...), err
}

// inNamespace pins a question to one of the tenant's namespaces before it is answered.
func (s *server) inNamespace(answer func(*query) (any, error)) func(*query) (any, error) {
	return func(q *query) (any, error) {
		switch namespaces, err := s.scope(q); {
		case err != nil:
			return nil, err
		case len(namespaces) == 0:
			return nil, fmt.Errorf("%w: %s may list OpsRequests in no namespace that has a history", errForbidden, q.user().Name())
		case len(namespaces) > 1:
			return nil, explain.Invalid("name one of your namespaces: %s", strings.Join(namespaces, ", "))
		default:
			q.values.Set("namespace", namespaces[0])
			return answer(q)
		}
	}
}

func (s *server) tenantClusters(q *query) (any, error) {
	namespaces, err := s.scope(q)
	if err != nil {
		return nil, err
	}
	all := explain.Clusters{Items: []explain.Cluster{}}
	for _, namespace := range namespaces {
		some, err := explain.ListClusters(s.Views, namespace)
		if err != nil {
			return nil, err
		}
		all.Items = append(all.Items, some.Items...)
	}
	return all, nil
}

func (s *server) tenantWhy(q *query) (any, error) {
	if q.subject() != (explain.Subject{}) {
		return s.inNamespace(s.why)(q)
	}
	clock := q.clock(s)
	namespaces, err := s.readable(q)
	if err := cmp.Or(q.err, err); err != nil {
		return nil, err
	}
	answers := make([]explain.Answer, len(namespaces))
	for i, namespace := range namespaces {
		if answers[i], err = explain.Why(s.Views, explain.Subject{Namespace: namespace}, clock); err != nil {
			return nil, err
		}
	}
	return s.markStale(explain.Merge(clock, answers)), nil
}

func (s *server) tenantMoment(q *query) (any, error) {
	if at := q.point("at"); at.Seq != 0 {
		if err := s.checkRecord(q, at.Seq); err != nil {
			return nil, err
		}
	}
	answer, err := s.moment(q)
	if err != nil {
		return nil, err
	}
	// A Cluster can name a ServiceDescriptor of any namespace.
	m := answer.(explain.Moment)
	m.Objects = slices.DeleteFunc(m.Objects, func(seen explain.Seen) bool {
		return seen.Object.Namespace != "" && seen.Object.Namespace != m.Cluster.Namespace
	})
	return m, nil
}

func (s *server) tenantRecord(q *query) (any, error) {
	if seq, err := strconv.ParseUint(q.request.PathValue("seq"), 10, 64); err == nil {
		if err := s.checkRecord(q, seq); err != nil {
			return nil, err
		}
	}
	return s.record(q)
}

// checkRecord gives one answer for a record that is hidden and for one that does not exist.
func (s *server) checkRecord(q *query, seq uint64) error {
	r, err := store.Get(s.Views, func(tx *store.Tx) (*record.Record, error) { return tx.Record(seq) })
	shown := false
	if err == nil {
		shown, err = s.shows(q, r)
	}
	if err == nil && !shown || errors.Is(err, store.ErrNoRecord) {
		return fmt.Errorf("record %d: %w among those that you may read", seq, explain.ErrNotFound)
	}
	return err
}

// shows reports whether a tenant may see a record. One of no namespace, such as a definition, is for every tenant.
func (s *server) shows(q *query, r *record.Record) (bool, error) {
	namespaces := audit.NamespacesIn(r)
	if len(namespaces) == 0 {
		readable, err := s.readable(q)
		return len(readable) > 0, err
	}
	readable, err := q.user().Readable(q.request.Context(), namespaces)
	return len(readable) == len(namespaces), err
}
