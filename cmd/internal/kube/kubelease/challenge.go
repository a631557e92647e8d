package kubelease

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/opslog/opslog/apis"
)

// challenge asks the holders of some Leases to show that they run, and returns the Leases as they then are.
// A holder that has left one in stateChallenged does not act: it could not have answered in time.
func challenge(ctx context.Context, client Client, namespaces []string) (Leases, error) {
	asked := map[string]time.Time{}
	for {
		leases, err := list(ctx, client)
		if err != nil {
			return nil, err
		}
		waiting := false
		for _, namespace := range namespaces {
			l := leases[namespace]
			switch since, was := asked[namespace]; {
			case l == nil, l.state() == stateStopped:
			case was:
				mayAnswer := l.state() == stateChallenged && time.Since(since) < handOverDelay
				waiting = waiting || mayAnswer
			default:
				waiting = true
				if err := put(ctx, client, l.withState(stateChallenged)); err == nil {
					asked[namespace] = time.Now()
				} else if !errors.Is(err, errChanged) {
					return nil, err
				}
			}
		}
		if !waiting {
			return leases, nil
		}
		if err := sleep(ctx, PollPeriod/4); err != nil {
			return nil, err
		}
	}
}

// answered reports whether the holder of a Lease that challenge returned is at work.
func answered(l *Lease) bool { return l.state() == stateRunning || l.state() == stateStarting }

// Vacate deletes the Leases of an engine that has gone from some namespaces, or from all if none is named.
// It returns the Leases of the engines that still run, which it leaves.
func Vacate(ctx context.Context, client Client, namespaces []string) (running Leases, err error) {
	if namespaces, err = homes(namespaces); err != nil {
		return nil, err
	}
	leases, err := challenge(ctx, client, namespaces)
	if err != nil {
		return nil, err
	}
	running = Leases{}
	for namespace, l := range leases {
		switch ours := slices.Contains(namespaces, namespace); {
		case ours && answered(l), !ours && l.Running(time.Now()):
			running[namespace] = l
		case ours:
			err = errors.Join(err, remove(ctx, client, l))
		}
	}
	// A namespace that had a Lease of its own was not that engine's.
	if !slices.ContainsFunc(namespaces, func(namespace string) bool { return leases.For(namespace) == leases[apis.LeaseNamespaceForAll] }) {
		delete(running, apis.LeaseNamespaceForAll)
	}
	return running, err
}

// homes returns where the Leases for some namespaces are, in the one order in which every engine claims them.
func homes(namespaces []string) ([]string, error) {
	switch {
	case slices.Contains(namespaces, apis.LeaseNamespaceForAll):
		return nil, errors.New("--namespaces cannot name " + apis.LeaseNamespaceForAll + ", whose Lease stands for all namespaces")
	case len(namespaces) == 0, slices.Contains(namespaces, ""):
		return []string{apis.LeaseNamespaceForAll}, nil
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces))), nil
}
