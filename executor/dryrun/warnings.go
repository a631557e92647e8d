package dryrun

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

func warnOfDownMembers(p *Plan, d *draft.Draft, l *layout.Layout) {
	if !l.View.Knows(record.KindPod) {
		p.warnf(WarnUnknown, "pods are not among the evidence, so the plan takes all to serve, and cannot tell which one leads")
		return
	}
	var down []string
	for _, its := range l.InstanceSets() {
		for _, instance := range its.Instances {
			if !its.Component.Spec.Stop && !its.Available(d, its.Pod(instance.Name)) {
				down = append(down, instance.Name)
			}
		}
	}
	if len(down) > 0 {
		p.warnf(WarnDown, "not serving now: %s; the plan takes every member to come up", strings.Join(down, ", "))
	}
}

func (s *scene) warnOfIgnoredControls(p *Plan, l *layout.Layout) {
	objects := []*record.Object{s.op}
	if l != nil {
		objects = append(objects, l.Object)
	}
	for _, o := range objects {
		if slices.ContainsFunc(record.Controls(o.Kind), func(c record.Control) bool { return c.Value(o.Annotations) != "" }) {
			p.warnf(WarnControls, "%s sets controls, which this plan leaves out: "+
				"they hold only where opslog runs the ops, and KubeBlocks' own controller ignores them", o.Ref)
		}
	}
}

// demand is what an op's steps ask of quotas and nodes, beyond the pods' quotas that the model enforces.
type demand struct {
	// added is the net of the steps so far, and peak its highest.
	added, peak corev1.ResourceList
	pods        []*record.Object
}

func (d *demand) count(step record.Step, before, after *record.Object) {
	if step.Verb == record.VerbDelete {
		after = nil
	}
	if after != nil && after.Pod != nil && step.Action == nil {
		d.pods = append(d.pods, after)
	}
	if d.added == nil {
		d.added, d.peak = corev1.ResourceList{}, corev1.ResourceList{}
	}
	was, is := usage(before), usage(after)
	for name := range layout.Overlay(was, is) {
		total := d.added[name].DeepCopy()
		total.Add(is[name])
		total.Sub(was[name])
		if d.added[name] = total; total.Cmp(d.peak[name]) > 0 {
			d.peak[name] = total
		}
	}
}

// usage returns what a claim or a Service counts toward a quota.
func usage(o *record.Object) corev1.ResourceList {
	one := resource.MustParse("1")
	switch {
	case o == nil:
	case o.Claim != nil:
		class := corev1.ResourceName(o.Claim.StorageClass + ".storageclass.storage.k8s.io/")
		return corev1.ResourceList{corev1.ResourceRequestsStorage: o.Claim.Request, class + corev1.ResourceRequestsStorage: o.Claim.Request,
			corev1.ResourcePersistentVolumeClaims: one, "count/" + corev1.ResourcePersistentVolumeClaims: one,
			class + corev1.ResourcePersistentVolumeClaims: one}
	case o.Service != nil && o.Service.Type == corev1.ServiceTypeLoadBalancer:
		return corev1.ResourceList{corev1.ResourceServices: one, "count/" + corev1.ResourceServices: one,
			corev1.ResourceServicesLoadBalancers: one}
	case o.Service != nil:
		return corev1.ResourceList{corev1.ResourceServices: one, "count/" + corev1.ResourceServices: one}
	}
	return nil
}

func (r *run) warnOfLimits() {
	fail := func(kind, text string) {
		r.p.warnf(kind, "%s", text)
		r.p.Failure, r.p.Estimate = cmp.Or(r.p.Failure, text), nil
	}
	for _, o := range r.objects {
		if o.Quota == nil || o.Quota.Scoped {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(o.Quota.Hard)) {
			more, total, hard := r.demand.peak[name], o.Quota.Used[name].DeepCopy(), o.Quota.Hard[name]
			if total.Add(more); more.Sign() > 0 && total.Cmp(hard) > 0 {
				fail(WarnQuota, fmt.Sprintf("exceeded quota: %s, which allows %s=%s, and the op would take it to %s", o.Name, name, &hard, &total))
			}
		}
	}
	for _, pod := range r.demand.pods {
		if lacking := r.lacking(pod); lacking != "" {
			fail(WarnNoNode, fmt.Sprintf("the pod %s would fit no node, even an empty one: it requests %s", pod.Name, lacking))
			return
		}
	}
	if len(r.nodes) == 0 && len(r.demand.pods) > 0 && (len(r.spec.VerticalScaling) > 0 || len(r.spec.HorizontalScaling) > 0) {
		r.p.warnf(WarnUnknown, "nodes are not among the evidence, so the plan cannot tell whether the pods would fit one")
	}
}

// lacking returns a pod's requests in words if no known node could ever hold them.
func (r *run) lacking(pod *record.Object) string {
	requests := corev1.ResourceList{}
	for _, c := range pod.Pod.Containers {
		for name, quantity := range c.Resources.Requests {
			if total := requests[name].DeepCopy(); !c.Init {
				total.Add(quantity)
				requests[name] = total
			}
		}
	}
	names := slices.Sorted(maps.Keys(requests))
	holds := func(node *record.Object) bool {
		return !slices.ContainsFunc(names, func(name corev1.ResourceName) bool {
			return !layout.AtLeast(node.Node.Allocatable[name], requests[name])
		})
	}
	if len(r.nodes) == 0 || slices.ContainsFunc(r.nodes, holds) {
		return ""
	}
	var words []string
	for _, name := range names {
		quantity := requests[name]
		words = append(words, fmt.Sprintf("%s: %s", name, &quantity))
	}
	return strings.Join(words, ", ")
}
