package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// annotationFounder marks a pod that may start an empty database. Its claims have it too, so that it outlives the pod and the log.
const annotationFounder = "opslog.io/founder"

// noteFounding allows an empty database only where there is none to lose or to compete with: in a component
// that boots with no pod and no claim. Once a member serves, an empty volume is a loss.
func (its *instanceSet) noteFounding() {
	stays := func(o *record.Object) bool { return !o.Terminating() }
	if !its.asksForFounders() || slices.ContainsFunc(its.Pods, its.Serves) {
		return
	}
	objects := slices.Concat(its.Pods, its.Claims)
	ephemeral := len(its.podTemplates[""].claims) == 0 && len(its.Claims) == 0
	if mayBeEmpty := its.memory.Booting || ephemeral; mayBeEmpty && !slices.ContainsFunc(objects, stays) {
		its.founding, its.memory.Accounts = true, nil
		return
	}
	its.founding = slices.ContainsFunc(objects, markedFounder)
}

func markedFounder(o *record.Object) bool {
	return !o.Terminating() && o.Annotations[annotationFounder] != ""
}

// endFounding takes the mark off the claims. labelPods takes it off the pods.
func (its *instanceSet) endFounding() {
	for _, claim := range its.Claims {
		if !its.founding && markedFounder(claim) {
			its.try(draft.Annotate(claim, draft.Fields{annotationFounder: nil}, "the database has been founded"))
		}
	}
}

// asksForFounders reports whether a container reads the annotation. Taking it off costs a write for each pod and claim.
func (its *instanceSet) asksForFounders() bool {
	reads := func(e corev1.EnvVar) bool {
		return e.ValueFrom != nil && e.ValueFrom.FieldRef != nil && strings.Contains(e.ValueFrom.FieldRef.FieldPath, annotationFounder)
	}
	runtime := &its.Component.Def.Spec.Runtime
	return slices.ContainsFunc(slices.Concat(runtime.InitContainers, runtime.Containers), func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Env, reads)
	})
}

// founder reports whether a pod made now may start an empty database.
func (its *instanceSet) founder(name string) bool { return its.founding && !its.joining(name) }

// roster names the pods that the spec yields, and the members that have yet to
// leave: a newcomer may have to copy one of those.
func (its *instanceSet) roster() []string {
	known := slices.Collect(maps.Keys(its.memory.Members))
	for _, pod := range its.Pods {
		if its.memory.Members[pod.Name] == "" && !pod.Terminating() {
			known = append(known, pod.Name)
		}
	}
	instances := slices.Clone(its.Instances)
	for _, name := range known {
		state := its.memory.Members[name]
		yetToLeave := !its.Wants(name) && state != record.StandingNew && state != record.StandingLeft
		if instance, ok := apis.ParseInstance(its.Workload, name); ok && yetToLeave {
			instances = append(instances, instance)
		}
	}
	slices.SortFunc(instances, layout.CompareInstances)
	names := make([]string, len(instances))
	for i, instance := range instances {
		names[i] = instance.Name
	}
	return names
}

// unjoined names the pods of the roster that are known not to be members yet.
func (its *instanceSet) unjoined() []string {
	return slices.DeleteFunc(its.roster(), func(name string) bool {
		state := its.memory.Members[name]
		return len(its.memory.Members) == 0 || state == record.StandingMember || state == record.StandingLeaving
	})
}

// checkFounders refuses to start a second database beside the claims of the first.
func (its *instanceSet) checkFounders() error {
	replicated := its.Component.Actions().MemberJoin != nil || len(its.Roles) > 1
	if !replicated || len(its.Instances) == 0 || slices.ContainsFunc(its.Instances, its.hasClaims) {
		return nil
	}
	i := slices.IndexFunc(its.Claims, func(claim *record.Object) bool { return !claim.Terminating() })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("none of its pods has data, so they would start an empty database beside the claim %s; "+
		"put that member back in the spec, or delete the component's claims on purpose", its.Claims[i].Name)
}

func (its *instanceSet) hasClaims(instance apis.Instance) bool {
	return len(its.ClaimsOf(instance.Name)) > 0
}
