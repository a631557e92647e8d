package api

import (
	"context"
	"fmt"
	"maps"
	"net/url"

	"github.com/opslog/opslog/executor/explain"
)

// Sites lists what a hub serves. An engine or a file is no hub, and lists none.
type Sites struct {
	Hub   bool           `json:"hub"`
	Items []explain.Site `json:"items"`
}

func (s *server) sites(*query) (any, error) { return Sites{Items: []explain.Site{}}, nil }

// checkSite refuses a question that is meant for another site.
func (s *server) checkSite(q *query) error {
	if site := q.values.Get("site"); site != "" && site != s.Site {
		return fmt.Errorf("site %q %w: this is no hub, and has only the log of site %q", site, explain.ErrNotFound, s.Site)
	}
	return nil
}

// Sites lists a hub's sites.
func (c *Client) Sites(ctx context.Context) (Sites, error) {
	return call[Sites](ctx, c, "sites", nil, nil)
}

func (c *Client) atSite(values url.Values) url.Values {
	all := url.Values{}
	set(all, "site", c.Site)
	maps.Copy(all, values)
	return all
}
