package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/executor/kube"
	"github.com/opslog/opslog/store/pebble"
)

// leasePoll is how often a step that is held back looks at the leases.
const leasePoll = 20 * time.Millisecond

// errSteppedDown ends a term that cannot go on, so that another engine, or a later term, can.
var errSteppedDown = errors.New("stepping down")

// newActor returns an actor that does nothing without the leases. The log's fence
// cannot stop a step that was recorded before this process was paused or displaced.
func (t *term) newActor() (executor.Actor, error) {
	actor, err := kube.New(t.guardedConfig(t.mayAct), t.converter)
	return guardedActor{actor, t}, err
}

// guardedConfig returns a way to Kubernetes that sends nothing while guard fails.
func (t *term) guardedConfig(guard func() error) *rest.Config {
	config, dialer := rest.CopyConfig(t.Kube), &net.Dialer{Timeout: 5 * time.Second}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return guardedConn{conn, guard}, nil
	}
	return config
}

// guardedActor holds steps back while a lease is in doubt.
type guardedActor struct {
	*kube.Actor
	term *term
}

func (a guardedActor) Do(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	if err := a.await(ctx, step.Target.Namespace); err != nil {
		return nil, &record.Failure{Class: record.FailureInterrupted, Message: err.Error()}
	}
	return a.Actor.Do(ctx, step)
}

func (a guardedActor) await(ctx context.Context, namespace string) error {
	err := wait.PollUntilContextCancel(ctx, leasePoll, true, func(context.Context) (bool, error) {
		err := a.term.mayAct()
		if errors.Is(err, log.ErrFenced) {
			return false, err
		}
		return err == nil, nil
	})
	if err == nil && namespace != "" && !a.term.holds(namespace) {
		return errors.New("another log has taken the namespace over")
	}
	return err
}

// guardedConn asks again at the last moment, since a pause can come in the middle of a step.
type guardedConn struct {
	net.Conn
	guard func() error
}

func (c guardedConn) Write(p []byte) (int, error) {
	if err := c.guard(); err != nil {
		return 0, errors.Join(err, c.Close())
	}
	return c.Conn.Write(p)
}

// keepWatch ends the term once it cannot or must not go on.
func (t *term) keepWatch(ctx context.Context) {
	for ticks := time.Tick(followTick); ; {
		select {
		case <-ctx.Done():
			return
		case <-t.appender.Done():
			t.end(t.appender.Err())
		case <-ticks:
		}
		if err := t.lease.Held(); errors.Is(err, log.ErrFenced) {
			t.end(err)
		}
		// Informers keep without bound what they cannot hand on. The next term lists afresh.
		unfit := t.appender.Stalled()
		if unfit == nil && t.lease != nil {
			unfit = pebble.CheckRoom(t.Dir)
		}
		if unfit != nil {
			t.end(fmt.Errorf("%w: %w", errSteppedDown, unfit))
			// Draining cannot succeed, and would keep the lease from a standby.
			t.appender.Abort()
		}
	}
}

// mayAct returns nil if no other engine, on this log or another, can be acting in this one's place.
func (t *term) mayAct() error {
	if claim := t.claim.Load(); claim != nil {
		return cmp.Or(t.lease.Held(), claim.Confirmed())
	}
	return t.lease.Held()
}

// holds reports whether the Leases leave a namespace to this log.
func (t *term) holds(namespace string) bool {
	claim := t.claim.Load()
	return claim == nil || claim.Holds(namespace)
}
