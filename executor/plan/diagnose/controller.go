package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// Managed returns what holds up a component whose pods KubeBlocks makes. The
// work was asked for at started, and last advanced at advanced.
func Managed(d *draft.Draft, l *layout.Layout, c *layout.Component, started, advanced time.Time) []record.Wait {
	waits := lagging(l, c, started, advanced)
	if !d.View.Knows(record.KindPod) {
		return waits
	}
	for _, pod := range c.Pods {
		if pod.Terminating() || c.Wants(pod.Name) && !c.Group.Spec.Stop {
			waits = append(waits, Pod(d, c, pod)...)
		}
	}
	if c.Group.Spec.Stop || c.Surplus {
		return waits
	}
	// Pods are made in order, so only the first that is missing is overdue, and only once those before it serve.
	starting := false
	for _, instance := range c.Instances {
		if pod := c.Pod(instance.Name); pod != nil {
			starting = starting || !pod.Created.Before(started.Truncate(time.Second)) && !c.Available(d, pod)
			continue
		}
		switch w := missing(l, c, instance.Name, advanced); {
		case w.Reason != record.ReasonPodMissing:
			return append(waits, w)
		case starting:
			return waits
		case len(waits) > 0 && waits[0].Reason == record.ReasonControllerError:
			w.Detail, w.Next = "the spec yields this pod, and the failing controller has not made it", "continues once that error ends"
			fallthrough
		default:
			return append(waits, w)
		}
	}
	return waits
}

// lagging finds the first of Cluster, Component and InstanceSet whose
// controller has not taken in its spec. A Warning counts only on an object that lags.
func lagging(l *layout.Layout, c *layout.Component, started, advanced time.Time) (waits []record.Wait) {
	v := l.View
	component, set := v.Get(record.KindComponent, c.Workload), v.Get(record.KindInstanceSet, c.Workload)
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

func missing(l *layout.Layout, c *layout.Component, name string, since time.Time) record.Wait {
	v := l.View
	w := record.Wait{Reason: record.ReasonPodMissing, Object: "Pod/" + name, Since: since, Evidence: []uint64{l.Object.Seq},
		Detail: "the spec yields this pod, and it does not exist; the evidence does not show why",
		Next:   "look at what may refuse it: quotas, admission webhooks, and the KubeBlocks manager's log; see kubectl describe resourcequota,limitrange -n " + v.Key.Namespace}
	if gone := v.Deletion(record.KindPod, name); gone != nil {
		w.Since, w.Evidence = latest(since, gone.Seen), append(w.Evidence, gone.Seq)
	}
	if set := v.Get(record.KindInstanceSet, c.Workload); set != nil {
		for _, e := range v.Events(set) {
			if refuses(e.Event, name) && !e.Event.Last.Before(w.Since.Truncate(time.Second)) {
				w.Reason, w.Detail = record.ReasonRefused, "the pod could not be made; "+Warning(e.Event)
				w.Evidence = append(w.Evidence, e.Seq)
				return w
			}
		}
	}
	instance := c.Instances[slices.IndexFunc(c.Instances, func(i apis.Instance) bool { return i.Name == name })]
	if quota, reason := overQuota(v, c.Group.Resources(instance.Template)); quota != nil {
		w.Reason, w.Detail = record.ReasonRefused, fmt.Sprintf("the pod does not fit ResourceQuota %s: %s", quota.Name, reason)
		w.Evidence, w.Next = append(w.Evidence, quota.Seq), "continues once the quota has room; see "+describe(quota)
	}
	return w
}

// refuses reports whether a Warning says that the API server would not make a pod. One may also just say that it is awaited.
func refuses(e *record.Event, pod string) bool {
	return strings.Contains(e.Message, `"`+pod+`"`) || strings.Contains(e.Message, pod) && e.Reason == "FailedCreate"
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
