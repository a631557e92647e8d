package client

import (
	"context"

	"github.com/opslog/opslog/executor/explain"
)

// OpsRollouts lists them with their progress. A hub gives one item for each site.
func (c *Client) OpsRollouts(ctx context.Context, query explain.OpsRolloutQuery) (explain.OpsRollouts, error) {
	values := c.about(explain.Subject{Namespace: query.Namespace})
	set(values, "name", query.Name)
	set(values, "id", query.ID)
	set(values, "targets", query.Targets)
	return call[explain.OpsRollouts](ctx, c, "opsrollouts", values, nil)
}
