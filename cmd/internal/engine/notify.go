package engine

import (
	"context"

	"github.com/opslog/opslog/cmd/internal/notify"
	"github.com/opslog/opslog/store"
)

// keepNotifying posts until ctx ends, for as long as no other engine can have taken over.
func (t *term) keepNotifying(ctx context.Context, options notify.Options, url string) {
	notify.Run(ctx, options, notify.Source{
		API: t.server, URL: url, Site: t.Site, Active: t.lease.Held, Store: t.log.Notices(),
		Read:  func(_ string, fn func(*store.Tx) error) error { return t.store.Read(fn) },
		Posts: t.metrics.Notifications, Logger: t.Logger,
	})
}
