package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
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

// tenantRoutes says how each route answers a tenant: a user who may not read every
// namespace. A route that is not listed refuses them, so a new one starts closed.
func (s *server) tenantRoutes(r *http.Request) routes {
	t := &server{Options: s.Options, tenant: true}
	t.Views = s.tenantViews(r)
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
	all := t.routes()
	open := routes{
		"GET /api/v1/clusters":      t.json(t.tenantClusters),
		"GET /api/v1/opsrollouts":   t.json(t.tenantOpsRollouts),
		"GET /api/v1/why":           t.json(t.tenantWhy),
		"GET /api/v1/timeline":      t.json(t.inNamespace(t.timeline)),
		"GET /api/v1/lanes":         t.json(t.inNamespace(t.lanes)),
		"GET /api/v1/logs":          t.json(t.inNamespace(t.logs)),
		"GET /api/v1/report":        t.json(t.inNamespace(t.report)),
		"GET /api/v1/replay":        t.json(t.inNamespace(t.replay)),
		"GET /api/v1/moment":        t.json(t.inNamespace(t.tenantMoment)),
		"GET /api/v1/plan":          t.json(t.inNamespace(t.planOp)),
		"POST /api/v1/plan":         t.json(t.inNamespace(t.planRequest)),
		"GET /api/v1/undo":          t.json(t.inNamespace(t.undo)),
		"GET /api/v1/records/{seq}": t.json(t.tenantRecord),
	}
	// These tell of no namespace, or narrow their answer to what is visible.
	open["GET /readyz"] = all["GET /readyz"]
	for _, name := range []string{"openapi.yaml", "status", "viewer", "sites"} {
		open["GET /api/v1/"+name] = all["GET /api/v1/"+name]
	}
	for _, name := range []string{"audit", "audit.csv"} {
		open["GET /api/v1/"+name] = t.onlyIf(t.readsAsked, all["GET /api/v1/"+name])
	}
	for _, name := range []string{"checkpoint", "verify", "export"} {
		open["GET /api/v1/"+name] = t.onlyIf(t.readsAny, all["GET /api/v1/"+name])
	}
	return open
}

