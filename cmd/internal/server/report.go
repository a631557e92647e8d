package server

import (
	"cmp"
	"slices"
	"time"

	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/postmortem"
)

func (s *server) report(q *query) (any, error) { return s.reportAsOf(q, s.staleSince()) }

// reportAsOf takes the time since which the views may have missed something, or zero.
func (s *server) reportAsOf(q *query, staleSince time.Time) (postmortem.Report, error) {
	asked := postmortem.Query{Subject: q.subject(), Since: q.time("since"), Until: q.time("until"), Clock: q.clock(s), Snapshot: s.Snapshot}
	asked.WatchedUntil = cmp.Or(staleSince, s.Now())
	withLogs := q.flag("logs")
	if !asked.Named() {
		return postmortem.Report{}, explain.Invalid("name an op or a Cluster")
	}
	if q.err != nil {
		return postmortem.Report{}, q.err
	}
	report, err := postmortem.Write(q.request.Context(), s.Views, asked)
	if err != nil || !withLogs {
		return report, err
	}
	logs, err := s.logsOf(q, report.Cluster)
	// A container's end is dated by its node, in whole seconds, and comes before its pod's record.
	logs.Items = slices.DeleteFunc(logs.Items, func(tail explain.Tail) bool {
		return tail.Time.Before(report.Since.Add(-time.Minute)) || tail.Time.After(report.Until.Add(time.Minute))
	})
	report.Logs = &logs
	return report, err
}

func (h *hub) report(q *query) (any, error) {
	l, err := h.one(q)
	if err != nil {
		return nil, err
	}
	var staleSince time.Time
	if l.State != explain.SiteConnected {
		staleSince = l.LastContact
	}
	report, err := askOf[postmortem.Report](h, l, q, func(s *server, q *query) (any, error) { return s.reportAsOf(q, staleSince) })
	if report.Site = l.Name; report.Op != nil {
		report.Op.Site = l.Name
	}
	if l.State != explain.SiteConnected || l.Lag > 0 {
		report.Notes = append(report.Notes, "The hub may lack the site's latest records: "+l.Summary+".")
	}
	return report, err
}
