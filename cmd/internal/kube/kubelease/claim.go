package kubelease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/opslog/opslog/apis"
)

// Options says which Leases an engine wants, and what it may displace to have them.
type Options struct {
	Client Client
	Self   Holder
	// Namespaces is empty for all.
	Namespaces []string
	// TakeOver holds the ids of the logs that a person has said to displace.
	TakeOver []string
	// Replaces, if set, reports whether this log was made by recovering the holder's.
	Replaces func(Holder) bool
	Logger   *slog.Logger
}

// Claim is an engine's hold on its namespaces. Holds and Confirmed may be called at any time.
type Claim struct {
	Options
	// homes holds the namespaces that the engine's Leases are in.
	homes []string
	// established is set once the engine may have acted. From then on it displaces nobody.
	established bool
	// notBefore is when a displaced engine must have stopped.
	notBefore time.Time
	renewed   time.Time
	// silent holds the versions of the Leases whose holders did not answer a challenge.
	silent map[string]string
	// inherited marks the Leases that came from an earlier copy of this log.
	inherited   map[string]bool
	unclaimable map[string]absence

	last atomic.Pointer[reading]
}

// absence is a namespace in which no Lease can be made, since it is being deleted or does not exist.
type absence struct {
	terminating bool
	retry       time.Time
}

// reading is what the Leases said at one time.
type reading struct {
	at time.Time
	// held says whether each namespace that has a Lease is the engine's.
	held map[string]bool
	// trouble is why no later reading was made.
	trouble error
}

// Acquire returns once the Leases name this engine's log and no other engine can be acting under them.
// If that cannot be, the error is a *HeldError.
func Acquire(ctx context.Context, options Options) (_ *Claim, err error) {
	c := &Claim{Options: options, silent: map[string]string{}, inherited: map[string]bool{}, unclaimable: map[string]absence{}}
	if c.homes, err = homes(options.Namespaces); err != nil {
		return nil, err
	}
	if err := c.sync(ctx); err != nil {
		return nil, err
	}
	leases, err := list(ctx, c.Client)
	if err != nil {
		return nil, err
	}
	for namespace, l := range leases {
		if c.mine(l) && !slices.Contains(c.homes, namespace) {
			c.giveUp(ctx, l)
		}
	}
	c.established = true
	return c, nil
}

func (c *Claim) publish(leases Leases, at time.Time) {
	now, before := &reading{at: at, held: map[string]bool{}}, c.last.Load()
	for namespace, l := range leases {
		now.held[namespace] = c.sameCopy(l.Holder())
		wasOurs := before == nil || before.holds(namespace)
		if c.watchesAll() && wasOurs && !now.held[namespace] {
			c.Logger.Error("leaving a namespace to another log", "namespace", namespace, "log", l.Holder().Log)
		}
	}
	// A deletion takes the Lease with it, and ends only if the engine takes its finalizers off.
	for namespace, absent := range c.unclaimable {
		if leases[namespace] == nil {
			now.held[namespace] = absent.terminating
		}
	}
	c.last.Store(now)
}

func (r *reading) holds(namespace string) bool {
	if held, known := r.held[namespace]; known {
		return held
	}
	return r.held[apis.LeaseNamespaceForAll]
}

// Keep reads and renews the Leases until ctx ends, or until one is lost, which it returns as a *HeldError.
func (c *Claim) Keep(ctx context.Context) error {
	for sleep(ctx, PollPeriod) == nil {
		attempt, cancel := context.WithTimeout(ctx, trustPeriod)
		err := c.sync(attempt)
		cancel()
		if err == nil {
			continue
		}
		last := *c.last.Load()
		last.trouble = err
		if _, lost := errors.AsType[*HeldError](err); lost {
			c.last.Store(&reading{trouble: err})
			return err
		}
		c.last.Store(&last)
	}
	return nil
}

// Confirmed returns nil if the Leases were read so lately that no other engine can have begun to act.
func (c *Claim) Confirmed() error {
	switch last := c.last.Load(); {
	// The monotonic clock stands still while a machine is suspended, and the wall clock does not.
	case time.Since(last.at) < trustPeriod && time.Since(last.at.Round(0)) < trustPeriod:
		return nil
	case last.trouble != nil:
		return fmt.Errorf("the engine does not act, since it cannot confirm its Lease: %w", last.trouble)
	}
	return errors.New("the engine does not act, since the API server has not confirmed its Lease")
}

// Holds reports whether a namespace was the engine's when the Leases were last read.
func (c *Claim) Holds(namespace string) bool {
	return (c.watchesAll() || slices.Contains(c.homes, namespace)) && c.last.Load().holds(namespace)
}

// Release says that the engine has stopped acting. The Leases still name its log. Keep must have returned.
func (c *Claim) Release(ctx context.Context) error {
	c.last.Store(&reading{})
	leases, err := list(ctx, c.Client)
	for _, namespace := range c.homes {
		if l := leases[namespace]; c.mine(l) {
			err = errors.Join(err, put(ctx, c.Client, l.withState(stateStopped)))
		}
	}
	return err
}
