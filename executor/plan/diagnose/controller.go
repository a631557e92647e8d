package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// Managed returns what holds up a component whose pods KubeBlocks makes. The
// work was asked for at started, and last advanced at advanced.
func Managed(d *draft.Draft, l *layout.Layout, its *layout.InstanceSet, started, advanced time.Time) []record.Wait {
	waits := lagging(l, its, started, advanced)
	if !d.View.Knows(record.KindPod) {
		return waits
	}
	for _, pod := range its.Pods {
		if pod.Terminating() || its.Wants(pod.Name) && !its.Component.Spec.Stop {
			waits = append(waits, Pod(d, its, pod)...)
		}
	}
	if its.Component.Spec.Stop || its.Surplus {
		return waits
	}
	// Pods are made in order, so only the first that is missing is overdue.
	var unready *record.Object
	for _, instance := range its.Instances {
		pod := its.Pod(instance.Name)
		if pod == nil {
			return withMissing(waits, l, its, instance, unready, advanced)
		}
		if unready == nil && !its.Available(d, pod) {
			unready = pod
		}
	}
	return waits
}

// withMissing adds the wait for a pod that does not exist, unless waits already explains it.
func withMissing(waits []record.Wait, l *layout.Layout, its *layout.InstanceSet, instance apis.Instance, unready *record.Object, since time.Time) []record.Wait {
	w, set := missing(l, its, instance, since), l.View.Get(record.KindInstanceSet, its.Workload)
	unasked := set != nil && int(set.Workload.Replicas) < len(its.Instances)
	switch lags := len(waits) > 0 && ofController(waits[0].Reason); {
	case w.Reason == record.ReasonRefused:
		// The InstanceSet's error is this very refusal.
		waits = slices.DeleteFunc(waits, func(other record.Wait) bool { return set != nil && other.Object == set.String() })
	case lags && waits[0].Reason == record.ReasonControllerError:
		w.Detail, w.Next = "the spec yields this pod, and the failing controller has not made it", "continues once that error ends"
	case lags && (unasked || set == nil):
		waits[0].Detail += ", so nothing has asked for pod " + instance.Name
		return waits
	case unasked:
		w.Detail = fmt.Sprintf("the spec yields this pod, and its InstanceSet has only replicas: %d; the evidence does not show why", set.Workload.Replicas)
		w.Evidence, w.Next = append(w.Evidence, set.Seq), "continues once KubeBlocks raises them, so read its manager's log; see "+describe(set)
	case unready != nil:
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
			if names(e.Event, pod.Name) && !Idle(e.Event) && !e.Event.Last.Before(latest(started, pod.Created).Truncate(time.Second)) {
				w := About(o, record.ReasonControllerError, latest(started, e.Event.First), "its controller fails: "+Warning(e.Event), "continues once that error ends; see "+describe(o))
				w.Evidence = append(w.Evidence, e.Seq)
				return []record.Wait{w}
			}
		}
	}
	if s := its.Component.Spec.InstanceUpdateStrategy; s != nil && s.Type == appsv1.StrategyOnDelete && its.Wants(pod.Name) && !its.Component.Spec.Stop {
		return []record.Wait{About(pod, record.ReasonSpecMismatch, started, "the pod is outdated, and instanceUpdateStrategy has type: OnDelete",
			fmt.Sprintf("continues once each pod is deleted, one at a time and the leader last; see kubectl get pods -n %s -L %s", pod.Namespace, apis.LabelRole))}
	}
	return nil
}

