package client

import (
	"context"
	"net/url"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

// Sites lists a hub's sites.
func (c *Client) Sites(ctx context.Context) (explain.Sites, error) {
	return call[explain.Sites](ctx, c, "sites", nil, nil)
}

// At returns a client that asks a hub about one site, or about all.
func (c *Client) At(site string) audit.Server {
	other := *c
	other.Site = site
	return &other
}

// Sent names a command that a hub has queued.
type Sent struct {
	Command string `json:"command"`
	Parcel  string `json:"parcel"`
}

// Objects are the latest versions that a log has.
type Objects struct {
	Items []*record.Object `json:"items"`
}

// Send has a hub queue a signed command for the client's site.
func (c *Client) Send(ctx context.Context, signed []byte) (Sent, error) {
	return call[Sent](ctx, c, "commands", nil, signed)
}

// Delivery says what the site has recorded of a command.
func (c *Client) Delivery(ctx context.Context, sent Sent) (record.Delivery, error) {
	return call[record.Delivery](ctx, c, "delivery", url.Values{"command": {sent.Command}, "parcel": {sent.Parcel}}, nil)
}

// Objects returns one object, or without a name all of a kind.
func (c *Client) Objects(ctx context.Context, ref record.Ref) (Objects, error) {
	return call[Objects](ctx, c, "objects", url.Values{"kind": {string(ref.Kind)}, "namespace": {ref.Namespace}, "name": {ref.Name}}, nil)
}
