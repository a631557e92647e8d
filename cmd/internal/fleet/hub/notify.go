package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/opslog/opslog/cmd/internal/notify"
	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/store"
)

const noticesFile = "notices.json"

// StartNotifying posts for all sites until stop is called. The hub's page is served at url.
func (h *Hub) StartNotifying(ctx context.Context, url string, posts *prometheus.CounterVec) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		notify.Run(ctx, h.Notify, notify.Source{
			API: h.Handler(), URL: url, Read: h.read, Active: h.ready, Store: notices(h.Folder.path(noticesFile)),
			Posts: posts, Logger: h.Logger,
		})
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (h *Hub) read(site string, fn func(*store.Tx) error) error {
	l := h.find(site)
	if l == nil {
		return fmt.Errorf("the hub has no log of site %s", site)
	}
	views, giveBack := l.borrow()
	defer giveBack()
	if views == nil {
		return fmt.Errorf("the views of site %s are being rebuilt", site)
	}
	return views.Read(fn)
}

// notices is the path of a file. A hub has no standby, so its folder is where a successor looks.
type notices string

func (path notices) Load(context.Context) ([]byte, error) {
	value, err := os.ReadFile(string(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return value, err
}

func (path notices) Save(_ context.Context, value []byte) error {
	return disk.WriteFile(string(path), value)
}
