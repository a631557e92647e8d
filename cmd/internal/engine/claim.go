package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/opslog/opslog/cmd/internal/kube/kubelease"
	"github.com/opslog/opslog/cmd/internal/server/admission"
	"github.com/opslog/opslog/events/record"
)

const (
	podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

	releaseTimeout = 2 * time.Second
	// lookupTimeout lets the webhook answer before the API server gives up on it, and admits the write.
	lookupTimeout = 750 * time.Millisecond
)

// claimNamespaces returns once the Kubernetes Leases name this log, and ends the term if they cease to.
// An engine that is only to observe needs none. One that has yielded does, to let go of the rolls that it held.
func (t *term) claimNamespaces(ctx context.Context) (release func(), err error) {
	if t.Mode == record.ModeObserve {
		return func() {}, nil
	}
	options, err := t.claimOptions(ctx)
	if err != nil {
		return nil, err
	}
	claim, err := kubelease.Acquire(ctx, options)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%s mode needs its Lease; opslog doctor names the permissions that are missing: %w", t.Mode, err)
	}
	if err != nil {
		return nil, err
	}
	t.claim.Store(claim)
	t.TakeOver = nil // A later term must not take back what a person has since given to another log.

	// Steps that are under way at a shutdown still need the Leases.
	keeping, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() {
		if err := claim.Keep(keeping); err != nil {
			t.end(fmt.Errorf("this engine has been displaced: %w", err))
		}
	})
	return func() {
		stop()
		running.Wait()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		if err := claim.Release(last); err != nil {
			t.Logger.Warn("the Lease says that this engine runs until its renewal is overdue", "error", err)
		}
	}, nil
}

func (t *term) claimOptions(ctx context.Context) (options kubelease.Options, err error) {
	options = kubelease.Options{Namespaces: t.Namespaces, TakeOver: t.TakeOver, Logger: t.Logger}
	if options.Client, err = coordinationclient.NewForConfig(unthrottled(t.guardedConfig(t.lease.Held))); err != nil {
		return options, err
	}
	head, err := t.store.Cursor()
	if err != nil {
		return options, err
	}
	created, err := t.log.Created(ctx)
	if err != nil {
		return options, err
	}
	location, stream := t.location(), created.UTC().Format(time.RFC3339Nano)
	options.Self = kubelease.Holder{Log: head.Log, Mode: t.mode(), Location: location, Stream: stream, Process: rand.Text()}
	options.Self.HoldsRolls = t.settled.Load().Enforcer().HoldsRolls
	// If the first record is out of reach, the log inherits nothing.
	if broke, _ := t.log.Break(ctx); broke != nil {
		options.Replaces = func(h kubelease.Holder) bool {
			// Damage may have hidden the id of the log that was in this folder.
			sameFolder := t.Bus == "" && h.Location == location
			return h.Log == broke.Log || sameFolder
		}
	}
	return options, nil
}

// location says where the log is kept, in the same words for every engine that shares it. A bus's URL may hold a password.
func (e *engine) location() string {
	if e.Bus != "" {
		return "the bus of site " + e.Site
	}
	// Without either, a restart is only slower.
	host, _ := os.Hostname()
	dir, _ := filepath.Abs(e.Dir)
	// A pod's host name is the same in a copy of its namespace.
	if namespace, err := os.ReadFile(podNamespaceFile); err == nil {
		host += "." + string(namespace)
	}
	return host + ":" + dir
}

// modeIn tells the webhook which controls are kept in a namespace. Where this engine does not act, another may.
func (e *engine) modeIn() (admission.ModeIn, error) {
	client, err := coordinationclient.NewForConfig(e.lookupConfig())
	return func(ctx context.Context, namespace string) record.Enforcer {
		if e.watches(namespace) && e.currentMode() != record.ModeObserve {
			return e.epoch.Enforcer()
		}
		// A Lease of this engine's own may not yet say that it has yielded.
		if mode, err := kubelease.RunningMode(ctx, client, namespace); err == nil && e.conflict.cause() == "" {
			return mode
		}
		return record.Enforcer{Mode: record.ModeObserve}
	}, err
}

func (e *engine) watches(namespace string) bool {
	return len(e.Namespaces) == 0 || slices.Contains(e.Namespaces, namespace)
}
