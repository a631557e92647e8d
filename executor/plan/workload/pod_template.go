package workload

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// What we note on the objects that we make.
const (
	// annotationApplied is a hash of the labels and annotations, or the Service, last written.
	annotationApplied = record.AnnotationApplied
	// annotationResources is a hash of the resources that a pod was made with.
	// Admission may change them, and that must not look like work to do.
	annotationResources = "opslog.io/resources"
	// annotationGeneration is the Cluster's generation when the pod was made.
	annotationGeneration = "opslog.io/generation"
	// annotationJoining marks a pod until it has joined, in case the log is lost.
	// On a claim, which is made before its pod, it stays, and holds the Cluster's generation at that time.
	annotationJoining = "opslog.io/joining"
)

// podTemplate is what the pods of one instance template should be.
type podTemplate struct {
	template    appsv1.InstanceTemplate
	env         []corev1.EnvVar
	resources   corev1.ResourceRequirements
	scheduling  appsv1.SchedulingPolicy
	claims      []appsv1.VolumeClaimTemplate
	labels      map[string]string
	annotations map[string]string
	// revision covers all that takes a new pod, but for resources and env values.
	revision, applied string
	// inputs is what revision is the hash of.
	inputs []byte
}

func (its *instanceSet) buildPodTemplates() error {
	c := its.Component
	err := its.resolveVars()
	if err != nil {
		return err
	}
	for i, e := range c.Spec.Env {
		if slices.ContainsFunc(c.Spec.Env[:i], func(other corev1.EnvVar) bool { return other.Name == e.Name }) {
			return fmt.Errorf("env names %s twice", e.Name)
		}
	}
	if err := layout.CheckName("Service", apis.HeadlessServiceName(its.Workload)); err != nil {
		return err
	}
	if its.agent, err = its.buildAgent(); err != nil {
		return err
	}
	if err := its.listResources(its.vars.ForTemplates); err != nil {
		return err
	}
	its.addVarResources()
	scheduling := cmp.Or(c.Spec.SchedulingPolicy, its.p.l.Cluster.Spec.SchedulingPolicy, &appsv1.SchedulingPolicy{})
	for _, template := range append([]appsv1.InstanceTemplate{{}}, c.Spec.Instances...) {
		pt := &podTemplate{
			template: template, env: withEnv(c.Spec.Env, template.Env),
			resources: c.Resources(template.Name), claims: c.ClaimTemplates(template.Name),
			scheduling:  *cmp.Or(template.SchedulingPolicy, scheduling),
			labels:      merged(c.Def.Spec.Labels, c.Spec.Labels, template.Labels, its.memberLabels(template.Name)),
			annotations: merged(c.Def.Spec.Annotations, c.Spec.Annotations, template.Annotations),
		}
		pt.inputs = its.revisionInputs(pt)
		pt.revision = record.ShortHash(draft.KeyedDigest.ReplaceAll(pt.inputs, []byte(record.DigestPrefix)))
		pt.applied = hash([]any{pt.labels, pt.annotations})
		its.podTemplates[template.Name] = pt
	}
	return nil
}

func (its *instanceSet) podTemplateOf(pod string) *podTemplate {
	return cmp.Or(its.podTemplates[its.TemplateOf(pod)], its.podTemplates[""])
}

// revisionInputs holds what users wrote and not the pod that we make of it, and the
// revision leaves digests out, so that neither a new release nor a new key rolls a pod.
func (its *instanceSet) revisionInputs(pt *podTemplate) []byte {
	c := its.Component
	inputs := draft.Fields{"runtime": &c.Def.Spec.Runtime, "images": c.Images}
	note := func(name string, value any, set bool) {
		if set {
			inputs[name] = value
		}
	}
	claims := c.Volumes(pt.template.Name)
	restarts := maps.Clone(pt.annotations)
	maps.DeleteFunc(restarts, func(key, _ string) bool {
		return key != apis.AnnotationRestart && !strings.HasPrefix(key, "config.kubeblocks.io/restart")
	})
	scheduling := pt.scheduling
	scheduling.Tolerations = nil
	note("env", pt.env, len(pt.env) > 0)
	note("secrets", its.vars.Secrets, len(its.vars.Secrets) > 0)
	note("claims", claims, len(claims) > 0)
	note("restarts", restarts, len(restarts) > 0)
	note("scheduling", scheduling, true)
	note("volumes", c.Spec.Volumes, len(c.Spec.Volumes) > 0)
	note("serviceAccount", c.Spec.ServiceAccountName, c.Spec.ServiceAccountName != "")
	note("runtimeClass", its.p.l.Cluster.Spec.RuntimeClassName, its.p.l.Cluster.Spec.RuntimeClassName != nil)
	note("agent", its.agent, its.agent != nil)
	note("files", its.fileVolumes(), len(its.fileTemplates()) > 0)
	note("editions", its.fileRevisions(), len(its.fileRevisions()) > 0)
	note("without", disabledExporter(c), disabledExporter(c) != "")
	note("rights", true, its.makesServiceAccount() && !its.reports())
	note("tls", []any{c.Def.Spec.TLS, its.fingerprint()}, c.Spec.TLS)
	note("passwords", its.passwordEditions(), len(its.passwordEditions()) > 0)
	note("disabled", its.disabledInVars(), len(its.disabledInVars()) > 0)
	return draft.JSON(inputs)
}

