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
	// onHold says that it cannot be written yet, and that a wait says why.
	onHold bool
	// annotations go with each write, and bring none about.
	annotations map[string]string
	// shared says that all shards of a sharding list it.
	shared bool
	// blocked, if set, reports whether it must not be written now.
	blocked func() bool
	refusal *refusal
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
	certificates, err := its.certificateResources()
	if err != nil {
		return err
	}
	its.resources = slices.Concat(accounts, its.agentResources(), its.rightsResources(), certificates, files)
	for i, r := range its.resources {
		if listsResource(its.resources[:i], r.kind, r.name) {
			return fmt.Errorf("ComponentDefinition %s yields two %ss named %s", its.Component.Def.Name, r.kind, r.name)
		}
	}
	return nil
}

func (its *instanceSet) outdated(r ownedResource) bool {
	o := its.d.View.Get(r.kind, r.name)
	if o == nil {
		return true
	}
	return r.onHold || r.applied != "" && o.Annotations[annotationApplied] != r.applied
}

// resourcesExist reports whether a pod made now would get all that the spec asks for.
func (its *instanceSet) resourcesExist() bool {
	return !slices.ContainsFunc(its.resources, its.outdated)
}

// syncResources writes what is missing or outdated, and reports whether pods can be
// made. An update that keeps failing does not hold up the repair of a pod.
func (its *instanceSet) syncResources() (usable bool) {
	usable = true
	for _, r := range its.resources {
		o, before := its.d.View.Get(r.kind, r.name), len(its.waits)
		if !its.outdated(r) {
			// Pods that start from a stop should not have to be rolled right away.
			if r.content != nil && r.content.CertificateCopy != nil && its.followCertificate(r, o) && len(its.Pods) == 0 {
				usable = false
			}
			continue
		}
		if r.onHold {
			usable = usable && o != nil
			continue
		}
		blocked := r.blocked != nil && r.blocked()
		if leftToAnother := r.shared && !its.firstShard(); !blocked && !leftToAnother {
			its.wait(its.tryWorded(its.resourceStep(r, o), r.refusal)...)
		}
		usable = usable && o != nil && len(its.waits) > before
	}
	for _, pod := range its.Pods {
		if pod.Pod.AgentKeyed && !pod.Terminating() {
			its.ensureKey(pod.Name)
		}
	}
	its.followAccounts()
	// A pod that has yet to be replaced may still mount what the spec no longer yields.
	if surplus := slices.DeleteFunc(its.existingResources(true), its.wantsResource); len(surplus) > 0 && its.upToDate() {
		its.deleteAll(surplus, "the spec no longer yields it")
	} else {
		its.withdrawRights(surplus)
	}
	return usable
}

func (its *instanceSet) wantsResource(o *record.Object) bool {
	return its.wantsKey(o) || listsResource(its.resources, o.Kind, o.Name)
}

func listsResource(all []ownedResource, kind record.Kind, name string) bool {
	return slices.ContainsFunc(all, func(r ownedResource) bool { return r.kind == kind && r.name == name })
}

func (its *instanceSet) resourceStep(r ownedResource, o *record.Object) record.Step {
	manifest := maps.Clone(r.fields)
	annotations := merged(r.annotations, map[string]string{annotationApplied: cmp.Or(r.applied, "once")})
	if o != nil {
		manifest["metadata"] = draft.Fields{"annotations": annotations}
		step := draft.Patch(record.VerbPatch, o, manifest, r.why)
		step.Content = r.content
		return step
	}
	meta := metav1.ObjectMeta{Namespace: its.p.l.Cluster.Namespace, Name: r.name, Labels: its.p.clusterLabels(), Annotations: annotations}
	if r.shared {
		meta.Labels[apis.LabelSharding] = its.Component.Name
	} else {
		meta.Labels[apis.LabelComponent] = its.Name
	}
	// An account belongs with the data, so like a claim it has no owner.
	if r.account == "" {
		meta.OwnerReferences = its.p.owners()
	} else {
		meta.Labels[labelAccount] = r.account
	}
	manifest["apiVersion"], manifest["kind"], manifest["metadata"] = "v1", r.kind, meta
	if r.kind == record.KindRole || r.kind == record.KindRoleBinding {
		manifest["apiVersion"] = "rbac.authorization.k8s.io/v1"
	}
	target := its.d.Ref(r.kind, r.name)
	return record.Step{Verb: record.VerbCreate, Target: target, Why: r.why, Body: draft.JSON(manifest), Content: r.content}
}

// existingResources returns those that we made for the component.
func (its *instanceSet) existingResources(exceptAccounts bool) (own []*record.Object) {
	for _, kind := range record.SupplyKinds {
		for _, o := range its.d.View.All(kind) {
			ours := (o.Labels[apis.LabelComponent] == its.Name || its.looksAfter(o)) && o.Annotations[annotationApplied] != ""
			excepted := exceptAccounts && o.Labels[labelAccount] != ""
			if ours && !excepted {
				own = append(own, o)
			}
		}
	}
	return own
}

// looksAfter reports whether o belongs to the whole sharding, and this shard is one to delete it when its time has come.
func (its *instanceSet) looksAfter(o *record.Object) bool {
	if sharding := its.memory.Sharding; sharding == "" || o.Labels[apis.LabelSharding] != sharding || o.Labels[apis.LabelComponent] != "" {
		return false
	}
	if its.Component == nil || its.p.l.Deleting() {
		return !slices.ContainsFunc(its.d.Steps, func(s record.Step) bool { return s.Target == o.Ref })
	}
	// One that has left is torn down, whatever the others need.
	goesAlone := its.memory.Shard == record.StandingLeft && its.Component.Sharding.Shards > 0
	return its.firstShard() && !goesAlone
}
