package server

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/server/auth"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// never is after every record, and so hides them all.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// forPresentTenants is forTenants, with views of its own for each request.
func (s *server) forPresentTenants() map[string]http.Handler {
	handlers := s.forTenants()
	for route := range handlers {
		handlers[route] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			t := &server{Options: s.Options}
			t.Views = s.tenantViews(r)
			t.forTenants()[route].ServeHTTP(w, r)
		})
	}
	return handlers
}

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
			return o.Namespace == m.Cluster.Namespace && former(seen) && (!o.Gone || o.Kind == record.KindOpsRequest)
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