// onlyIf answers a request with the error of check, if it has one.
func (s *server) onlyIf(check func(*query) error, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := check(newQuery(r)); err != nil {
			s.fail(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// authorize gives a request to the route's own handler or, if a tenant made it, to the one for tenants.
func (s *server) authorize(own http.Handler, forTenant func(*http.Request) routes) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if all, err := readsAll(r); err != nil {
			s.fail(w, err)
		} else if all {
			own.ServeHTTP(w, r)
		} else if narrowed := forTenant(r)[r.Pattern]; narrowed != nil {
			narrowed.ServeHTTP(w, r)
		} else {
			_, path, _ := strings.Cut(r.Pattern, " ")
			s.fail(w, fmt.Errorf("%w: %s is only for those who may list OpsRequests in every namespace", errForbidden, path))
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

// allTheirs returns a tenant's namespaces. It refuses one who has none, to whom an empty answer would say that all is well.
func (s *server) allTheirs(q *query) ([]string, error) {
	namespaces, err := s.readable(q)
	if err == nil && len(namespaces) == 0 {
		err = fmt.Errorf("%w: %s may list OpsRequests in no namespace that has a history", errForbidden, q.user().Name())
	}
	return namespaces, err
}

func (s *server) readsAny(q *query) error {
	_, err := s.allTheirs(q)
	return err
}

// readsAsked refuses a filter that names a namespace which is not the tenant's.
func (s *server) readsAsked(q *query) error {
	asked := q.list("namespace")
	if len(asked) == 0 {
		return s.readsAny(q)
	}
	for _, namespace := range asked {
		if err := q.checkReads(namespace); err != nil {
			return err
		}
	}
	return nil
}

func (q *query) checkReads(namespace string) error {
	allowed, err := q.user().Reads(q.request.Context(), namespace)
	if err == nil && !allowed {
		err = fmt.Errorf("%w: %s may not list OpsRequests in namespace %q", errForbidden, q.user().Name(), namespace)
	}
	return err
}

// scope returns the namespace that a tenant asked for, or all of theirs. Without an error there is at least one.
func (s *server) scope(q *query) ([]string, error) {
	if namespace := q.values.Get("namespace"); namespace != "" {
		return []string{namespace}, q.checkReads(namespace)
	}
	return s.allTheirs(q)
}

// visible returns the namespaces that the asker may see. For a tenant it is never nil, which would mean all.
func (s *server) visible(q *query) (audit.Namespaces, error) {
	if !s.tenant {
		return nil, nil
	}
	namespaces, err := s.readable(q)
	return append(audit.Namespaces{}, namespaces...), err
}

// inNamespace pins a question to one of the tenant's namespaces before it is answered.
func (s *server) inNamespace(answer func(*query) (any, error)) func(*query) (any, error) {
	return func(q *query) (any, error) {
		switch namespaces, err := s.scope(q); {
		case err != nil:
			return nil, err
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
	namespaces, err := s.allTheirs(q)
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
	if hidden := err == nil && !shown; hidden || errors.Is(err, store.ErrNoRecord) {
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

// never is after every record, and so hides them all.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// tenantViews returns the views without what the tenant's namespaces held before they were last created.
// Rights go by a namespace's name, and the log outlives the namespace.
func (s *server) tenantViews(r *http.Request) *store.Store {
	if s.Views == nil {
		return nil
	}
	user, known := auth.UserOf(r.Context()), map[string]time.Time{}
	return s.Views.Since(func(namespace string) time.Time {
		if _, asked := known[namespace]; !asked {
			// Every route has checked its namespaces by now, and has reported any error.
			if created, allowed, _ := user.ReadsSince(r.Context(), namespace); allowed {
				known[namespace] = created
			} else {
				known[namespace] = never
			}
		}
		return known[namespace]
	})
}

// withoutFormerObjects takes out of a moment the deletions of an earlier namespace's objects. It refuses one that rests on more of them.
func (s *server) withoutFormerObjects(m explain.Moment) (explain.Moment, error) {
	err := s.Views.Read(func(tx *store.Tx) error {
		former := func(seen explain.Seen) bool { return tx.Hides(seen.Seq) }
		needed := func(seen explain.Seen) bool {
			o := seen.Object
			onlyDeletion := o.Gone && o.Kind != record.KindOpsRequest
			return o.Namespace == m.Cluster.Namespace && former(seen) && !onlyDeletion
		}
		if tx.Hides(m.Seq) || slices.ContainsFunc(m.Objects, needed) {
			return fmt.Errorf("%w: that moment tells of an earlier namespace of the same name", errForbidden)
		}
		m.Objects = slices.DeleteFunc(m.Objects, former)
		return nil
	})
	return m, err
}

// notOfFormerCluster refuses a plan while the views lag, and still take an earlier namespace's Cluster for a live one.
func (s *server) notOfFormerCluster(op *opsv1.OpsRequest) error {
	return s.Views.Read(func(tx *store.Tx) error {
		row, found := tx.Object(record.Ref{Kind: record.KindCluster, Namespace: op.Namespace, Name: op.Spec.ClusterName})
		if found && !row.Gone && tx.Hides(row.Seq) {
			return fmt.Errorf("the Cluster %q is %w", op.Spec.ClusterName, explain.ErrNotFound)
		}
		return nil
	})
}

// staysInNamespace refuses a restore from elsewhere, since its plan tells of the Backup.
func staysInNamespace(op *opsv1.OpsRequest) error {
	var sources []string
	if restore := op.Spec.Restore; restore != nil {
		sources = append(sources, restore.BackupNamespace)
	}
	for _, s := range op.Spec.HorizontalScaling {
		if from, _ := s.ScaleOut.Backup(); from != nil {
			sources = append(sources, from.Namespace)
		}
	}
	if slices.ContainsFunc(sources, func(namespace string) bool { return namespace != "" && namespace != op.Namespace }) {
		return fmt.Errorf("%w: a restore from another namespace is planned only for those who may list OpsRequests in every namespace",
			errForbidden)
	}
	return nil
}
