package diagnose

import (
	"maps"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

// missing returns the wait for a pod that does not exist, with what is known to refuse it.
func missing(d *draft.Draft, l *layout.Layout, its *layout.InstanceSet, instance apis.Instance, started, since time.Time) record.Wait {
	pod := d.Ref(record.KindPod, instance.Name)
	v, evidence := l.View, []uint64{l.Object.Seq}
	if gone := v.Deletion(record.KindPod, pod.Name); gone != nil {
		since, evidence = latest(since, gone.Seen), append(evidence, gone.Seq)
	}
	// With no op and no deletion seen, only a Warning gives a date. An old one may be about a pod that was made since.
	if since.IsZero() {
		if e := refusal(v, its, pod.Name, latest(started, d.Now.Add(-maxBackOff))); e != nil {
			return refused(v, pod, e, latest(started, e.Event.First), evidence...)
		}
	}
	if e := refusal(v, its, pod.Name, since); e != nil {
		return refused(v, pod, e, since, evidence...)
	}
	// Until the old pod's share is given back, a quota is full in any roll, so Refused does not need a person at once.
	resources := its.Component.Resources(instance.Template)
	if w, over := overQuota(v, pod, layout.QuotaUse(layout.Overlay(resources.Limits, resources.Requests), resources.Limits)); over {
		w.Since, w.Evidence = since, append(evidence, w.Evidence...)
		return w
	}
	if w, over := claimsOverQuota(v, its, pod.Name); over {
		w.Since, w.Evidence = since, append(evidence, w.Evidence...)
		return w
	}
	return wait.PodMissing.OnName(pod, since, nil, evidence...)
}

// missingClaim returns the wait for a claim that a pod mounts and that does not exist.
func missingClaim(v *view.View, its *layout.InstanceSet, pod *record.Object, name string, since time.Time) record.Wait {
	claim := record.Ref{Kind: record.KindClaim, Namespace: pod.Namespace, Name: name}
	if e := refusal(v, its, name, pod.Created); e != nil {
		return refused(v, claim, e, since, pod.Seq)
	}
	if w, over := claimsOverQuota(v, its, pod.Name); over {
		w.Since = since
		return w
	}
	return wait.ClaimMissing.OnName(claim, since, wait.Facts{"pod": pod.Name}, pod.Seq)
}

// refusal returns the InstanceSet's Warning that says that a pod or a claim was refused since a time, or nil.
func refusal(v *view.View, its *layout.InstanceSet, name string, since time.Time) *record.Object {
	set := v.Get(record.KindInstanceSet, its.Workload)
	if set == nil {
		return nil
	}
	for _, e := range v.Events(set) {
		if refuses(e.Event, name) && !e.Event.Last.Before(since.Add(-watchLag)) {
			return e
		}
	}
	return nil
}

var refusedClaim = regexp.MustCompile(`(?i)persistentvolumeclaims? "([^"]+)" is (?:forbidden|invalid)`)

// refused returns the wait on what a Warning says was refused: the object, or a claim that it needs.
func refused(v *view.View, ref record.Ref, e *record.Object, since time.Time, evidence ...uint64) record.Wait {
	if found := refusedClaim.FindStringSubmatch(e.Event.Message); found != nil {
		ref.Kind, ref.Name = record.KindClaim, found[1]
	}
	cause := wait.PodRefused
	if ref.Kind == record.KindClaim {
		cause = wait.ClaimRefused
	}
	return withWarning(cause.OnName(ref, since, draft.Refuser(v, e.Event.Message), evidence...), e)[0]
}

// watchLag allows for an Event's whole seconds, and for a deletion that is seen after the Event that followed it.
const watchLag = 2 * time.Second

// claimsOverQuota returns the wait for a claim that a pod lacks, if a quota has no room for it.
func claimsOverQuota(v *view.View, its *layout.InstanceSet, pod string) (record.Wait, bool) {
	for _, template := range its.Component.ClaimTemplates(its.TemplateOf(pod)) {
		claim := record.Ref{Kind: record.KindClaim, Namespace: v.Key.Namespace, Name: apis.ClaimNameOf(template, its.Workload, pod)}
		if !v.Knows(record.KindClaim) || v.Get(claim.Kind, claim.Name) != nil {
			continue
		}
		size, one := template.Spec.Resources.Requests[corev1.ResourceStorage], resource.MustParse("1")
		ofClass := corev1.ResourceName(ptr.Deref(template.Spec.StorageClassName, "") + ".storageclass.storage.k8s.io/")
		needs := corev1.ResourceList{
			"requests.storage": size, ofClass + "requests.storage": size,
			"persistentvolumeclaims": one, ofClass + "persistentvolumeclaims": one, "count/persistentvolumeclaims": one,
		}
		if w, over := overQuota(v, claim, needs); over {
			return w, true
		}
	}
	return record.Wait{}, false
}

// overQuota returns the wait for an object with these needs, if a quota has no room for it.
func overQuota(v *view.View, ref record.Ref, needs corev1.ResourceList) (record.Wait, bool) {
	for _, quota := range v.All(record.KindQuota) {
		for _, name := range slices.Sorted(maps.Keys(needs)) {
			hard, limited := quota.Quota.Hard[name]
			need, used := needs[name], quota.Quota.Used[name]
			total := used.DeepCopy()
			if total.Add(need); limited && !quota.Quota.Scoped && total.Cmp(hard) > 0 {
				return wait.OverQuota.OnName(ref, time.Time{}, wait.Facts{
					"quota": quota.Name, "resource": string(name), "needs": need.String(), "used": used.String(), "hard": hard.String(),
					wait.FactRoot: quota.String(),
				}, quota.Seq), true
			}
		}
	}
	return record.Wait{}, false
}
