package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/url"

	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

// Audit returns one page of the audit trail.
func (c *Client) Audit(ctx context.Context, q audit.Query) (audit.Page, error) {
	values := url.Values{"namespace": q.Namespaces, "site": q.Sites, "actor": q.Actors, "type": q.Types,
		"cluster": q.Clusters, "phase": q.Phases}
	setPoint(values, "since", explain.Point{Time: q.Since})
	setPoint(values, "until", explain.Point{Time: q.Until})
	set(values, "where", q.Where)
	set(values, "limit", q.Limit)
	set(values, "cursor", q.Cursor)
	set(values, "writes", q.Writes)
	return call[audit.Page](ctx, c, "audit", values, nil)
}

// Checkpoint returns the log's head, signed, and the site's public keys.
func (c *Client) Checkpoint(ctx context.Context) (audit.SignedHead, error) {
	return call[audit.SignedHead](ctx, c, "checkpoint", nil, nil)
}

// Export returns a bundle as it arrives.
func (c *Client) Export(ctx context.Context, e audit.Export) (io.ReadCloser, error) {
	values := c.about(e.Subject)
	setPoint(values, "since", explain.Point{Time: e.Since})
	setPoint(values, "until", explain.Point{Time: e.Until})
	set(values, "checkpoint", e.Checkpoint)
	return c.download(ctx, "export", values)
}

// A LogLine is a record's stored bytes, which may be anything, or the end of the log.
type LogLine struct {
	Record []byte       `json:"record,omitempty"`
	End    bool         `json:"end,omitempty"`
	Fault  *proof.Fault `json:"fault,omitempty"`
}

// Log yields every stored record, unchecked.
func (c *Client) Log(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		body, err := c.download(ctx, "log", nil)
		if err != nil {
			yield(nil, err)
			return
		}
		defer body.Close()
		for lines := json.NewDecoder(body); ; {
			var line LogLine
			switch err := lines.Decode(&line); {
			case err != nil:
				yield(nil, fmt.Errorf("the engine broke off the log: %w", err))
			case line.Fault != nil:
				yield(nil, line.Fault)
			case !line.End && yield(line.Record, nil):
				continue
			}
			return
		}
	}
}

// download has no time limit, since a long log takes long.
func (c *Client) download(ctx context.Context, path string, values url.Values) (io.ReadCloser, error) {
	unlimited, transport := *c, *c.http
	unlimited.http, transport.Timeout = &transport, 0
	response, err := unlimited.send(ctx, path, values, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
