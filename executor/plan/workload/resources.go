package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
	its.resources = slices.Concat(accounts, its.agentResources(), its.rightsResources(), its.certificateResources(), files)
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
		if !its.outdated(r) {
			continue
		}
		o, before := its.d.View.Get(r.kind, r.name), len(its.waits)
		if r.onHold {
			usable = usable && o != nil
			continue
		}
		if r.account == "" || !its.passwordLost(r) {
			its.try(its.resourceStep(r, o))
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
	return its.wantsKey(o) || listsResource(its.resources, o.Kind, o.Name)
}

func listsResource(all []ownedResource, kind record.Kind, name string) bool {
	return slices.ContainsFunc(all, func(r ownedResource) bool { return r.kind == kind && r.name == name })
}

func (its *instanceSet) resourceStep(r ownedResource, o *record.Object) record.Step {
	manifest := maps.Clone(r.fields)
	annotations := map[string]string{annotationApplied: cmp.Or(r.applied, "once")}
	if o != nil {
		manifest["metadata"] = draft.Fields{"annotations": annotations}
		step := draft.Patch(record.VerbPatch, o, manifest, r.why)
		step.Content = r.content
		return step
	}
	meta := metav1.ObjectMeta{Namespace: its.p.l.Cluster.Namespace, Name: r.name, Labels: its.p.clusterLabels(), Annotations: annotations}
	meta.Labels[apis.LabelComponent] = its.Name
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
			ours := o.Labels[apis.LabelComponent] == its.Name && o.Annotations[annotationApplied] != ""
			excepted := exceptAccounts && o.Labels[labelAccount] != ""
			if ours && !excepted {
				own = append(own, o)
			}
		}
	}
	return own
}

// annotationCertificate, on a ComponentDefinition, asks for a certificate that members and clients share, and names its volume.
const annotationCertificate = "opslog.io/certificate"

func (its *instanceSet) certificateName() string { return its.Workload + "-certificate" }

func (its *instanceSet) certificateResources() []ownedResource {
	if its.Component.Def.Annotations[annotationCertificate] == "" {
		return nil
	}
	// Nothing but this component trusts the certificate, so it may name every Service of the namespace, present or to come.
	pods := its.p.l.Domain(its.InstanceSet)
	_, services, _ := strings.Cut(pods, ".")
	hosts := []string{"localhost", its.Workload, "*." + pods, "*." + services, "*." + its.p.l.Cluster.Namespace + ".svc"}
	return []ownedResource{{
		kind: record.KindSecret, name: its.certificateName(), why: "a certificate by which members and clients know each other",
		fields: draft.Fields{}, content: &record.Content{Certificate: &record.Certificate{CommonName: its.Workload, Hosts: hosts}},
	}}
}

func (its *instanceSet) certificateVolumes() []corev1.Volume {
	name := its.Component.Def.Annotations[annotationCertificate]
	if name == "" {
		return nil
	}
	source := &corev1.SecretVolumeSource{SecretName: its.certificateName()}
	return []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{Secret: source}}}
}