func hash(value any) string { return record.ShortHash(draft.JSON(value)) }

// difference is how far a pod is from its template.
type difference int

const (
	same difference = iota
	otherResources
	otherRevision
)

func (its *instanceSet) difference(pod *record.Object) difference {
	if its.held != nil {
		return its.heldDifference(pod)
	}
	pt := its.podTemplateOf(pod.Name)
	if !pt.hasRevision(pod) || its.stuckOnOldSettings(pod) {
		return otherRevision
	}
	// A pod made from this very spec has the env it asks for, whatever admission did to it.
	if pod.Annotations[annotationGeneration] != its.p.generation() {
		for _, e := range pt.env {
			if digest, known := pod.Pod.Env[e.Name]; known && digest != e.Value {
				return otherRevision
			}
		}
	}
	if !its.hasResources(pod) {
		return otherResources
	}
	return same
}

func (its *instanceSet) hasResources(pod *record.Object) bool {
	wanted := its.podTemplateOf(pod.Name).resources
	has := layout.MainContainer(pod).Resources
	return layout.SameResources(has, wanted) || pod.Annotations[annotationResources] == resourcesHash(wanted) || its.hasDefaults(pod)
}

// resourcesHash is the same for the same quantities, however they are written.
func resourcesHash(r corev1.ResourceRequirements) string {
	values := map[string]int64{}
	for name, limit := range r.Limits {
		values["limits."+string(name)], values[string(name)] = limit.MilliValue(), limit.MilliValue()
	}
	for name, request := range r.Requests {
		values[string(name)] = request.MilliValue()
	}
	return hash(values)
}

// withEnv returns base with more in force. A value takes the place of the one
// it overrides, so that later references to it still expand.
func withEnv(base, more []corev1.EnvVar) []corev1.EnvVar {
	env := slices.Clone(base)
	for _, e := range more {
		if i := slices.IndexFunc(env, func(old corev1.EnvVar) bool { return old.Name == e.Name }); i >= 0 {
			env[i] = e
		} else {
			env = append(env, e)
		}
	}
	return env
}

func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, m := range all {
		maps.Copy(result, m)
	}
	return result
}

func (pt *podTemplate) hasRevision(pod *record.Object) bool {
	return pod.Labels[apis.LabelRevision] == pt.revision || pod.Annotations[record.AnnotationSameRevision] == pt.revision
}

// checkRevisions reports whether it is still open if some pod is outdated.
//
// A pod's label may be the hash of a script whose password was not yet known for one. Only the
// executor can read that script now, so it compares, once for each pod, and notes the answer there.
func (its *instanceSet) checkRevisions() (open bool) {
	for _, pod := range its.Pods {
		pt := its.podTemplateOf(pod.Name)
		if pod.Terminating() || !its.Wants(pod.Name) || pt.hasRevision(pod) || pod.Annotations[record.AnnotationSameRevision] != "" {
			continue
		}
		inputs := record.DigestPattern.ReplaceAllFunc(pt.inputs, func(digest []byte) []byte {
			if bytes.Contains(digest, []byte(record.OutlineMark)) {
				return digest
			}
			return []byte(record.DigestPrefix)
		})
		if !record.DigestPattern.Match(inputs) {
			continue
		}
		check := draft.JSON(record.RevisionCheck{Inputs: string(inputs), Label: pod.Labels[apis.LabelRevision], Current: pt.revision})
		question := draft.Fields{record.AnnotationSameRevision: string(check)}
		its.try(draft.Annotate(pod, question, "note whether the pod was made from this spec"))
		open = true
	}
	return open
}
