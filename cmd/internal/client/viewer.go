package client

import (
	"context"

	"github.com/opslog/opslog/executor/explain"
)

// Viewer says what the asker is shown, and the time by the server's clock.
type Viewer struct {
	AllNamespaces bool     `json:"allNamespaces"`
	Namespaces    []string `json:"namespaces"`
	explain.Clock
}

// Viewer asks about the client's own user.
func (c *Client) Viewer(ctx context.Context) (Viewer, error) {
	return call[Viewer](ctx, c, "viewer", nil, nil)
}
