package server

import (
	"fmt"
	"io"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

func refuseCommand(*query) (any, error) {
	return nil, explain.Invalid("this is an engine; only a hub takes commands")
}

// send checks no signature. The site does, and records what it refuses.
func (h *hub) send(q *query) (any, error) {
	// Even a command that is refused takes a place in the queue, and a record of the site's log.
	if user := q.user(); user != nil {
		if allowed, err := user.Sends(q.request.Context()); err != nil {
			return nil, err
		} else if !allowed {
			return nil, fmt.Errorf("%w: %s may not create commands.opslog.io", errForbidden, user.Name())
		}
	}
	if len(q.list("site")) != 1 {
		return nil, explain.Invalid("a command goes to one site; name it")
	}
	l, err := h.one(q)
	if err != nil {
		return nil, err
	}
	signed, err := io.ReadAll(io.LimitReader(q.request.Body, link.MaxCommandBytes+1))
	switch {
	case err != nil:
		return nil, explain.Invalid("read the command: %s", err)
	case len(signed) > link.MaxCommandBytes:
		return nil, explain.Invalid("a command has at most %d KiB", link.MaxCommandBytes>>10)
	case !l.followed():
		return nil, explain.Invalid("site %s takes no commands: %s", l.Name, l.Summary)
	}
	parcel, err := h.fleet.Send(q.request.Context(), l.Name, signed)
	return client.Sent{Command: link.CommandID(signed), Parcel: parcel}, err
}

func (s *server) delivery(q *query) (any, error) {
	last, err := store.Get(s.Views, func(tx *store.Tx) (*record.Record, error) {
		return tx.Delivery(q.values.Get("command"), q.values.Get("parcel"))
	})
	switch {
	case err != nil:
		return nil, err
	case last == nil:
		return nil, fmt.Errorf("the command is %w in the log of site %s", explain.ErrNotFound, s.Site)
	}
	return last.Delivery, nil
}

// objects lists those of a kind that exist. One that is asked for by name is given even if it is gone.
func (s *server) objects(q *query) (any, error) {
	ref := record.Ref{Kind: record.Kind(q.values.Get("kind")), Namespace: q.values.Get("namespace"), Name: q.values.Get("name")}
	if ref.Kind == "" {
		return nil, explain.Invalid("kind is missing")
	}
	found := client.Objects{Items: []*record.Object{}}
	err := s.Views.Read(func(tx *store.Tx) error {
		var rows []store.ObjectRow
		if ref.Name == "" {
			rows = tx.Objects(ref.Kind)
		} else if row, known := tx.Object(ref); known {
			rows = append(rows, row)
		}
		for _, row := range rows {
			if ref.Namespace == "" || row.Ref.Namespace == ref.Namespace {
				found.Items = append(found.Items, tx.ObjectAt(row.Seq))
			}
		}
		return nil
	})
	return found, err
}
