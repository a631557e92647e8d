package diagnose

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// missing returns the wait for a pod that does not exist, with what is known to refuse it.
func missing(l *layout.Layout, its *layout.InstanceSet, pod record.Ref, template string, since time.Time) record.Wait {
	v, evidence := l.View, []uint64{l.Object.Seq}
	if gone := v.Deletion(record.KindPod, pod.Name); gone != nil {
		since, evidence = latest(since, gone.Seen), append(evidence, gone.Seq)
	}
	if set := v.Get(record.KindInstanceSet, its.Workload); set != nil {
		for _, e := range v.Events(set) {
			if refuses(e.Event, pod.Name) && !e.Event.Last.Before(since.Add(-watchLag)) {
				return withWarning(wait.PodRefused.OnName(pod, since, nil, evidence...), e)[0]
			}
		}
	}
	// Until the old pod's share is given back, a quota is full in any roll, so Refused does not need a person at once.
	if quota, facts := overQuota(v, its.Component.Resources(template)); quota != nil {
		return wait.OverQuota.OnName(pod, since, facts, append(evidence, quota.Seq)...)
	}
	return wait.PodMissing.OnName(pod, since, nil, evidence...)
}

// watchLag allows for an Event's whole seconds, and for a deletion that is seen after the Event that followed it.
const watchLag = 2 * time.Second

// overQuota returns a quota that has no room for one more pod with these resources.
func overQuota(v *view.View, resources corev1.ResourceRequirements) (*record.Object, wait.Facts) {
	needs := layout.QuotaUse(layout.Overlay(resources.Limits, resources.Requests), resources.Limits)
	for _, quota := range v.All(record.KindQuota) {
		for _, name := range slices.Sorted(maps.Keys(needs)) {
			hard, limited := quota.Quota.Hard[name]
			need, used := needs[name], quota.Quota.Used[name]
			total := used.DeepCopy()
			if total.Add(need); limited && !quota.Quota.Scoped && total.Cmp(hard) > 0 {
				return quota, wait.Facts{
					"quota": quota.Name, "resource": string(name), "needs": need.String(), "used": used.String(), "hard": hard.String(),
				}
			}
		}
	}
	return nil, nil
}
