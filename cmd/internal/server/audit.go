package server

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

func (s *server) auditedSites() []audit.Site {
	if s.atHub {
		return s.auditSites
	}
	site := audit.Site{Name: s.Site, Views: s.Views}
	if s.Stalled != nil {
		if since, stalled := s.Stalled(); stalled {
			site.Behind = &audit.Gap{Reason: audit.GapWatchFailed, Since: since}
		} else if s.Ready() != nil && s.Role != nil && s.Role() == client.RoleStandby {
			site.Behind = &audit.Gap{Reason: audit.GapEngineDown}
		}
	}
	return []audit.Site{site}
}

func (s *server) auditQuery(q *query) (audit.Query, error) {
	visible, err := s.visible(q)
	return audit.Query{
		Namespaces: q.list("namespace"), Sites: q.list("site"), Actors: q.list("actor"), Types: q.list("type"),
		Clusters: q.list("cluster"), Phases: q.list("phase"), Since: q.time("since"), Until: q.time("until"),
		Name: strings.ToLower(q.values.Get("name")), Where: q.values.Get("where"), Limit: q.count("limit", 0, audit.MaxLimit),
		Cursor: q.values.Get("cursor"), Writes: q.flag("writes"), Visible: visible,
	}, err
}

func (s *server) auditPage(q *query) (any, error) {
	asked, err := s.auditQuery(q)
	worded := q.flag("words")
	if err := cmp.Or(err, q.err); err != nil {
		return nil, err
	}
	page, err := audit.List(q.request.Context(), s.auditedSites(), asked)
	if worded {
		page.AddWords()
	}
	return page, err
}

func (s *server) auditCSV(w *download, q *query) error {
	asked, err := s.auditQuery(q)
	if err := cmp.Or(err, q.err); err != nil {
		return err
	}
	asked.Limit = audit.MaxLimit
	for first := true; first || asked.Cursor != ""; first = false {
		page, err := audit.List(q.request.Context(), s.auditedSites(), asked)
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
		err := write(d, newQuery(r))
		if err == nil {
			return
		}
		if s.fail(w, err); d.begun {
			// Only a broken connection keeps half a file from passing for a whole one.
			panic(http.ErrAbortHandler)
		}
	})
}

var errNoLog = explain.Invalid("there is no log behind this server; ask the site's engine")

// verifying lets one request at a time read a whole log.
var verifying = make(chan struct{}, 1)

func (s *server) checkpoint(*query) (any, error) {
	if s.Signer == nil {
		return nil, errNoLog
	}
	return s.Signer.Head(s.Views)
}

func (s *server) verify(q *query) (any, error) {
	if s.Signer == nil {
		return nil, errNoLog
	}
	visible, err := s.visible(q)
	if err != nil {
		return nil, err
	}
	ctx := q.request.Context()
	select {
	case verifying <- struct{}{}:
		defer func() { <-verifying }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	report, err := s.Signer.Verify(ctx, s.Views, proof.Tidy(q.values.Get("checkpoint")))
	// The reason why a record cannot be decoded can quote it.
	if f := report.Fault; f != nil && f.First != 0 && visible != nil {
		f.Problem = fmt.Sprintf("records %d to %d are not as they were signed", f.First, f.Last)
	}
	return report, err
}

func (s *server) log(w *download, q *query) error {
	switch visible, err := s.visible(q); {
	case err != nil:
		return err
	case visible != nil:
		return fmt.Errorf("the whole log holds every namespace: %w", audit.ErrForbidden)
	case s.Signer == nil:
		return errNoLog
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	lines, last := json.NewEncoder(buffered), client.LogLine{End: true}
	for raw, err := range s.Signer.Log(q.request.Context()) {
		if errors.As(err, &last.Fault) {
			break
		}
		if err == nil {
			err = lines.Encode(client.LogLine{Record: raw})
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(lines.Encode(last), buffered.Flush())
}

func (s *server) export(w *download, q *query) error {
	if s.Signer == nil {
		return errNoLog
	}
	visible, err := s.visible(q)
	export := audit.Export{Subject: q.subject(), Since: q.time("since"), Until: q.time("until"),
		Checkpoint: proof.Tidy(q.values.Get("checkpoint")), Visible: visible}
	if err := cmp.Or(err, q.err); err != nil {
		return err
	}
	return s.Signer.Export(q.request.Context(), w, s.Views, export, s.Now())
}
