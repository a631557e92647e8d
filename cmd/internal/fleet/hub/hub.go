// Package hub keeps a copy of each enrolled site's log, folds it as the site
// does, and answers for all of them. It also carries commands to the sites, and
// publishes how their ops end. No site depends on it to run its ops.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/cmd/internal/notify"
	"github.com/opslog/opslog/cmd/internal/release"
	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/store/pebble"
)

// DefaultSilentAfter outlasts a site's restart or failover.
const DefaultSilentAfter = 15 * time.Second

// Options says where a hub is.
type Options struct {
	Folder Folder
	// Bus names an external NATS cluster. Without it the hub embeds a server, which takes sites
	// at LeafListen and any subscribers at EventsListen, with a certificate that names Hosts.
	Bus                      string
	LeafListen, EventsListen string
	Hosts                    []string
	SilentAfter              time.Duration
	Notify                   notify.Options
	Logger                   *slog.Logger
}

// Hub is a running hub.
type Hub struct {
	Options
	id     *identity
	bus    *bus
	events jetstream.JetStream
	stop   func()

	running sync.WaitGroup
	// trouble says why the members are not in effect.
	trouble atomic.Pointer[error]

	mu sync.Mutex
	// logs holds the sites' logs by site, and those that were set aside by their own names.
	logs map[string]*siteLog
}

var errStarting = errors.New("the hub is starting")

// Start runs a hub until Close.
func Start(ctx context.Context, options Options) (_ *Hub, err error) {
	h := &Hub{Options: options, logs: map[string]*siteLog{}}
	h.SilentAfter = cmp.Or(h.SilentAfter, DefaultSilentAfter)
	h.trouble.Store(&errStarting)
	if err := h.Folder.create(); err != nil {
		return nil, err
	}
	var unlock func()
	if err := h.Folder.edit(func() (err error) { unlock, err = h.Folder.lock(); return err }); err != nil {
		return nil, err
	}
	if err := h.open(); err != nil {
		unlock()
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	h.running.Go(func() { h.keepMembers(ctx) })
	if h.Bus != "" {
		h.running.Go(func() { wait.UntilWithContext(ctx, h.bus.checkWrites, healthEvery) })
	}
	h.stop = sync.OnceFunc(func() {
		cancel()
		h.running.Wait()
		h.events.Conn().Close()
		h.bus.close()
		unlock()
	})
	return h, nil
}

func (h *Hub) open() (err error) {
	if h.id, err = h.Folder.identity(); err != nil {
		return err
	}
	known, err := load[members](h.Folder.path(membersFile))
	if err != nil {
		return err
	}
	if h.bus, err = openBus(h.Options, h.id, known); err != nil {
		return err
	}
	if h.events, err = h.bus.jetStream(eventsAccount); err != nil {
		h.bus.close()
	}
	return err
}

// Close stops the hub. It waits for the requests that are reading views.
func (h *Hub) Close() { h.stop() }

// Handler returns the HTTP API.
func (h *Hub) Handler() http.Handler {
	return server.NewHubHandler(server.HubOptions{Logs: h.lend, Send: h.send, Ready: h.ready, Version: release.Version()})
}

func (h *Hub) ready() error {
	if err := cmp.Or(pebble.CheckRoom(string(h.Folder)), h.bus.refusing(), h.bus.healthy(), *h.trouble.Load()); err != nil {
		return err
	}
	for _, l := range h.all() {
		if !l.opened.Load() {
			return fmt.Errorf("the hub is reading its copy of the log of site %s", l.name)
		}
	}
	return nil
}

func (h *Hub) all() []*siteLog {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.logs), func(a, b *siteLog) int { return cmp.Compare(a.name, b.name) })
}

func (h *Hub) find(name string) *siteLog {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.logs[name]
}

// keepMembers puts each revision of the members into effect.
func (h *Hub) keepMembers(ctx context.Context) {
	applied := -1
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// A cluster that comes back may have lost its accounts.
		if h.bus.forgetIfReconnected() {
			applied = -1
		}
		known, err := load[members](h.Folder.path(membersFile))
		if err == nil && known.Revision != applied {
			if err = h.apply(ctx, known); err == nil {
				applied = known.Revision
			}
		}
		if was := *h.trouble.Swap(&err); err == nil && was != nil {
			h.Logger.Info("ready", "sites", len(known.Sites), "version", release.Version())
		} else if ctx.Err() == nil && isNew(err, was) {
			h.Logger.Warn("the hub is not ready", "cause", err)
		}
	}, membersTick)
}

func (h *Hub) apply(ctx context.Context, known members) error {
	err := h.bus.healthy()
	if err == nil {
		err = h.bus.checkSettings(ctx)
	}
	for account, revoked := range known.revocations() {
		if err == nil {
			err = h.bus.announce(ctx, account, revoked)
		}
	}
	// History is served even while the bus is down.
	for name, site := range known.Sites {
		err = cmp.Or(err, h.applySite(ctx, name, site))
	}
	if err != nil {
		return err
	}
	if err := h.ensureEvents(ctx); err != nil {
		return err
	}
	return save(h.Folder.path(appliedFile), known.Revision)
}

func (h *Hub) applySite(ctx context.Context, name string, site member) error {
	if site.SetAside > 0 && !h.Folder.hasLog(asideName(name, site.SetAside)) {
		if err := h.setAside(ctx, name, site); err != nil {
			return fmt.Errorf("set the log of site %s aside: %w", name, err)
		}
	}
	for n := range site.SetAside + 1 {
		logName := name
		if n > 0 {
			logName = asideName(name, n)
		}
		if l := h.find(logName); l != nil {
			l.enrolment.Store(&site)
		} else if err := h.keep(ctx, name, logName, site); err != nil {
			return err
		}
	}
	return nil
}

// keep serves a log, and follows it unless it was set aside.
func (h *Hub) keep(ctx context.Context, site, name string, enrolment member) error {
	l, err := h.newLog(site, name, enrolment)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	l.stop = func() { cancel(); <-done }
	h.running.Go(func() {
		defer close(done)
		l.run(ctx)
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.logs[name] = l
	return nil
}
