package apilog

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

var csvHeader = []string{"list", "result", "time", "not_before", "until", "record", "type", "cluster", "verb", "kind", "namespace", "name",
	"user", "possible_user", "impersonator", "source_ip", "forwarded_for", "user_agent", "audit_id", "file", "line", "count", "notes"}

// A row has its cells by column.
type row map[string]string

// WriteCSV writes the whole result, once Finish has run. The column "list" has the name that JSON gives a row's list.
func (j *Join) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	write := func(r row) error {
		cells := make([]string, len(csvHeader))
		for i, column := range csvHeader {
			cells[i] = audit.Cell(r[column])
		}
		return out.Write(cells)
	}
	// Error reports any failure of these.
	_ = out.Write(csvHeader)
	for _, r := range j.report.coverageRows() {
		_ = write(r)
	}
	for _, m := range slices.Concat(j.report.Joined, j.report.OnlyInOpslog) {
		for _, r := range m.rows() {
			_ = write(r)
		}
	}
	err := j.OnlyInAPILog(func(l Lack) error {
		r := row{"list": "onlyInAPILog", "time": stamp(l.Time), "cluster": l.Cluster, "verb": l.Verb, "kind": l.Kind,
			"namespace": l.Namespace, "name": l.Name, "user": l.User, "notes": strings.Join(l.Notes(), " | ")}
		return write(r.with(l.Request))
	})
	out.Flush()
	return cmp.Or(err, out.Error())
}

func (r Report) coverageRows() (rows []row) {
	if r.Incomplete {
		rows = append(rows, row{"list": "incomplete", "count": strconv.Itoa(r.UnreadableLines), "notes": "lines could not be read"})
	}
	for _, p := range r.Unreadable {
		rows = append(rows, row{"list": "unreadable", "file": p.File, "line": strconv.Itoa(p.Line), "notes": p.Reason})
	}
	for _, f := range r.Files {
		rows = append(rows, row{"list": "files", "time": stamp(f.Since), "until": stamp(f.Until),
			"file": f.Name, "count": fmt.Sprint(f.Events)})
	}
	if r.Outside > 0 {
		rows = append(rows, row{"list": "outside", "count": strconv.Itoa(r.Outside), "notes": "writes from times that no file covers"})
	}
	for _, g := range r.Unwatched {
		rows = append(rows, row{"list": "unwatched", "time": stamp(g.Since), "until": stamp(g.Until), "type": g.Reason, "notes": g.Why()})
	}
	for _, user := range slices.Sorted(maps.Keys(r.Unjudged)) {
		rows = append(rows, row{"list": "unjudged", "possible_user": user, "count": strconv.Itoa(r.Unjudged[user])})
	}
	return rows
}

// rows has one for each request. The column "user" is filled only if the result names one.
func (m Match) rows() (rows []row) {
	w := m.Write
	shared := row{"list": "joined", "result": string(m.Result), "time": stamp(w.Time), "not_before": stamp(w.NotBefore),
		"record": fmt.Sprint(m.Entry), "type": m.Type, "cluster": m.Cluster, "verb": cmp.Or(w.Command, w.Verb), "kind": w.Kind,
		"namespace": w.Namespace, "name": w.Name, "user": m.User, "notes": strings.Join(m.Notes(), " | ")}
	if m.Result == Missing {
		shared["list"] = "onlyInOpslog"
		return []row{shared}
	}
	for _, request := range m.Requests {
		r := maps.Clone(shared).with(request)
		if m.User == "" {
			r["possible_user"] = request.User
		}
		rows = append(rows, r)
	}
	return rows
}

func (r row) with(request Request) row {
	maps.Copy(r, row{"impersonator": request.Impersonator, "source_ip": request.SourceIP, "forwarded_for": request.ForwardedFor,
		"user_agent": request.UserAgent, "audit_id": request.AuditID, "file": request.File, "line": strconv.Itoa(request.Line)})
	return r
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return explain.Stamp(t)
}
