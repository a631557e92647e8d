package kubelease

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
)

// HeldError says that another log, or another copy of this one, has a Lease that the engine needs.
type HeldError struct {
	Lease *Lease
	// Log is the engine's own.
	Log string
}

func (e *HeldError) Error() string {
	h, seen := e.Lease.Holder(), ""
	whose := fmt.Sprintf("the log %s, and this engine's log is %s", h.Log, e.Log)
	if h.Log == e.Log {
		whose = fmt.Sprintf("another copy of this engine's log %s", h.Log)
	}
	if renewed := e.Lease.Spec.RenewTime; renewed != nil {
		seen = ", and its engine was last seen at " + renewed.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("the %s gives %s to %s. That one is kept at %s%s. Two logs must not act on one namespace: "+
		"use that log's --data or --bus, choose other --namespaces or --mode observe, or displace it with --take-over %s",
		e.Lease, e.Lease.Scope(), whose, h.Location, seen, h.Log)
}

// sync makes the engine's Leases name it, and publishes what it last read. Each claim is followed
// by another read, so of two engines that claim different Leases at once, at least one sees the other.
func (c *Claim) sync(ctx context.Context) error {
	for began := time.Now(); ; {
		read := time.Now()
		leases, err := list(ctx, c.Client)
		if err != nil {
			return err
		}
		again, err := c.advance(ctx, leases)
		held, refused := errors.AsType[*HeldError](err)
		switch {
		case errors.Is(err, errChanged):
			err = sleep(ctx, rand.N(PollPeriod/10))
		case refused && !c.established:
			// Of engines that start at the same moment, the one with the least id stays and the others give way.
			tied := held.Lease.state() == stateStarting && time.Since(began) < 2*handOverDelay
			if !tied || held.Lease.Holder().Log < c.Self.Log {
				c.withdraw(ctx, leases)
			}
			if tied {
				err = sleep(ctx, rand.N(PollPeriod/4))
			}
		case err == nil && !again:
			c.publish(leases, read)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// advance takes the next step toward holding the Leases, and reports whether they must be read again.
func (c *Claim) advance(ctx context.Context, leases Leases) (again bool, err error) {
	conflicts := c.conflicts(leases)
	if err := c.displace(ctx, conflicts); err != nil {
		return false, err
	}
	if again, err = c.claim(ctx, leases, conflicts); again || err != nil {
		return again, err
	}
	if wait := time.Until(c.notBefore); wait > 0 {
		return true, sleep(ctx, wait)
	}
	return c.renew(ctx, leases)
}

// mine reports whether a Lease names this copy of the log. Whoever wrote it before
// this engine started has stopped, since a log has one writer; whoever does so later has a clone.
func (c *Claim) mine(l *Lease) bool {
	if l == nil {
		return false
	}
	clone := c.established && l.Holder().Process != c.Self.Process
	return c.sameCopy(l.Holder()) && !clone
}

func (c *Claim) sameCopy(h Holder) bool {
	return h.Log == c.Self.Log && h.Location == c.Self.Location && h.Stream == c.Self.Stream
}

func (c *Claim) watchesAll() bool { return c.homes[0] == apis.LeaseNamespaceForAll }

// conflicts returns the Leases of others that stand in the way. Once a namespace's Lease and the Lease for
// all namespaces have both been acted on, neither is in the way of the other: the namespace's own counts.
func (c *Claim) conflicts(leases Leases) (conflicts []*Lease) {
	// A log that was restored or recovered inherits this along with the Lease.
	settled := func(l *Lease) bool {
		if l == nil {
			return false
		}
		ours, actedOn := c.mine(l) || c.related(l), l.state() != stateStarting || c.inherited[l.Namespace]
		return ours && actedOn
	}
	contested := func(home string) bool { return !settled(leases[home]) && !c.ceded(leases, home) }
	all := leases[apis.LeaseNamespaceForAll]
	for _, namespace := range slices.Sorted(maps.Keys(leases)) {
		l := leases[namespace]
		wanted := !settled(all) || c.takesOver(l) || c.related(l)
		switch {
		case c.mine(l):
		case slices.Contains(c.homes, namespace), c.watchesAll() && wanted, l == all && slices.ContainsFunc(c.homes, contested):
			conflicts = append(conflicts, l)
		}
	}
	return conflicts
}

// ceded reports whether a namespace has lost its Lease while the engine ran, and so has fallen to the engine for all namespaces.
func (c *Claim) ceded(leases Leases, namespace string) bool {
	all := leases[apis.LeaseNamespaceForAll]
	return c.established && leases[namespace] == nil && all != nil && !c.mine(all)
}

// lostRights reports whether a write failed since one namespace was deleted, and the engine's Role with it. The others go on.
func (c *Claim) lostRights(err error) bool {
	return c.established && !c.watchesAll() && apierrors.IsForbidden(err)
}

func (c *Claim) takesOver(l *Lease) bool {
	return !c.established && slices.Contains(c.TakeOver, l.Holder().Log)
}

func (c *Claim) related(l *Lease) bool {
	restored, recovered := l.Holder().Log == c.Self.Log, c.Replaces != nil && c.Replaces(l.Holder())
	return !c.established && (restored || recovered)
}

// displace returns nil if every conflicting holder may be displaced: one that a person named, or
// the log that this one was restored or recovered from, once its engine has stopped.
func (c *Claim) displace(ctx context.Context, conflicts []*Lease) error {
	var doubtful []string
	for _, l := range conflicts {
		switch {
		case !c.takesOver(l) && !c.related(l):
			return &HeldError{l, c.Self.Log}
		case l.state() == stateStopped, c.silent[l.Namespace] == l.ResourceVersion:
		case c.takesOver(l):
			c.awaitHandOver(l)
		default:
			doubtful = append(doubtful, l.Namespace)
		}
	}
	if len(doubtful) == 0 {
		return nil
	}
	c.Logger.Info("waiting to see whether the engine on an earlier copy of this log still runs")
	leases, err := challenge(ctx, c.Client, doubtful)
	if err != nil {
		return err
	}
	for _, namespace := range doubtful {
		if l := leases[namespace]; l != nil && answered(l) {
			return &HeldError{l, c.Self.Log}
		} else if l != nil {
			c.silent[namespace] = l.ResourceVersion
		}
	}
	return errChanged
}

func (c *Claim) awaitHandOver(l *Lease) {
	if c.notBefore.IsZero() {
		c.Logger.Warn("waiting until a displaced engine must have stopped", "lease", l.String(), "wait", handOverDelay.String())
		c.notBefore = time.Now().Add(handOverDelay)
	}
}

// claim writes the engine's name in the Leases that lack it, and reports whether there were any.
func (c *Claim) claim(ctx context.Context, leases Leases, conflicts []*Lease) (wrote bool, err error) {
	wanted := slices.Clone(c.homes)
	for _, l := range conflicts {
		if c.watchesAll() && l.Namespace != apis.LeaseNamespaceForAll {
			wanted = append(wanted, l.Namespace)
		}
	}
	for _, namespace := range wanted {
		l := leases[namespace]
		if c.mine(l) {
			// An earlier run may have ended while it waited for the engine that it displaced.
			if l.state() == stateStarting && l.Holder().Process != c.Self.Process {
				c.awaitHandOver(l)
			}
			continue
		}
		backingOff := l == nil && time.Now().Before(c.unclaimable[namespace].retry)
		if backingOff || c.ceded(leases, namespace) {
			continue
		}
		if l == nil {
			l = &Lease{}
			l.Namespace, l.Name = namespace, apis.LeaseName
		} else if c.related(l) && l.state() != stateStarting {
			c.inherited[namespace] = true
		}
		err := put(ctx, c.Client, l.heldBy(c.Self, stateStarting))
		terminating := apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
		switch {
		case terminating, apierrors.IsNotFound(err) && !c.watchesAll(), c.lostRights(err):
			c.unclaimable[namespace] = absence{terminating: terminating, retry: time.Now().Add(renewPeriod)}
		case err != nil:
			return false, err
		default:
			delete(c.unclaimable, namespace)
			// The wait counts from the last Lease that was taken.
			if wrote = true; !c.notBefore.IsZero() && !c.established {
				c.notBefore = time.Now().Add(handOverDelay)
			}
		}
	}
	return wrote, nil
}

// renew says that the engine runs, and reports whether that is news.
func (c *Claim) renew(ctx context.Context, leases Leases) (news bool, err error) {
	due := time.Since(c.renewed) >= renewPeriod
	for _, namespace := range c.homes {
		l := leases[namespace]
		if l == nil {
			continue
		}
		current := l.state() == stateRunning && l.Holder() == c.Self
		if current && !due {
			continue
		}
		err := put(ctx, c.Client, l.heldBy(c.Self, stateRunning))
		if err != nil && !c.lostRights(err) {
			return false, err
		}
		if !current && err == nil {
			news = true
		}
	}
	if due {
		c.renewed = time.Now()
	}
	return news, nil
}

// withdraw takes back the claims of an engine that will not act after all, where they displaced nobody.
func (c *Claim) withdraw(ctx context.Context, leases Leases) {
	for _, l := range leases {
		if c.mine(l) && l.state() == stateStarting && ptr.Deref(l.Spec.LeaseTransitions, 0) == 0 && !c.inherited[l.Namespace] {
			c.giveUp(ctx, l)
		}
	}
}

// giveUp deletes a Lease of ours. One that stays does no harm but to need --take-over.
func (c *Claim) giveUp(ctx context.Context, l *Lease) {
	if err := remove(ctx, c.Client, l); err != nil {
		c.Logger.Warn("a Lease that this log no longer needs still names it", "error", err)
	}
}
