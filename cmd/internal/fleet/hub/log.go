package hub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
)

const (
	sitesDir = "sites"
	// storedSubject carries a mirror's word of each record that it stores.
	storedSubject = "opslog.hub.stored.>"
	// retryPause follows a failure that may pass.
	retryPause = time.Second
)

func asideName(site string, n int) string { return site + "." + strconv.Itoa(n) }

func (f Folder) hasLog(name string) bool {
	_, err := os.Stat(f.path(sitesDir, name))
	return err == nil
}

// A siteLog is the hub's copy of one log. One goroutine changes it, and requests read its snapshots.
type siteLog struct {
	hub *Hub
	// name is the site's, or else that of a log that was set aside.
	site, name, dir string
	logger          *slog.Logger
	enrolment       atomic.Pointer[member]
	// js is in the site's account. It is nil for a log that was set aside.
	js     jetstream.JetStream
	queue  *queue
	stored chan *nats.Msg
	stop   func()

	// opened is set once the views have all that the hub had stored, or cannot be had.
	opened   atomic.Bool
	snapshot atomic.Pointer[snapshot]
	// damaged is told by a request that finds the views unusable.
	damaged chan error

	mu sync.Mutex
	// views are lent to requests, which borrowers counts. They are nil while they are closed.
	views     *store.Store
	borrowers sync.WaitGroup
}

func (h *Hub) newLog(site, name string, enrolment member) (*siteLog, error) {
	l := &siteLog{hub: h, site: site, name: name, dir: h.Folder.path(sitesDir, name), logger: h.Logger.With("site", name)}
	l.damaged = make(chan error, 1)
	l.enrolment.Store(&enrolment)
	l.snapshot.Store(&snapshot{})
	err := os.MkdirAll(l.dir, 0o700)
	if err != nil || name != site {
		return l, err
	}
	if l.js, err = h.bus.jetStream(siteAccount(site), nats.CustomInboxPrefix(link.Subjects(site).Inbox())); err != nil {
		return nil, err
	}
	l.queue, l.stored = newQueue(l), make(chan *nats.Msg, 1)
	// One word that waits is enough, and the client drops the rest.
	_, err = l.js.Conn().ChanSubscribe(storedSubject, l.stored)
	return l, err
}

func (l *siteLog) segments() string { return filepath.Join(l.dir, "segments") }

func (l *siteLog) viewsDir() string { return filepath.Join(l.dir, "views") }

func (l *siteLog) revoked() bool { return l.enrolment.Load().User == "" }

// run keeps the log until ctx ends.
func (l *siteLog) run(ctx context.Context) {
	if l.js != nil {
		var delivering sync.WaitGroup
		delivering.Go(func() { l.queue.run(ctx) })
		defer l.js.Conn().Close()
		defer delivering.Wait()
	}
	backoff := wait.Backoff{Duration: retryPause, Factor: 2, Cap: time.Minute, Steps: math.MaxInt32}
	_ = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := l.withViews(func(f *follower) error { return f.follow(ctx) })
		if errors.Is(err, store.ErrDamaged) && ctx.Err() == nil {
			err = l.rebuildViews(ctx, err)
		}
		if err != nil && ctx.Err() == nil {
			l.logger.Error("the log cannot be followed", "error", err)
			failed := *l.snapshot.Load()
			failed.markBroken(err, time.Now().UTC())
			l.snapshot.Store(&failed)
			l.opened.Store(true)
		}
		return false, nil
	})
}

// withViews opens the views for use, and lends them to requests meanwhile.
func (l *siteLog) withViews(use func(*follower) error) (err error) {
	f, err := l.newFollower()
	if err != nil {
		return err
	}
	f.storeSnapshot()
	if f.store, err = pebble.OpenOneOfMany(l.viewsDir()); err != nil {
		return err
	}
	defer func() {
		l.offer(nil)
		l.borrowers.Wait()
		err = errors.Join(err, f.store.Close())
	}()
	end, err := f.store.Cursor()
	if err != nil {
		return err
	}
	f.at = log.Cursor{Log: end.Log, Seq: end.Seq, Hash: end.Hash}
	// Views that are being rebuilt would give part of an answer for the whole.
	if f.at.Seq > 0 || f.Log == "" {
		l.offer(f.store)
	}
	return contained(func() error { return use(f) })
}

func (l *siteLog) newFollower() (*follower, error) {
	saved, err := load[ledger](filepath.Join(l.dir, ledgerFile))
	return &follower{siteLog: l, ledger: saved, saved: saved}, err
}

// contained keeps what one site sends from ending the hub for all.
func contained(fold func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a record cannot be folded: %v", cause)
		}
	}()
	return fold()
}

func (l *siteLog) offer(views *store.Store) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.views = views
}

// borrow returns the views, which may be nil, until giveBack is called.
func (l *siteLog) borrow() (views *store.Store, giveBack func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.views == nil {
		return nil, func() {}
	}
	l.borrowers.Add(1)
	return l.views, l.borrowers.Done
}

// setAside moves a site's log into segments, and its folder to a new name. It can be repeated after a crash.
func (h *Hub) setAside(ctx context.Context, site string, enrolment member) error {
	if err := h.bus.healthy(); err != nil {
		return err
	}
	if running := h.find(site); running != nil {
		running.stop()
		h.mu.Lock()
		delete(h.logs, site)
		h.mu.Unlock()
	}
	l, err := h.newLog(site, site, enrolment)
	if err != nil {
		return err
	}
	defer l.js.Conn().Close()
	err = l.withViews(func(f *follower) error {
		if err := f.foldHeld(ctx); err != nil {
			return err
		}
		return errors.Join(f.writeSegments(), f.saveLoose(ctx))
	})
	if errors.Is(err, store.ErrDamaged) {
		err = errors.Join(err, l.rebuildViews(ctx, err))
	}
	if err != nil {
		return err
	}
	if err := log.DeleteMirror(ctx, l.js, site); err != nil {
		return err
	}
	return os.Rename(l.dir, h.Folder.path(sitesDir, asideName(site, enrolment.SetAside)))
}
