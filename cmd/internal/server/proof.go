package server

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

var errNoLog = explain.Invalid("there is no log behind this server; ask the site's engine")

// verifying lets one request at a time read a whole log.
var verifying = make(chan struct{}, 1)

func (a auditor) checkpoint(*query) (any, error) {
	if a.Signer == nil {
		return nil, errNoLog
	}
	return a.Signer.Head(a.Views)
}

func (a auditor) verify(q *query) (any, error) {
	if a.Signer == nil {
		return nil, errNoLog
	}
	visible, err := a.visible(q)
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
	report, err := a.Signer.Verify(ctx, a.Views, proof.Tidy(q.values.Get("checkpoint")))
	// The reason why a record cannot be decoded can quote it.
	if f := report.Fault; f != nil && f.First != 0 && visible != nil {
		f.Problem = fmt.Sprintf("records %d to %d are not as they were signed", f.First, f.Last)
	}
	return report, err
}

func (a auditor) log(w *download, q *query) error {
	switch visible, err := a.visible(q); {
	case err != nil:
		return err
	case visible != nil:
		return fmt.Errorf("the whole log holds every namespace: %w", audit.ErrForbidden)
	case a.Signer == nil:
		return errNoLog
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	lines, last := json.NewEncoder(buffered), client.LogLine{End: true}
	for raw, err := range a.Signer.Log(q.request.Context()) {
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

func (a auditor) export(w *download, q *query) error {
	if a.Signer == nil {
		return errNoLog
	}
	visible, err := a.visible(q)
	export := audit.Export{Subject: q.subject(), Since: q.time("since"), Until: q.time("until"), Checkpoint: proof.Tidy(q.values.Get("checkpoint")), Visible: visible}
	if err := cmp.Or(err, q.err); err != nil {
		return err
	}
	return a.Signer.Export(q.request.Context(), w, a.Views, export, a.Now())
}