// names reports whether a Warning names a pod, or one of its claims.
func names(e *record.Event, pod string) bool {
	words := strings.FieldsFunc(e.Message, func(r rune) bool { return r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.ContainsFunc(words, func(word string) bool { return word == pod || strings.HasSuffix(word, "-"+pod) })
}

// lagging finds the first of Cluster, Component and InstanceSet whose
// controller has not taken in its spec. A Warning counts only on an object that lags.
func lagging(l *layout.Layout, its *layout.InstanceSet, started, advanced time.Time) (waits []record.Wait) {
	v := l.View
	component, set := v.Get(record.KindComponent, its.Workload), v.Get(record.KindInstanceSet, its.Workload)
	type link struct {
		object   *record.Object
		observed int64
	}
	chain := []link{{l.Object, l.Cluster.Status.ObservedGeneration}}
	for _, o := range []*record.Object{component, set} {
		if o != nil {
			chain = append(chain, link{o, o.Workload.ObservedGeneration})
		}
	}
	// An owner's status waits for what it owns, so the deepest laggard is the cause.
	for _, at := range slices.Backward(chain) {
		o := at.object
		if at.observed >= o.Generation {
			continue
		}
		w := About(o, record.ReasonControllerSilent, advanced,
			fmt.Sprintf("its spec is at generation %d, and its controller has got only to %d", o.Generation, at.observed),
			"continues once its controller catches up, so read that controller's log; see "+describe(o))
		if e := withWarning(v, o, started, &w); e != nil {
			w.Reason, w.Since = record.ReasonControllerError, latest(started, e.First)
			w.Detail = "its controller fails: " + Warning(e) + fmt.Sprintf(" (generation %d, observed %d)", o.Generation, at.observed)
			w.Next = "continues once that error ends, which may take a fix of the definition or of KubeBlocks; see " + describe(o)
			return []record.Wait{w}
		}
		if waits == nil {
			waits = []record.Wait{w}
		}
	}
	return waits
}

func missing(l *layout.Layout, its *layout.InstanceSet, instance apis.Instance, since time.Time) record.Wait {
	v, name := l.View, instance.Name
	w := record.Wait{Reason: record.ReasonPodMissing, Object: "Pod/" + name, Since: since, Evidence: []uint64{l.Object.Seq},
		Detail: "the spec yields this pod, and it does not exist; the evidence does not show why",
		Next:   "look at what may refuse it: quotas, admission webhooks, and the KubeBlocks manager's log; see kubectl describe resourcequota,limitrange -n " + v.Key.Namespace}
	if gone := v.Deletion(record.KindPod, name); gone != nil {
		w.Since, w.Evidence = latest(since, gone.Seen), append(w.Evidence, gone.Seq)
	}
	if set := v.Get(record.KindInstanceSet, its.Workload); set != nil {
		for _, e := range v.Events(set) {
			if refuses(e.Event, name) && !e.Event.Last.Before(w.Since.Add(-watchLag)) {
				w.Reason, w.Detail = record.ReasonRefused, "the pod could not be made; "+Warning(e.Event)
				w.Evidence, w.Next = append(w.Evidence, e.Seq), "continues once the API server accepts it; see kubectl describe resourcequota,limitrange -n "+v.Key.Namespace
				return w
			}
		}
	}
	// Until the old pod's share is given back, a quota is full in any roll, so Refused has some patience.
	if quota, reason := overQuota(v, its.Component.Resources(instance.Template)); quota != nil {
		w.Reason, w.Detail = record.ReasonRefused, fmt.Sprintf("the pod does not fit ResourceQuota %s: %s", quota.Name, reason)
		w.Evidence, w.Next = append(w.Evidence, quota.Seq), "continues once the quota has room; see "+describe(quota)
	}
	return w
}

// watchLag allows for an Event's whole seconds, and for a deletion that is seen after the Event that followed it.
const watchLag = 2 * time.Second

// refuses reports whether a Warning says that the API server would not make a pod. A webhook's denial need not name it.
func refuses(e *record.Event, pod string) bool {
	says := func(text string) bool { return strings.Contains(e.Message, text) }
	return says("denied the request") || names(e, pod) && (says("is forbidden") || says("is invalid") || e.Reason == "FailedCreate")
}

// overQuota returns a quota that has no room for one more pod with these resources.
func overQuota(v *view.View, resources corev1.ResourceRequirements) (*record.Object, string) {
	one := resource.MustParse("1")
	needs := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	for name, quantity := range resources.Limits {
		needs["limits."+name], needs["requests."+name], needs[name] = quantity, quantity, quantity
	}
	for name, quantity := range resources.Requests {
		needs["requests."+name], needs[name] = quantity, quantity
	}
	for _, quota := range v.All(record.KindQuota) {
		for _, name := range slices.Sorted(maps.Keys(needs)) {
			hard, limited := quota.Quota.Hard[name]
			need, used := needs[name], quota.Quota.Used[name]
			total := used.DeepCopy()
			if total.Add(need); limited && !quota.Quota.Scoped && total.Cmp(hard) > 0 {
				return quota, fmt.Sprintf("it needs %s of %s, and %s of %s is used", &need, name, &used, &hard)
			}
		}
	}
	return nil, ""
}
