package client

import (
	"context"
	"net/url"

	"github.com/opslog/opslog/events/proof"
)

// Verify has the server check its own log, or a hub that of one site. A fault is in the report, and is no error.
func (c *Client) Verify(ctx context.Context, site string) (proof.Report, error) {
	values := url.Values{}
	set(values, "site", site)
	return call[proof.Report](ctx, c, "verify", values, nil)
}
