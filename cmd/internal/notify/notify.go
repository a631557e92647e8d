// Package notify tells receivers when something needs a person, fails or awaits approval, and when that ends.
//
// It asks the API what `opslog why -A` would, because a wait comes to need a person by time alone.
// A notice is saved before it is posted, and again after each post. So a successor posts what is
// still owed, and repeats a message only if this process died between the post and the save.
package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

const (
	tick = time.Second
	// restFactor keeps the asking to a twentieth of a core, however large the fleet.
	restFactor = 20
	// stopGrace lets a post that is under way at a shutdown be answered and noted.
	stopGrace = time.Second
)

// Store keeps the notices where a successor finds them. Load returns nothing before the first Save.
type Store interface {
	Load(ctx context.Context) ([]byte, error)
	Save(ctx context.Context, value []byte) error
}

// Source is the engine or the hub that is told of.
type Source struct {
	// API has no login before it, and is served at URL.
	API http.Handler
	URL string
	// Site is empty for a hub.
	Site string
	// Read reads a site's views.
	Read func(site string, fn func(*store.Tx) error) error
	// Active returns an error while this process must not speak for its sites.
	Active func() error
	Store  Store
	// Posts counts by receiver and result.
	Posts  *prometheus.CounterVec
	Logger *slog.Logger
}

// The results that Posts counts.
const (
	resultSent    = "sent"
	resultFailed  = "failed"
	resultDropped = "dropped"
)

type notifier struct {
	Source
	receivers []Receiver
	api       *client.Client
	// looked is when the last look that got an answer began, or else Run. Any failure since then is news.
	looked time.Time

	mu      sync.Mutex
	tracker *tracker
}

// Run posts until ctx ends. With no receiver it only forgets, so that a later start does not tell of the time between.
func Run(ctx context.Context, options Options, source Source) {
	n := &notifier{Source: source, receivers: options.Receivers, api: client.InProcess(source.API), looked: time.Now()}
	saved, err := n.load(ctx)
	if err != nil {
		return
	}
	if len(n.receivers) == 0 {
		if len(saved) > 0 {
			n.warn(ctx, "cannot forget the notifications of an earlier run", n.Store.Save(ctx, nil))
		}
		return
	}
	n.tracker = newTracker(wording{page: cmp.Or(options.Page, defaultPage(n.URL)), atHub: n.Site == ""})
	if len(saved) > 0 {
		n.warn(ctx, "what was posted cannot be read, and may be posted again", n.tracker.restore(saved))
	}
	n.tracker.address(n.receivers)

	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
	var running sync.WaitGroup
	for _, receiver := range n.receivers {
		for _, result := range []string{resultSent, resultFailed, resultDropped} {
			n.Posts.WithLabelValues(receiver.name, result)
		}
		running.Go(func() { newSender(n, receiver).run(ctx, graceful) })
	}
	n.Logger.Info("notifying", "receivers", fmt.Sprint(n.receivers))
	n.watch(ctx)
	running.Wait()
}

func (n *notifier) load(ctx context.Context) (saved []byte, err error) {
	warned := len(n.receivers) == 0
	err = wait.PollUntilContextCancel(ctx, tick, true, func(ctx context.Context) (bool, error) {
		if n.Active() != nil {
			return false, nil
		}
		if saved, err = n.Store.Load(ctx); err != nil && !warned {
			warned = true
			n.warn(ctx, "cannot read what was posted; retrying", err)
		}
		return err == nil, nil
	})
	return saved, err
}

func (n *notifier) watch(ctx context.Context) {
	for failing := false; ; {
		began := time.Now()
		err := n.look(ctx)
		if !failing {
			n.warn(ctx, "notifications are held up", err)
		}
		failing = err != nil
		if !sleep(ctx, min(max(tick, restFactor*time.Since(began)), 30*tick)) {
			return
		}
	}
}

// look brings the notices up to date.
func (n *notifier) look(ctx context.Context) error {
	if n.Active() != nil {
		return nil // Readiness tells of that.
	}
	began := time.Now()
	answer, err := n.api.Why(ctx, explain.Subject{})
	n.mu.Lock()
	defer n.mu.Unlock()
	if err == nil {
		sites := sitesOf(answer, n.Site)
		for i, site := range sites {
			n.tracker.begin(site, n.looked)
			// A hub's answer leaves out a site whose views cannot be read.
			sites[i].unread = n.Read(site.Name, func(tx *store.Tx) error { return n.tracker.findFailures(tx, site.Name, n.looked) }) != nil
		}
		n.looked = began
		n.tracker.follow(answer, sites, time.Now())
		for _, receiver := range n.tracker.prune(n.receivers) {
			n.Posts.WithLabelValues(receiver.name, resultDropped).Inc()
		}
		err = n.save(ctx)
	}
	if err != nil {
		for _, receiver := range n.receivers {
			n.Posts.WithLabelValues(receiver.name, resultFailed).Inc()
		}
	}
	return err
}

// save needs mu. It writes nothing if nothing has changed.
func (n *notifier) save(ctx context.Context) error {
	if !n.tracker.unsaved {
		return nil
	}
	value, err := json.Marshal(n.tracker.state)
	if err = cmp.Or(err, n.Active()); err == nil {
		err = n.Store.Save(ctx, value)
	}
	n.tracker.unsaved = err != nil
	return err
}

func (n *notifier) warn(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil {
		n.Logger.Warn(message, "error", err)
	}
}

// sleep reports whether ctx still lasts.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
