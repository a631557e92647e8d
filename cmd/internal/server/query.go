package server

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

// A query reads a request's parameters, and keeps the first error.
type query struct {
	request *http.Request
	values  url.Values
	err     error
}

func newQuery(r *http.Request) *query { return &query{request: r, values: r.URL.Query()} }

func (q *query) check(name string, err error) {
	if err != nil {
		q.err = cmp.Or(q.err, explain.Invalid("%s: %s", name, err))
	}
}

func (q *query) subject() explain.Subject {
	return explain.Subject{Namespace: q.values.Get("namespace"), Op: q.values.Get("op"), Cluster: q.values.Get("cluster")}
}

func (q *query) clock(s *server) explain.Clock {
	if q.values.Get("now") == "" {
		return explain.Clock{Now: s.Now().UTC(), NowSource: s.NowSource}
	}
	return explain.Clock{Now: q.time("now"), NowSource: explain.NowGiven}
}

func (q *query) window() explain.Window {
	return explain.Window{Since: q.point("since"), Tail: q.count("tail", 0, maxPage), Limit: q.count("limit", defaultPage, maxPage)}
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

// list returns a parameter's values, or nil. A form sends its blank fields too.
func (q *query) list(name string) []string {
	if values := slices.DeleteFunc(slices.Clone(q.values[name]), func(value string) bool { return value == "" }); len(values) > 0 {
		return values
	}
	return nil
}

func (q *query) time(name string) (t time.Time) {
	if text := q.values.Get(name); text != "" {
		var err error
		t, err = explain.ParseTime(text)
		q.check(name, err)
	}
	return t
}
