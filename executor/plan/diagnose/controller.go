package diagnose

import (
	"fmt"
	"slices"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// Managed returns what holds up a component whose pods KubeBlocks makes. The
// work was asked for at started, and last advanced at advanced.
func Managed(d *draft.Draft, l *layout.Layout, its *layout.InstanceSet, started, advanced time.Time) []record.Wait {
	waits := lagging(l, its, started, advanced)
	if !d.View.Knows(record.KindPod) {
		return waits
	}
	for _, pod := range its.Pods {
		if pod.Terminating() || shouldRun(its, pod) {
			waits = append(waits, Pod(d, its, pod)...)
		}
	}
	if waits = append(waits, dueActions(l, its)...); its.Component.Spec.Stop || its.Surplus {
		return waits
	}
	// Pods are made in order, so only the first that is missing is overdue.
	inTurn := true
	for _, instance := range its.Instances {
		if its.Pod(instance.Name) == nil {
			pod := d.Ref(record.KindPod, instance.Name)
			return withMissing(waits, l, its, pod, missing(d, l, its, instance, started, advanced), inTurn)
		}
		inTurn = inTurn && its.Available(d, its.Pod(instance.Name))
	}
	return waits
}

func shouldRun(its *layout.InstanceSet, pod *record.Object) bool {
	return its.Wants(pod.Name) && !its.Component.Spec.Stop
}

// withMissing adds w, the wait for a pod that does not exist, unless waits already explains it.
func withMissing(waits []record.Wait, l *layout.Layout, its *layout.InstanceSet, pod record.Ref, w record.Wait, inTurn bool) []record.Wait {
	set := l.View.Get(record.KindInstanceSet, its.Workload)
	unasked := set != nil && int(set.Workload.Replicas) < len(its.Instances)
	switch lags := len(waits) > 0 && ofController(waits[0].Reason); {
	case w.Reason == record.ReasonRefused:
		// The InstanceSet's error is this very refusal.
		waits = slices.DeleteFunc(waits, func(other record.Wait) bool { return set != nil && other.Object == set.String() })
	case lags && waits[0].Reason == record.ReasonControllerError:
		w = wait.PodNotMade.OnName(pod, w.Since, nil, w.Evidence...)
	case lags && unasked, lags && set == nil:
		waits[0].Facts["pod"] = pod.Name
		return waits
	case unasked:
		facts := wait.Facts{"replicas": fmt.Sprint(set.Workload.Replicas), "instanceSet": set.Name}
		w = wait.PodNotAskedFor.OnName(pod, w.Since, facts, append(w.Evidence, set.Seq)...)
	case !inTurn:
		return waits
	}
	return append(waits, w)
}

// Blocked returns what is known to keep KubeBlocks from a pod that it should replace or remove.
func Blocked(l *layout.Layout, its *layout.InstanceSet, pod *record.Object, started time.Time) []record.Wait {
	for _, kind := range []record.Kind{record.KindInstanceSet, record.KindComponent} {
		o := l.View.Get(kind, its.Workload)
		if o == nil {
			continue
		}
		for _, e := range slices.Backward(l.View.Events(o)) {
			// The generation may be taken in, but a Warning that names the pod shows that the work on it lags.
			if names(e.Event, pod.Name) && !Idle(e.Event) && seenSince(e.Event, latest(started, pod.Created)) {
				return withWarning(wait.ControllerFails.On(o, latest(started, e.Event.First), nil), e)
			}
		}
	}
	if onDelete(its) && shouldRun(its, pod) {
		return []record.Wait{wait.OnDelete.On(pod, started, nil)}
	}
	return nil
}

func onDelete(its *layout.InstanceSet) bool {
	strategy := its.Component.Spec.InstanceUpdateStrategy
	return strategy != nil && strategy.Type == appsv1.StrategyOnDelete
}

// kubeBlocks is the root of the waits that may mean only that its manager does not run.
const kubeBlocks = "Controller/kubeblocks"

// A link is one of Cluster, Component and InstanceSet, with how far its controller has got.
type link struct {
	object   *record.Object
	observed int64
	// refusal is what its conditions say is wrong with its spec, or nil.
	refusal *record.Notice
}

func (at link) lags() bool { return at.observed < at.object.Generation }

func clusterLink(l *layout.Layout) link {
	at := link{object: l.Object, observed: l.Cluster.Status.ObservedGeneration}
	if c := appsv1.Refusal(l.Cluster.Status.Conditions); c != nil {
		at.refusal = &record.Notice{Reason: c.Reason, Message: record.ClipMessage(c.Message), Since: c.LastTransitionTime.UTC()}
	}
	return at
}

// lagging finds the first of Cluster, Component and InstanceSet whose controller has not taken in its spec.
func lagging(l *layout.Layout, its *layout.InstanceSet, started, advanced time.Time) []record.Wait {
	chain := []link{clusterLink(l)}
	for _, kind := range []record.Kind{record.KindComponent, record.KindInstanceSet} {
		if o := l.View.Get(kind, its.Workload); o != nil && !o.Terminating() {
			chain = append(chain, link{o, o.Workload.ObservedGeneration, o.Workload.Refusal})
		}
	}
	return laggard(l, its.Component, chain, started, advanced)
}

// laggard explains the deepest link that lags, since an owner's status waits for what it owns.
// A Warning or a condition counts only on an object that lags. The component may be nil.
func laggard(l *layout.Layout, c *layout.Component, chain []link, started, advanced time.Time) (waits []record.Wait) {
	for _, at := range slices.Backward(chain) {
		o := at.object
		if !at.lags() {
			continue
		}
		facts := wait.Facts{"generation": fmt.Sprint(o.Generation), "observed": fmt.Sprint(at.observed)}
		if o.Kind != record.KindInstanceSet {
			if unusable := unusableDefinition(l, c, advanced); unusable != nil {
				return append(unusable, wait.ControllerLags.On(o, advanced, facts))
			}
		}
		e := lastWarning(l.View, o, started)
		// The condition outlasts the Events, which expire.
		refused := at.refusal != nil && !lostRace(at.refusal.Message)
		if refused && (e == nil || e.Event.Message == at.refusal.Message) {
			facts = wait.Facts{"notice": quote(at.refusal), "cluster": l.Object.Name}
			return []record.Wait{wait.SpecRefused.On(o, latest(started, at.refusal.Since), facts)}
		}
		if e != nil {
			return withWarning(wait.ControllerFails.On(o, latest(started, e.Event.First), facts), e)
		}
		if waits == nil {
			facts[wait.FactRoot] = kubeBlocks
			waits = []record.Wait{wait.ControllerLags.On(o, advanced, facts)}
		}
	}
	if waits == nil {
		return nil
	}
	return append(absentDefinition(l, c, advanced), waits...)
}
