package api

import "github.com/opslog/opslog/executor/explain"

func (s *server) lanes(q *query) (any, error) {
	window := explain.Window{Since: q.point("since"), Tail: q.count("tail", 0, maxPage), Limit: q.count("limit", defaultPage, maxPage)}
	if q.err != nil {
		return nil, q.err
	}
	return explain.Chart(s.Views, q.subject(), window)
}
