package server

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

// An auditor answers the auditor's routes for one class of asker.
type auditor struct {
	*server
	// visible returns the namespaces that the asker may see.
	visible func(*query) (audit.Namespaces, error)
}

func everyNamespace(*query) (audit.Namespaces, error) { return nil, nil }

func (a auditor) routes() []route {
	return []route{
		{"GET", "/api/v1/audit", a.json(a.page)},
		{"GET", "/api/v1/audit.csv", a.stream("text/csv; charset=utf-8", "opslog-audit.csv", a.csv)},
		{"GET", "/api/v1/checkpoint", a.json(a.checkpoint)},
		{"GET", "/api/v1/verify", a.json(a.verify)},
		{"GET", "/api/v1/log", a.stream("application/jsonl", "opslog-log.jsonl", a.log)},
		{"GET", "/api/v1/export", a.stream("application/jsonl", "opslog.bundle", a.export)},
	}
}

func (a auditor) sites() []audit.Site {
	if a.AuditSites != nil {
		return a.AuditSites()
	}
	return []audit.Site{{Name: a.Site, Views: a.Views}}
}

func (a auditor) auditQuery(q *query) (audit.Query, error) {
	visible, err := a.visible(q)
	return audit.Query{
		Namespaces: q.list("namespace"), Sites: q.list("site"), Actors: q.list("actor"), Types: q.list("type"),
		Clusters: q.list("cluster"), Phases: q.list("phase"), Since: q.time("since"), Until: q.time("until"),
		Name: strings.ToLower(q.values.Get("name")), Where: q.values.Get("where"), Limit: q.count("limit", 0, audit.MaxLimit), Cursor: q.values.Get("cursor"), Visible: visible,
	}, err
}

func (a auditor) page(q *query) (any, error) {
	asked, err := a.auditQuery(q)
	worded := q.flag("words")
	if err := cmp.Or(err, q.err); err != nil {
		return nil, err
	}
	page, err := audit.List(q.request.Context(), a.sites(), asked)
	if worded {
		page.AddWords()
	}
	return page, err
}

func (a auditor) csv(w *download, q *query) error {
	asked, err := a.auditQuery(q)
	if err := cmp.Or(err, q.err); err != nil {
		return err
	}
	asked.Limit = audit.MaxLimit
	for first := true; first || asked.Cursor != ""; first = false {
		page, err := audit.List(q.request.Context(), a.sites(), asked)
		if err == nil {
			err = audit.WriteCSV(w, page, first)
		}
		if err != nil {
			return err
		}
		asked.Cursor = page.Next
	}
	return nil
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

// A download sends its headers with its first bytes, so that an error before those is an ordinary one.
type download struct {
	http.ResponseWriter
	contentType, name string
	begun             bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.Header().Set("Content-Type", d.contentType)
		d.Header().Set("Content-Disposition", `attachment; filename="`+d.name+`"`)
	}
	return d.ResponseWriter.Write(p)
}

func (s *server) stream(contentType, name string, write func(*download, *query) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d := &download{ResponseWriter: w, contentType: contentType, name: name}
		err := write(d, &query{request: r, values: r.URL.Query()})
		if err == nil {
			return
		}
		if s.fail(w, err); d.begun {
			// Only a broken connection keeps half a file from passing for a whole one.
			panic(http.ErrAbortHandler)
		}
	})
}
