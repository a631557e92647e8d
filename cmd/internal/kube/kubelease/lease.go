// Package kubelease keeps the Kubernetes Leases that name the one log whose engine may act in a namespace.
//
// An engine with --namespaces has a Lease in each of them. An engine for all namespaces has one in
// kube-public, which covers every namespace that has none of its own. A Lease does not expire: its
// renewals only show that the engine runs, and it passes to another log only at a person's word.
package kubelease

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// Only tests change these.
var (
	// PollPeriod is how often a holder reads its Leases.
	PollPeriod = 2 * time.Second
	// trustPeriod is how long a holder acts on what it last read.
	trustPeriod = 10 * time.Second
	// handOverDelay outlasts the trust of an engine that has lost its Lease and cannot tell.
	handOverDelay = trustPeriod + 2*time.Second
	renewPeriod   = 10 * time.Second
	// duration is how long after a renewal others take the engine to be running.
	duration = 30 * time.Second
)

const (
	annotationState    = "opslog.io/state"
	annotationMode     = "opslog.io/mode"
	annotationHolds    = "opslog.io/holds-rolls"
	annotationLocation = "opslog.io/location"
	annotationStream   = "opslog.io/stream-created"
	annotationProcess  = "opslog.io/process"
)

// The values of annotationState.
const (
	// stateStarting is a claim on which nobody acts yet.
	stateStarting = "starting"
	stateRunning  = "running"
	// stateChallenged asks the holder to show that it runs, by writing stateRunning again.
	stateChallenged = "challenged"
	stateStopped    = "stopped"
)

// Client reads and writes Leases.
type Client = coordinationclient.LeasesGetter

// Holder is an engine, as a Lease names it.
type Holder struct {
	Log  string
	Mode record.Mode
	// HoldsRolls is as in record.Enforcer.
	HoldsRolls bool
	// Location and Stream tell a log from a copy that has its id: where it is kept, and when its stream was made.
	Location, Stream string
	// Process differs for each run of an engine.
	Process string
}

// Lease is one of opslog's Leases.
type Lease struct{ coordinationv1.Lease }

// Holder returns the engine that last wrote the Lease.
func (l *Lease) Holder() Holder {
	return Holder{
		Log: ptr.Deref(l.Spec.HolderIdentity, ""), Mode: record.Mode(l.Annotations[annotationMode]),
		HoldsRolls: l.Annotations[annotationHolds] == "true",
		Location:   l.Annotations[annotationLocation], Stream: l.Annotations[annotationStream], Process: l.Annotations[annotationProcess],
	}
}

// Running reports whether the holder has lately shown that it is at work.
func (l *Lease) Running(now time.Time) bool {
	if state := l.state(); state != stateRunning && state != stateChallenged {
		return false
	}
	return l.Spec.RenewTime != nil && now.Sub(l.Spec.RenewTime.Time).Abs() < duration
}

// Scope says in words what the Lease covers.
func (l *Lease) Scope() string {
	if l.Namespace == apis.LeaseNamespaceForAll {
		return "all namespaces"
	}
	return "namespace " + l.Namespace
}

func (l *Lease) String() string { return "Lease " + l.Namespace + "/" + l.Name }

func (l *Lease) state() string { return l.Annotations[annotationState] }

// withState returns a copy to write.
func (l *Lease) withState(state string) *Lease {
	next := &Lease{*l.DeepCopy()}
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, annotationState, state)
	return next
}

// heldBy returns a copy to write, renewed now.
func (l *Lease) heldBy(h Holder, state string) *Lease {
	next, now := l.withState(state), metav1.NowMicro()
	if before := l.Holder().Log; before != h.Log {
		next.Spec.AcquireTime = &now
		if before != "" {
			next.Spec.LeaseTransitions = new(ptr.Deref(l.Spec.LeaseTransitions, 0) + 1)
		}
	}
	next.Spec.HolderIdentity, next.Spec.RenewTime, next.Spec.LeaseDurationSeconds = &h.Log, &now, new(int32(duration.Seconds()))
	next.Annotations[annotationMode], next.Annotations[annotationProcess] = string(h.Mode), h.Process
	next.Annotations[annotationLocation], next.Annotations[annotationStream] = h.Location, h.Stream
	next.Annotations[annotationHolds] = strconv.FormatBool(h.HoldsRolls)
	return next
}

// Leases holds Leases by the namespace that they are in.
type Leases map[string]*Lease

// For returns the Lease that covers a namespace, or nil.
func (ls Leases) For(namespace string) *Lease {
	if own := ls[namespace]; own != nil {
		return own
	}
	return ls[apis.LeaseNamespaceForAll]
}

func list(ctx context.Context, client Client) (Leases, error) {
	found, err := client.Leases(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + apis.LeaseName})
	if err != nil {
		return nil, fmt.Errorf("list the Leases named %s: %w", apis.LeaseName, err)
	}
	leases := Leases{}
	for _, item := range found.Items {
		leases[item.Namespace] = &Lease{item}
	}
	return leases, nil
}

// ErrNoEngine means that the Leases show no engine at work in a namespace.
var ErrNoEngine = errors.New("no engine is known to run in operate or standalone mode")

// RunningMode returns the mode of the engine that acts in a namespace. It needs only get.
func RunningMode(ctx context.Context, client Client, namespace string) (none record.Enforcer, _ error) {
	for _, in := range []string{namespace, apis.LeaseNamespaceForAll} {
		found, err := client.Leases(in).Get(ctx, apis.LeaseName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return none, err
		}
		l := &Lease{*found}
		if !l.Running(time.Now()) {
			return none, fmt.Errorf("%w in namespace %s: the holder of the %s has stopped", ErrNoEngine, namespace, l)
		}
		return record.Enforcer{Mode: l.Holder().Mode, HoldsRolls: l.Holder().HoldsRolls}, nil
	}
	return none, fmt.Errorf("%w in namespace %s", ErrNoEngine, namespace)
}

// errChanged means that someone else wrote a Lease since it was read.
var errChanged = errors.New("the Lease has changed")

// put writes a Lease unless it has changed since it was read. An update also creates a Lease,
// and unlike a create it names its object, so that RBAC can confine the engine to this name.
func put(ctx context.Context, client Client, l *Lease) error {
	_, err := client.Leases(l.Namespace).Update(ctx, &l.Lease, metav1.UpdateOptions{})
	switch {
	case err == nil:
		return nil
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsInvalid(err) && l.ResourceVersion == "":
		err = fmt.Errorf("%w: %w", errChanged, err)
	}
	return fmt.Errorf("write the %s: %w", l, err)
}

// remove deletes a Lease unless it has changed since it was read.
func remove(ctx context.Context, client Client, l *Lease) error {
	err := client.Leases(l.Namespace).Delete(ctx, l.Name, *metav1.NewRVDeletionPrecondition(l.ResourceVersion))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the %s: %w", l, err)
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
