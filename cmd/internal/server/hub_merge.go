package server

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/executor/explain"
)

func (h *hub) sites(q *query) (any, error) {
	logs, err := h.asked(q)
	sites := explain.Sites{Hub: true, Items: []explain.Site{}}
	for _, l := range logs {
		sites.Items = append(sites.Items, l.Site)
	}
	return sites, err
}

// status counts the records of all logs as its head, so that it changes whenever one does.
func (h *hub) status(q *query) (any, error) {
	logs, err := h.asked(q)
	status := client.Status{Mode: h.Mode, Version: h.Version, Planner: h.Planner.Version, Ready: h.Ready() == nil}
	for _, l := range logs {
		if status.Head += l.Folded; len(q.list("site")) == 1 {
			status.Site, status.Log, status.Mode = l.Name, l.Log, l.Mode
		}
	}
	return status, err
}

// current returns the logs that a query names, or else those that are followed.
func (h *hub) current(q *query) ([]HubLog, error) {
	logs, err := h.asked(q)
	return slices.DeleteFunc(logs, func(l HubLog) bool { return q.list("site") == nil && !l.followed() }), err
}

// askOf puts a query to one log.
func askOf[T any](h *hub, l HubLog, q *query, answer func(*server, *query) (any, error)) (typed T, err error) {
	err = h.use(l, func(s *server) error {
		body, err := answer(s, q)
		typed, _ = body.(T)
		return err
	})
	return typed, err
}

func (h *hub) clusters(q *query) (any, error) {
	logs, err := h.current(q)
	all := explain.Clusters{Items: []explain.Cluster{}}
	for _, l := range logs {
		some, err := askOf[explain.Clusters](h, l, q, (*server).clusters)
		if err != nil && !errors.Is(err, errUnavailable) {
			return nil, err
		}
		for _, cluster := range some.Items {
			cluster.Site = l.Name
			all.Items = append(all.Items, cluster)
		}
	}
	return all, err
}

func (h *hub) why(q *query) (any, error) {
	logs, err := h.current(q)
	switch subject := q.subject(); {
	case subject.Op != "":
		logs = []HubLog{{}}
		logs[0], err = h.one(q)
	case subject.Cluster != "" && err == nil:
		logs, err = h.having(logs, subject)
	}
	clock := q.clock(h.server)
	if err := cmp.Or(err, q.err); err != nil {
		return nil, err
	}
	var answers []explain.Answer
	for _, l := range logs {
		some, err := askOf[explain.Answer](h, l, q, (*server).why)
		// One site's trouble must not hide the ops of the others. Its state shows it.
		if skipped := len(logs) > 1 && errors.Is(err, errUnavailable); err != nil && !skipped {
			return nil, err
		}
		some.At(l.Site)
		for i := range some.Failed {
			some.Failed[i].Site = l.Name
		}
		answers = append(answers, some)
	}
	return explain.Merge(clock, answers), nil
}

func (h *hub) timeline(q *query) (any, error) {
	l, err := h.one(q)
	if err != nil {
		return nil, err
	}
	timeline, err := askOf[explain.Timeline](h, l, q, (*server).timeline)
	if timeline.Site = &l.Site; timeline.Op != nil {
		timeline.Op.Site = l.Name
	}
	return timeline, err
}

// replay gives a page of one log at a time. Its cursor is that log's name, a slash, and the cursor within it.
func (h *hub) replay(q *query) (any, error) {
	logs, err := h.asked(q)
	if q.subject().Named() {
		logs = []HubLog{{}}
		logs[0], err = h.one(q)
	}
	if err != nil {
		return nil, err
	}
	name, within, _ := strings.Cut(q.values.Get("cursor"), "/")
	at := slices.IndexFunc(logs, func(l HubLog) bool { return name == "" || l.Name == name })
	switch {
	case len(logs) == 0:
		return nil, fmt.Errorf("a site is %w: none is enrolled", explain.ErrNotFound)
	case at < 0:
		return nil, explain.Invalid("%.80q is not a cursor that a replay gave", q.values.Get("cursor"))
	}
	q.values.Set("cursor", within)
	report, err := askOf[explain.Report](h, logs[at], q, (*server).replay)
	report.At(logs[at].Name)
	if report.Next != "" {
		report.Next = logs[at].Name + "/" + report.Next
	} else if at+1 < len(logs) {
		report.Next = logs[at+1].Name + "/"
	}
	return report, err
}
