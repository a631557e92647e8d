package dryrun

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/model"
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
			if !its.Component.Spec.Stop && !its.Stable(d, its.Pod(instance.Name)) {
				down = append(down, instance.Name)
			}
		}
	}
	if len(down) > 0 {
		p.warnf(WarnDown, "not serving now: %s; the plan takes every member to come up", strings.Join(down, ", "))
	}
}

func (in *input) warnOfIgnoredControls(p *Plan, l *layout.Layout) {
	objects := []*record.Object{in.op}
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

// usage is what an op's steps ask of quotas and nodes, beyond the pods' quotas that the model enforces.
type usage struct {
	// added is the net of the steps so far, and peak its highest.
	added, peak corev1.ResourceList
	pods        []*record.Object
}

func (u *usage) count(step record.Step, before, after *record.Object) {
	if step.Verb == record.VerbDelete {
		after = nil
	}
	if after != nil && after.Pod != nil && step.Action == nil {
		u.pods = append(u.pods, after)
	}
	if u.added == nil {
		u.added, u.peak = corev1.ResourceList{}, corev1.ResourceList{}
	}
	was, is := quotaUse(before), quotaUse(after)
	for name := range layout.Overlay(was, is) {
		total := u.added[name].DeepCopy()
		total.Add(is[name])
		total.Sub(was[name])
		if u.added[name] = total; total.Cmp(u.peak[name]) > 0 {
			u.peak[name] = total
		}
	}
}

// quotaUse returns what a claim or a Service counts toward a quota.
func quotaUse(o *record.Object) corev1.ResourceList {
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
			more, total, hard := r.usage.peak[name], o.Quota.Used[name].DeepCopy(), o.Quota.Hard[name]
			if total.Add(more); more.Sign() > 0 && total.Cmp(hard) > 0 {
				fail(WarnQuota, fmt.Sprintf("exceeded quota: %s, which allows %s=%s, and the op would take it to %s",
					o.Name, name, &hard, &total))
			}
		}
	}
	for _, pod := range r.usage.pods {
		if requests := model.Requests(pod.Pod.Containers); len(r.nodes) > 0 && !fitsAny(r.nodes, requests) {
			fail(WarnNoNode, fmt.Sprintf("the pod %s would fit no node, even an empty one: it requests %s",
				pod.Name, layout.DescribeResources(requests)))
			return
		}
	}
	if len(r.nodes) == 0 && len(r.usage.pods) > 0 && r.profile.NeedsRoom {
		r.p.warnf(WarnUnknown, "the size of the nodes is not among the evidence, so the plan cannot tell whether the pods would fit one")
	}
}

// fitsAny reports whether one of the nodes could ever hold the requests.
func fitsAny(nodes []*record.Object, requests corev1.ResourceList) bool {
	return slices.ContainsFunc(nodes, func(node *record.Object) bool {
		for name, request := range requests {
			if !layout.AtLeast(node.Node.Allocatable[name], request) {
				return false
			}
		}
		return true
	})
}

// GitOps says what to commit so that the Cluster's source agrees with the op.
type GitOps struct {
	// Tool is Argo CD or Flux.
	Tool string `json:"tool"`
	// Patch is a JSON patch of the Cluster, as a kustomization takes it.
	Patch []map[string]any `json:"patch"`
}

func trackedBy(cluster *record.Object) string {
	has := func(key string) bool { return cluster.Labels[key] != "" || cluster.Annotations[key] != "" }
	switch {
	// Argo CD's oldest mark is app.kubernetes.io/instance, which any Cluster may have, so its field manager has to show it.
	case has("argocd.argoproj.io/tracking-id"), has("argocd.argoproj.io/instance"), strings.HasPrefix(cluster.Writer, "argocd"):
		return "Argo CD"
	case has("kustomize.toolkit.fluxcd.io/name"), has("helm.toolkit.fluxcd.io/name"):
		return "Flux"
	}
	return ""
}

func (in *input) warnOfGitOps(p *Plan, cluster *record.Object, edits []record.Step) {
	tool := trackedBy(cluster)
	var patch []map[string]any
	for _, edit := range edits {
		var operations []map[string]any
		body := record.DigestPattern.ReplaceAll(edit.Body, []byte("(as in the op)"))
		_ = json.Unmarshal(body, &operations) // The planner has just encoded it.
		patch = append(patch, slices.DeleteFunc(operations, func(o map[string]any) bool {
			return !strings.HasPrefix(o["path"].(string), "/spec/")
		})...)
	}
	if tool == "" || len(patch) == 0 || in.profile.SurvivesSync {
		return
	}
	p.GitOps = &GitOps{Tool: tool, Patch: patch}
	p.warnf(WarnGitOps, "%s tracks Cluster %s, and may put its spec back at the next sync unless the patch is committed",
		tool, cluster.Name)
}
