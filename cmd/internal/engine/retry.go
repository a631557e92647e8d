package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/cmd/internal/kube/kubelease"
	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
)

const (
	// rebuildPause is the least time between two rebuilds. Views that are damaged
	// again sooner have a cause that rebuilding does not cure.
	rebuildPause = time.Minute
	retryPause   = time.Second
)

// runTerms runs one term after another, until one ends for a cause that only a person can cure.
func (e *engine) runTerms(ctx context.Context) error {
	var rebuilt time.Time
	for {
		e.serveUnavailable(errReading)
		err := e.runTerm(ctx)
		if errors.Is(err, store.ErrDamaged) && ctx.Err() == nil && time.Since(rebuilt) >= rebuildPause {
			e.Logger.Warn("rebuilding the views from the log", "cause", err)
			e.viewsComplete = false
			if _, err = e.RebuildViews(ctx, e.log, pebble.Open); err == nil {
				rebuilt = time.Now()
				continue
			}
		}
		broken := log.Damaged(err)
		otherReplica := e.log.Replicated() && e.replicaRetries < datadir.MaxReplicaChanges
		switch {
		case ctx.Err() != nil, fatal(err):
			return err
		case errors.Is(err, errModeChanged):
			continue
		case errors.Is(err, log.ErrFenced):
			e.Logger.Warn("no longer the active engine", "cause", err)
			continue
		case broken && !otherReplica:
			return datadir.Advise(err)
		case broken:
			// One that lost its leadership unawares looks just like a log that was cut short.
			if e.replicaRetries++; e.replicaRetries > 1 {
				err = errors.Join(err, e.log.ChangeReplica(ctx))
			}
		case !e.established && !transient(err):
			return err
		}
		e.Logger.Warn("starting over", "cause", err)
		if err := e.pause(ctx, err); err != nil {
			return err
		}
	}
}

// fatal reports whether no later term could do better.
func fatal(err error) bool {
	_, displaced := errors.AsType[*kubelease.HeldError](err)
	return displaced || slices.ContainsFunc([]error{
		record.ErrNewerFormat, log.ErrOtherSite, log.ErrNotArchived, kubeblocks.ErrUnknownRelease, store.ErrDamaged, pebble.ErrOnlyCopy,
	}, func(cause error) bool { return errors.Is(err, cause) })
}

// transient reports whether err is an outage and not a mistake in the set-up.
func transient(err error) bool {
	if errors.Is(err, store.ErrUnavailable) {
		return !errors.Is(err, fs.ErrPermission)
	}
	return log.Unavailable(err) || errors.Is(err, errSteppedDown) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) || apierrors.IsTimeout(err)
}

// await calls try until the disk has room and the bus answers.
func (e *engine) await(ctx context.Context, try func() error) error {
	for said := ""; ; {
		err := pebble.CheckRoom(e.Dir)
		if err == nil {
			if err = try(); !log.Unavailable(err) {
				return datadir.Advise(err)
			}
		}
		if said != err.Error() {
			said = err.Error()
			e.Logger.Warn("waiting to start", "cause", err)
		}
		if err := e.pause(ctx, err); err != nil {
			return err
		}
	}
}

func (e *engine) pause(ctx context.Context, cause error) error {
	e.serveUnavailable(cause)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(retryPause):
		return nil
	}
}

// serveUnavailable answers every request with why there are no views to serve.
func (e *engine) serveUnavailable(cause error) {
	e.server.setHandler(server.Unavailable(func() error { return cmp.Or(pebble.CheckRoom(e.Dir), cause) }))
}
