package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// ownedResource is a Secret, a ConfigMap or an RBAC object that a component's pods need.
type ownedResource struct {
	kind      record.Kind
	name, why string
	// fields are the manifest's, beside its metadata.
	fields  draft.Fields
	content *record.Content
	// account is the system account that a Secret holds, if any.
	account string
	// applied changes when the object has to be written again. A generated Secret has none, and never is.
	applied string
}

func (its *instanceSet) listResources(vars map[string]string) error {
	files, err := its.fileResources(vars)
	if err != nil {
		return err
	}
	accounts, err := its.accountResources()
	if err != nil {
		return err
	}
	its.resources = slices.Concat(accounts, its.agentResources(), its.certificateResources(), files)
	for i, s := range its.resources {
		if slices.ContainsFunc(its.resources[:i], func(other ownedResource) bool { return other.kind == s.kind && other.name == s.name }) {
			return fmt.Errorf("ComponentDefinition %s yields two %ss named %s", its.Component.Def.Name, s.kind, s.name)
		}
	}
	return nil
}

func (its *instanceSet) outdated(s ownedResource) bool {
	o := its.d.View.Get(s.kind, s.name)
	if o == nil {
		return true
	}
	return s.applied != "" && o.Annotations[annotationApplied] != s.applied
}

// resourcesExist reports whether a pod made now would get all that the spec asks for.
func (its *instanceSet) resourcesExist() bool {
	return !slices.ContainsFunc(its.resources, its.outdated)
}

// syncResources writes what is missing or outdated, and reports whether pods can be
// made. An update that keeps failing does not hold up the repair of a pod.
func (its *instanceSet) syncResources() (usable bool) {
	usable = true
	for _, s := range its.resources {
		if !its.outdated(s) {
			continue
		}
		o, before := its.d.View.Get(s.kind, s.name), len(its.waits)
		if s.account == "" || !its.passwordLost(s) {
			its.try(its.resourceStep(s, o))
		}
		usable = usable && o != nil && len(its.waits) > before
	}
	for _, pod := range its.Pods {
		if pod.Pod.AgentKeyed && !pod.Terminating() {
			its.ensureKey(pod.Name)
		}
	}
	// A pod that has yet to be replaced may still mount what the spec no longer yields.
	if surplus := slices.DeleteFunc(its.existingResources(true), its.wantsResource); len(surplus) > 0 && its.upToDate() {
		its.deleteAll(surplus, "the spec no longer yields it")
	}
	return usable
}

func (its *instanceSet) wantsResource(o *record.Object) bool {
	return its.wantsKey(o) || slices.ContainsFunc(its.resources, func(s ownedResource) bool { return s.kind == o.Kind && s.name == o.Name })
}

func (its *instanceSet) resourceStep(s ownedResource, o *record.Object) record.Step {
	manifest := maps.Clone(s.fields)
	annotations := map[string]string{annotationApplied: cmp.Or(s.applied, "once")}
	if o != nil {
		manifest["metadata"] = draft.Fields{"annotations": annotations}
		step := draft.Patch(record.VerbPatch, o, manifest, s.why)
		step.Content = s.content
		return step
	}
	meta := metav1.ObjectMeta{Namespace: its.p.l.Cluster.Namespace, Name: s.name, Labels: its.p.clusterLabels(), Annotations: annotations}
	meta.Labels[apis.LabelComponent] = its.Name
	// An account belongs with the data, so like a claim it has no owner.
	if s.account == "" {
		meta.OwnerReferences = its.p.owner()
	} else {
		meta.Labels[labelAccount] = s.account
	}
	manifest["apiVersion"], manifest["kind"], manifest["metadata"] = "v1", s.kind, meta
	if s.kind == record.KindRole || s.kind == record.KindRoleBinding {
		manifest["apiVersion"] = "rbac.authorization.k8s.io/v1"
	}
	return record.Step{Verb: record.VerbCreate, Target: its.d.Ref(s.kind, s.name), Why: s.why, Body: draft.JSON(manifest), Content: s.content}
}

// existingResources returns those that we made for the component.
func (its *instanceSet) existingResources(exceptAccounts bool) (own []*record.Object) {
	for _, kind := range record.SupplyKinds {
		for _, o := range its.d.View.All(kind) {
			ours := o.Labels[apis.LabelComponent] == its.Name && o.Annotations[annotationApplied] != ""
			excepted := exceptAccounts && o.Labels[labelAccount] != ""
			if ours && !excepted {
				own = append(own, o)
			}
		}
	}
	return own
}
