package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/sitelog"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/executor/kube"
	"github.com/opslog/opslog/store"
)

// errSteppedDown ends a term that cannot go on, so that another engine, or a later term, can.
var errSteppedDown = errors.New("stepping down")

// newActor returns an actor that does nothing without the lease. The log's fence
// cannot stop a step that was recorded before this process was paused.
func (t *term) newActor() (executor.Actor, error) {
	if t.lease == nil {
		return kube.New(t.Kube, t.vault)
	}
	actor, err := kube.New(t.leasedConfig(), t.vault)
	return leasedActor{actor, t.lease}, err
}

// leasedConfig returns a way to Kubernetes that sends nothing without the lease.
func (t *term) leasedConfig() *rest.Config {
	config, dialer := rest.CopyConfig(t.Kube), &net.Dialer{Timeout: 5 * time.Second}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return leasedConn{conn, t.lease}, nil
	}
	return config
}

// leasedActor holds steps back while the lease is in doubt.
type leasedActor struct {
	*kube.Actor
	lease *sitelog.Lease
}

func (a leasedActor) Do(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	if err := a.lease.Await(ctx); err != nil {
		return nil, &record.Failure{Class: record.FailureInterrupted, Message: err.Error()}
	}
	return a.Actor.Do(ctx, step)
}

// leasedConn asks again at the last moment, since a pause can come in the middle of a step.
type leasedConn struct {
	net.Conn
	lease *sitelog.Lease
}

func (c leasedConn) Write(p []byte) (int, error) {
	if err := c.lease.Held(); err != nil {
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
		if err := t.lease.Held(); errors.Is(err, sitelog.ErrFenced) {
			t.end(err)
		}
		// Informers keep without bound what they cannot hand on. The next term lists afresh.
		unfit := t.appender.Stalled()
		if unfit == nil && t.lease != nil {
			unfit = store.CheckRoom(t.Dir)
		}
		if unfit != nil {
			t.end(fmt.Errorf("%w: %w", errSteppedDown, unfit))
			// Draining cannot succeed, and would keep the lease from a standby.
			t.appender.Abort()
		}
	}
}
