package server

import (
	"errors"

	"github.com/opslog/opslog/executor/explain"
)

func (s *server) opsRollouts(q *query) (any, error) {
	query := explain.OpsRolloutQuery{
		Namespace: q.values.Get("namespace"), Name: q.values.Get("name"), ID: q.values.Get("id"), Targets: q.flag("targets"),
	}
	clock := q.clock(s)
	if q.err != nil {
		return nil, q.err
	}
	return explain.ListOpsRollouts(s.Views, query, clock)
}

// tenantOpsRollouts goes by views that leave out any OpsRollout which reaches beyond the tenant's namespaces.
func (s *server) tenantOpsRollouts(q *query) (any, error) {
	namespaces, err := s.scope(q)
	if err != nil {
		return nil, err
	}
	all := explain.OpsRollouts{Items: []explain.OpsRollout{}, Clock: q.clock(s)}
	for _, namespace := range namespaces {
		q.values.Set("namespace", namespace)
		some, err := s.opsRollouts(q)
		if err != nil {
			return nil, err
		}
		all.Items = append(all.Items, some.(explain.OpsRollouts).Items...)
	}
	return all, nil
}

// opsRollouts gives an item for each site that has one.
func (h *hub) opsRollouts(q *query) (any, error) {
	logs, err := h.current(q)
	all := explain.OpsRollouts{Items: []explain.OpsRollout{}, Clock: q.clock(h.server)}
	for _, l := range logs {
		some, err := askOf[explain.OpsRollouts](h, l, q, (*server).opsRollouts)
		if errors.Is(err, errUnavailable) {
			// Sites lacks it, which tells a site that cannot be read from one that has none.
			continue
		} else if err != nil {
			return nil, err
		}
		for _, rollout := range some.Items {
			rollout.Site = l.Name
			all.Items = append(all.Items, rollout)
		}
		all.Sites = append(all.Sites, l.Site)
	}
	return all, err
}
