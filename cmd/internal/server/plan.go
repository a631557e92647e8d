package server

import (
	"io"
	"strings"

	"github.com/opslog/opslog/executor/dryrun"
)

func (s *server) planOp(q *query) (any, error) {
	clock := q.clock(s)
	if q.err != nil {
		return nil, q.err
	}
	return dryrun.OfOp(q.request.Context(), s.Views, q.subject(), clock, s.planChecks...)
}

func (s *server) planRequest(q *query) (any, error) {
	body, err := io.ReadAll(io.LimitReader(q.request.Body, dryrun.MaxRequestBytes+1))
	q.check("the body", err)
	clock, namespace := q.clock(s), q.subject().Namespace
	if q.err != nil {
		return nil, q.err
	}
	return dryrun.OfRequest(q.request.Context(), s.Views, namespace, body, clock, s.planChecks...)
}

func (s *server) undo(q *query) (any, error) {
	clock, options := q.clock(s), dryrun.UndoOptions{Force: q.flag("force"), Annotations: map[string]string{}}
	for _, pair := range q.values["annotation"] {
		key, value, _ := strings.Cut(pair, "=")
		options.Annotations[key] = value
	}
	if q.err != nil {
		return nil, q.err
	}
	return dryrun.Reverse(q.request.Context(), s.Views, q.subject(), options, clock)
}
