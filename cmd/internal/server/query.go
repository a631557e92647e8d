package server

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"

	"github.com/opslog/opslog/executor/explain"
)

// A query reads a request's parameters, and keeps the first error.
type query struct {
	request *http.Request
	values  url.Values
	err     error
}

func (q *query) check(name string, err error) {
	if err != nil {
		q.err = cmp.Or(q.err, explain.Invalid("%s: %s", name, err))
	}
}

func (q *query) subject() explain.Subject {
	return explain.Subject{Namespace: q.values.Get("namespace"), Op: q.values.Get("op"), Cluster: q.values.Get("cluster")}
}

func (q *query) clock(s *server) explain.Clock {
	text := q.values.Get("now")
	if text == "" {
		return explain.Clock{Now: s.Now().UTC(), NowSource: s.NowSource}
	}
	now, err := explain.ParseTime(text)
	q.check("now", err)
	return explain.Clock{Now: now, NowSource: explain.NowGiven}
}

func (q *query) point(name string) explain.Point {
	if q.values.Get(name) == "" {
		return explain.Point{}
	}
	point, err := explain.ParsePoint(q.values.Get(name))
	q.check(name, err)
	return point
}

func (q *query) count(name string, fallback, limit int) int {
	text := q.values.Get(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > limit {
		q.check(name, explain.Invalid("%q is not a number from 1 to %d", text, limit))
	}
	return n
}

func (q *query) flag(name string) bool {
	on, err := strconv.ParseBool(cmp.Or(q.values.Get(name), "false"))
	if err != nil {
		q.check(name, explain.Invalid("%q is neither true nor false", q.values.Get(name)))
	}
	return on
}
